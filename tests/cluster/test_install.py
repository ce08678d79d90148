"""What is installed trains the quickstart, outside the checkout and with a bare environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clusters import UpCluster
from processes import ROOT

# Only a hang should reach this, even in a build without a cache.
DEADLINE_SECONDS = 1800
TRAIN = "import sys, cleave; print(cleave.train(sys.argv[1]).metrics['test']['accuracy'])"

PYG_LAYER = ["--set=model={module: 'torch_geometric.nn:SAGEConv', layers: 2, hidden: 32}"]


@pytest.fixture(scope="module", autouse=True)
def asked_for(request):
    if not request.config.getoption("--install"):
        pytest.skip("give --install to build and install the packages")


@pytest.fixture(scope="module")
def scratch(asked_for, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    yield folder
    shutil.rmtree(folder)


def run(folder, *command, env=None):
    command = list(map(str, command))
    result = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )
    assert result.returncode == 0, f"{command}:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


def bare(prefix, home):
    return {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(home)}


def from_setup(command):
    return run(ROOT, "bash", "-c", f"source scripts/setup.sh && {command}").strip()


def accuracy_of(folder, program, job, env, *flags):
    answer = json.loads(run(folder, program, "train", job, "--json", *flags, env=env))
    return answer["metrics"]["test"]["accuracy"]


@pytest.fixture(scope="module")
def packages(scratch):
    run(ROOT, ROOT / "scripts/package", "--out", scratch / "dist", "conda", "client")
    return scratch / "dist"


@pytest.fixture(scope="module")
def conda_prefix(scratch, packages):
    channels = ["--override-channels", "-c", (packages / "conda").as_uri(), "-c", "conda-forge"]
    run(
        scratch,
        from_setup("find_installer"),
        "create",
        "--yes",
        "--prefix",
        scratch / "env",
        *channels,
        "cleave",
    )
    return scratch / "env"


def test_the_conda_package(conda_prefix, tmp_path):
    env = bare(conda_prefix, tmp_path)
    assert (
        accuracy_of(tmp_path, "cleave", conda_prefix / "share/cleave/examples/quickstart.yaml", env)
        > 0.6
    )
    linked = run(tmp_path, "ldd", *conda_prefix.glob("bin/cleave*"), env=env)
    libraries = {Path(line.split()[2]).resolve() for line in linked.splitlines() if "=>" in line}
    assert len(libraries) > 20
    assert [
        path
        for path in libraries
        if not path.is_relative_to(conda_prefix) and path.parts[1] not in ("lib", "lib64", "usr")
    ] == []


def test_the_conda_package_runs_modules_in_its_environments_python(conda_prefix, tmp_path):
    """The environment is not active. A link stands in for a Python that conda has installed."""
    program, python = conda_prefix / "bin/cleave", conda_prefix / "bin/python3"
    job, env = conda_prefix / "share/cleave/examples/quickstart.yaml", bare(tmp_path, tmp_path)
    assert not python.exists()
    try:
        python.symlink_to(Path(from_setup("environment package")) / "bin/python")
        with pytest.raises(AssertionError, match=f"{python} has no PyTorch; install it there"):
            accuracy_of(tmp_path, program, job, env, *PYG_LAYER)
        python.unlink()
        python.symlink_to(sys.executable)
        assert accuracy_of(tmp_path, program, job, env, *PYG_LAYER) > 0.6
    finally:
        python.unlink()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_client(packages, conda_prefix, tmp_path, source):
    run(tmp_path, sys.executable, "-m", "venv", "venv")
    (wheel,) = packages.glob("*.whl")
    wanted = wheel if source == "wheel" else f"git+{ROOT.as_uri()}#subdirectory=client/python"
    run(tmp_path, "venv/bin/pip", "install", wanted)
    assert list(tmp_path.glob("venv/lib/*/site-packages/cleave/py.typed"))
    job = conda_prefix / "share/cleave/examples/quickstart.yaml"
    assert (
        float(run(tmp_path, "venv/bin/python", "-c", TRAIN, job, env=bare(conda_prefix, tmp_path)))
        > 0.6
    )


def test_a_clone(scratch, tmp_path):
    run(scratch, "git", "clone", ROOT.as_uri(), "clone")
    env = {
        key: value
        for key, value in os.environ.items()
        if key not in ("CLEAVE_BIN", "CLEAVE_SERVER", "CLEAVE_PYTHON")
    } | {"CLEAVE_HOME": str(tmp_path)}
    quickstart = [scratch / "clone", "./cleave", "examples/quickstart.yaml"]
    assert accuracy_of(*quickstart, env) > 0.6

    # For a user whose python3 has no PyTorch.
    env["PATH"] = f"{from_setup('environment package')}/bin:{env['PATH']}"
    assert accuracy_of(*quickstart, env, *PYG_LAYER) > 0.6


def test_cmake_installs_the_programs_and_the_cpp_client(scratch, tmp_path):
    prefix, toolchain = scratch / "prefix", Path(from_setup('environment "$(build_flavour)"'))
    cmake = toolchain / "bin/cmake"
    run(tmp_path, cmake, "--install", Path(os.environ["CLEAVE_BIN"]).parents[1], "--prefix", prefix)
    env, examples = bare(prefix, tmp_path), prefix / "share/cleave/examples"
    assert accuracy_of(tmp_path, "cleave", examples / "quickstart.yaml", env) > 0.6

    shutil.copytree(ROOT / "examples/cpp", tmp_path / "source")
    settings = [
        f"-DCMAKE_PREFIX_PATH={prefix};{toolchain}",
        f"-DCMAKE_MAKE_PROGRAM={toolchain}/bin/ninja",
    ]
    settings.append(f"-DCMAKE_CXX_COMPILER={toolchain}/bin/x86_64-conda-linux-gnu-g++")
    run(tmp_path, cmake, "-G", "Ninja", "-S", "source", "-B", "build", *settings, env=env)
    run(tmp_path, cmake, "--build", "build", env=env)
    with UpCluster(tmp_path, 1) as up:
        server = up.wait_until_ready().address
        run(
            tmp_path,
            "cleave",
            "import",
            examples / "quickstart-graph",
            "--name",
            "quick",
            "--server",
            server,
            env=env,
        )
        assert float(run(tmp_path, "build/train", server, "quick", env=env).split()[-1]) > 0.6
