"""The wheel and the archive work where there is only Python and pip's PyTorch."""

import http.server
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import pytest

from namespaces import Namespace, program, require
from processes import DEADLINE_SECONDS, ROOT, output_of
from test_install import PYG_LAYER, TRAIN, from_setup, run

SYSTEM_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
PARTS_THAT_NEED_A_GPU = ("cases", "daemons", "nccl", "sanitizer", "benchmark")


class BareMachine(Namespace):
    """A venv that has only PyTorch. The checkout and Cleave's conda environments are hidden.

    The one that the venv's Python comes from stays, and has no library of Cleave's on any path.
    """

    def __init__(self, folder):
        super().__init__("--mount")
        self.folder, self.venv = folder, folder / "a venv"
        self.pytorch = Path(from_setup("pip_pytorch"))
        python = Path(from_setup("environment package"))
        folder.mkdir()
        self._pip = [python / "bin/python", "-m", "pip", "--python", self.venv / "bin/python"]
        run(folder, python / "bin/python", "-m", "venv", "--without-pip", self.venv)
        (site,) = self.venv.glob("lib/python3.*/site-packages")
        (site / "pytorch.pth").write_text(f"{self.pytorch}\n")
        environments = {path for path in python.parent.iterdir() if path.is_dir()}
        for hidden in (*environments - {python, self.pytorch}, ROOT):
            # A cache inside the checkout must stay in sight.
            if not python.is_relative_to(hidden):
                self.mount("-t", "tmpfs", "x", hidden)
        self.env = {"PATH": f"{self.venv}/bin:/usr/bin:/bin", "HOME": str(folder)}

    def mount(self, *arguments):
        require(*self.prefix, program("mount"), *arguments)

    def install(self, *arguments):
        run(self.folder, *self._pip, "install", "--no-compile", *arguments)

    def command(self, *command, **variables):
        assignments = [f"{name}={value}" for name, value in (self.env | variables).items()]
        return [*self.prefix, "env", "-i", f"--chdir={self.folder}", *assignments, *command]

    def run(self, *command, **variables):
        return run(self.folder, *self.command(*command, **variables))

    def assert_trains(self, prefix, **variables):
        job = prefix / "share/cleave/examples/quickstart.yaml"
        answer = json.loads(self.run(prefix / "bin/cleave", "train", job, "--json", **variables))
        assert answer["counters"]["bytes_exchanged"] > 0
        assert answer["metrics"]["test"]["accuracy"] > 0.6


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """A copy of the packages, since a bare machine cannot see the checkout."""
    built = os.environ.get("CLEAVE_PIP_PACKAGES")
    if not built:
        pytest.skip("needs CLEAVE_PIP_PACKAGES; scripts/test-accelerators runs it")
    folder = shutil.copytree(built, tmp_path_factory.mktemp("packages") / "dist")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def wheel(dist):
    (path,) = dist.glob("cleave-*-manylinux_2_34_x86_64.whl")
    return path


@pytest.fixture(scope="module")
def unpacked(dist):
    run(dist, "tar", "-xf", *dist.glob("*.tar.xz"))
    (path,) = dist.glob("cleave-*/bin")
    return path.parent


@pytest.fixture
def machine(dist, tmp_path):
    with BareMachine(tmp_path / "machine") as machine:
        yield machine
    shutil.rmtree(machine.folder)


def test_the_wheels_programs_need_only_pytorch(machine, wheel):
    machine.install("--no-deps", "--no-index", wheel)
    machine.assert_trains(machine.venv)

    up = ["cleave", "up", "--workers=1", "--separate-samplers", "--listen=127.0.0.1:0", "--json"]
    with subprocess.Popen(machine.command(*up), stdout=subprocess.PIPE) as process:
        try:
            daemons = json.loads(process.stdout.readline())["daemons"]
            maps = {d["name"]: Path(f"/proc/{d['pid']}/maps").read_text() for d in daemons}
        finally:
            process.terminate()
    assert len(maps) == 4
    for name, text in maps.items():
        allowed = [machine.venv, *[machine.pytorch] * name.startswith("worker")]
        libraries = set(map(Path, re.findall(r" (/.*\.so[.\d]*)$", text, re.MULTILINE)))
        others = {path.name for path in libraries if not any(map(path.is_relative_to, allowed))}
        system = r"ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util|nss_\w+|cuda|nvidia-.*)\.so.*"
        assert "libc.so.6" in others
        assert [other for other in others if not re.fullmatch(system, other)] == [], name


