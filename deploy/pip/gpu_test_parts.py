"""The parts of cleave-gpu-test. Each returns if it passes, and raises if it fails or is skipped."""

import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cleave_worker import environment_with_torch, find_torch
from part_runner import PartFailedError, PartRunner

# Where the archive was unpacked. This file is in its libexec/cleave/python.
PREFIX = Path(__file__).resolve().parents[3]
LIBEXEC = PREFIX / "libexec/cleave"
# Has the examples, the tests and the benchmark, laid out as in a checkout.
SHARE = PREFIX / "share/cleave"

# Chance is one in six.
LEAST_QUICKSTART_ACCURACY = 0.6
GPU_CASES = ["--gtest_filter=*gpu", "--gtest_fail_if_no_test_selected"]
# By module, the package that pip knows it as.
BENCHMARK_NEEDS = {"numpy": "numpy", "torch_geometric": "torch_geometric"}
DAEMON_TESTS_NEED = BENCHMARK_NEEDS | {
    "google.protobuf": "protobuf",
    "grpc": "grpcio",
    "psutil": "psutil",
    "pyarrow": "pyarrow",
    "pytest": "pytest",
    "safetensors": "safetensors",
    "tqdm": "tqdm",
    "yaml": "pyyaml",
}


class PartSkippedError(Exception):
    def __init__(self) -> None:
        super().__init__("needs a GPU")


@dataclass(frozen=True)
class Setting:
    has_gpu: bool
    out: Path
    scratch: Path
    # For the program that the part runs.
    arguments: Sequence[str]
    # If given, the engine's programs and the benchmark are this checkout's, not the archive's.
    checkout: Path | None

    def engine_program(self, name: str) -> Path:
        return (self.checkout / "build/engine/bin" if self.checkout else LIBEXEC) / name

    def test_programs(self) -> list[Path]:
        return [self.engine_program(name) for name in gpu_test_names()]

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return {
            **base,
            # cleave-worker takes the python3 on the PATH, which must be the one with PyTorch.
            "PATH": f"{Path(sys.executable).parent}:{base.get('PATH', os.defpath)}",
            "CLEAVE_BIN": str(PREFIX / "bin/cleave"),
            "CLEAVE_HOME": str(self.scratch / "home"),
            "TMPDIR": str(self.scratch),
            "PYTHONUNBUFFERED": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            # Else a program that cannot use the GPU would skip its tests, and pass.
            **({"CLEAVE_REQUIRE_GPU": "1"} if self.has_gpu else {}),
        }


def gpu_test_names() -> list[str]:
    return (LIBEXEC / "gpu_tests.txt").read_text().split()


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def require(setting: Setting, packages: Mapping[str, str]) -> None:
    """Skips without a GPU. With one, nothing is skipped: a missing package is a failure."""
    if not setting.has_gpu:
        raise PartSkippedError
    if missing := [package for module, package in packages.items() if not is_installed(module)]:
        raise PartFailedError(f"it needs packages: pip install {' '.join(missing)}")


def run_test_programs(
    runner: PartRunner, setting: Setting, before: Sequence[str], after: Sequence[str]
) -> None:
    env = setting.environment(environment_with_torch())
    failed = [
        program.name
        for program in setting.test_programs()
        if not runner.run([*before, program, *GPU_CASES, *after], env)
    ]
    if failed:
        raise PartFailedError(f"{', '.join(failed)} failed")


def run_daemon_tests(runner: PartRunner, setting: Setting, selection: str) -> None:
    require(setting, DAEMON_TESTS_NEED)
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "-k", selection]
    command += ["tests/cluster/test_gpu.py", *setting.arguments]
    if not runner.run(command, setting.environment(os.environ), SHARE):
        raise PartFailedError("tests failed")


def quickstart(runner: PartRunner, setting: Setting) -> None:
    """trains the quickstart on two workers"""
    results = setting.scratch / "quickstart"
    job = SHARE / "examples/quickstart.yaml"
    command = [str(PREFIX / "bin/cleave"), "train", str(job), f"--out={results}"]
    command += ["--device=cuda" if setting.has_gpu else "--device=cpu", *setting.arguments]
    if not runner.run(command, setting.environment(os.environ)):
        raise PartFailedError("training failed")
    accuracy = json.loads((results / "report.json").read_text())["metrics"]["test"]["accuracy"]
    if not accuracy >= LEAST_QUICKSTART_ACCURACY:
        raise PartFailedError(f"the accuracy is only {accuracy:.2f}")


def cases(runner: PartRunner, setting: Setting) -> None:
    """runs the C++ tests' GPU cases"""
    # Without a GPU every case skips itself, which still shows that the programs load.
    quiet = [] if setting.has_gpu else ["--gtest_brief=1"]
    run_test_programs(runner, setting, [], [*quiet, *setting.arguments])
    if not setting.has_gpu:
        raise PartSkippedError


def daemons(runner: PartRunner, setting: Setting) -> None:
    """compares jobs of real daemons on the GPU with the CPU's and PyG's"""
    run_daemon_tests(runner, setting, "not nccl")


def nccl(runner: PartRunner, setting: Setting) -> None:
    """does that with NCCL between two workers on one GPU, and kills and freezes one"""
    run_daemon_tests(runner, setting, "nccl")


def sanitizer(runner: PartRunner, setting: Setting) -> None:
    """runs the C++ tests' GPU cases under compute-sanitizer"""
    require(setting, {})
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    tool = shutil.which("compute-sanitizer") or shutil.which(toolkit / "bin/compute-sanitizer")
    if tool is None:
        raise PartFailedError("it needs compute-sanitizer, of the CUDA toolkit, on the PATH")
    # A test fails an allocation on purpose, and Cleave checks each call's status itself.
    flags = ["--error-exitcode", "1", "--report-api-errors", "no", *setting.arguments]
    run_test_programs(runner, setting, [str(tool), *flags], [])


def benchmark(runner: PartRunner, setting: Setting) -> None:
    """times the reference job beside PyG, and against the GPU's limits"""
    require(setting, BENCHMARK_NEEDS)
    engine = setting.engine_program("cleave-engine-bench")
    command = [sys.executable, "-m", "bench.gpu", str(engine)]
    command += [f"--json={setting.out / 'benchmark.json'}", *setting.arguments]
    env = setting.environment(environment_with_torch())
    if not runner.run(command, env, setting.checkout or SHARE):
        raise PartFailedError("it missed a target, or could not measure")


def rebuild(runner: PartRunner, setting: Setting) -> None:
    """Compiles the checkout's engine with this machine's nvcc, CMake and Ninja."""
    assert setting.checkout is not None
    build = setting.checkout / "build/engine"
    configure = ["cmake", "-G", "Ninja", "-S", str(setting.checkout), "-B", str(build)]
    configure += ["-DCLEAVE_ENGINE_ONLY=ON", "-DCLEAVE_CUDA=ON"]
    configure += [f"-DCLEAVE_SITE_PACKAGES={find_torch().parent}"]
    configure += [f"-D{package}_DIR={LIBEXEC / 'cmake'}" for package in ("hwy", "GTest")]
    configure += ["-DCMAKE_CUDA_ARCHITECTURES=native"] if setting.has_gpu else []
    make = ["cmake", "--build", str(build), "--target", "cleave-engine-bench", *gpu_test_names()]
    env = setting.environment(environment_with_torch())
    if not (runner.run(configure, env) and runner.run(make, env)):
        raise PartFailedError("the build failed")


Part = Callable[[PartRunner, Setting], None]
PARTS: dict[str, Part] = {
    part.__name__: part for part in (quickstart, cases, daemons, nccl, sanitizer, benchmark)
}