def test_the_wheel_works_in_a_target_folder(machine, wheel):
    target = machine.folder / "target"
    machine.install("--no-deps", "--no-index", "--target", target, wheel)
    machine.assert_trains(target, PYTHONPATH=target)


def test_the_archives_command_trains_and_skips_what_needs_a_gpu(machine, unpacked):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a GPU")
    said = machine.run(unpacked / "bin/cleave-gpu-test", "--out", "saved")
    summary = json.loads((machine.folder / "saved/summary.json").read_text())
    assert summary.pop("quickstart")["verdict"] == "passed"
    assert "test accuracy" in (machine.folder / "saved/quickstart.log").read_text()
    assert {name: part["verdict"] for name, part in summary.items()} == dict.fromkeys(
        PARTS_THAT_NEED_A_GPU, "skipped"
    )
    for part in PARTS_THAT_NEED_A_GPU:
        assert re.search(f"== {part}: SKIPPED .*needs a GPU", said)
    assert "[  SKIPPED ]" in (machine.folder / "saved/cases.log").read_text()


def test_the_python_package_and_the_archives_python_parts(machine, dist, unpacked):
    """On the CPU, the parts at least show that the archive has all that they import and run."""
    wheels = [f"{path}[pyg]" if "manylinux" in path.name else path for path in dist.glob("*.whl")]
    machine.install(*wheels, "psutil", "pytest", "pyyaml", "safetensors")
    assert not list(machine.venv.glob("lib/*/site-packages/torch"))
    job = machine.venv / "share/cleave/examples/quickstart.yaml"
    assert float(machine.run("python", "-c", TRAIN, job)) > 0.6
    # The extra has brought PyG, and the worker finds it though the venv is not on the PATH.
    train = [machine.venv / "bin/cleave", "train", job, *PYG_LAYER, "--json"]
    answer = json.loads(machine.run(*train, PATH="/usr/bin:/bin"))
    assert answer["metrics"]["test"]["accuracy"] > 0.6

    # The command takes this for a GPU.
    (machine.venv / "bin/nvidia-smi").symlink_to(shutil.which("true"))
    command = unpacked / "bin/cleave-gpu-test"
    assert "1 passed" in machine.run(command, "nccl", "--", "-k", "kill", CLEAVE_TEST_GPU="cpu")
    small = ["--device=cpu", "--scale=0.002", "--steps=5", "--rounds=1", "--precision=fp32"]
    assert "So the floor is" in machine.run(command, "benchmark", "--", *small)


def test_nothing_looks_for_files_where_it_was_built(unpacked):
    toolchain = from_setup("environment cuda").encode()
    libraries = list(unpacked.glob("libexec/cleave/lib/*.so*"))
    assert len(libraries) > 100
    assert [path.name for path in libraries if toolchain in path.read_bytes()] == []
    assert "Apache License" in (unpacked / "share/cleave/licenses/openssl/LICENSE.txt").read_text()


def test_s3_over_https_trusts_the_systems_authorities(machine, unpacked):
    certificate, key = machine.folder / "s3.crt", machine.folder / "s3.key"
    create = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=s3"]
    output_of(
        *create, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    )
    machine.mount("--bind", certificate, SYSTEM_AUTHORITIES)
    asked = []

    class EmptyStore(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.HTTPServer(("127.0.0.1", 0), EmptyStore) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = f"region=us-east-1&endpoint_override=127.0.0.1:{server.server_port}"
        command = [unpacked / "bin/cleave", "import", f"s3://key:secret@bucket/graph?{options}"]
        command = machine.command(*command, AWS_EC2_METADATA_DISABLED="true")
        result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        server.shutdown()
    assert "/bucket/graph" in asked, result.stderr
