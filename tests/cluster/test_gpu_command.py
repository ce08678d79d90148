"""What cleave-gpu-test and the worker's launcher decide, with shell scripts for their programs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from bench import gpu
from bench.floor import Limits
from processes import DEADLINE_SECONDS, ROOT

# As the real one does, it counts a failed call of the CUDA runtime unless it is told not to.
SANITIZER = """
errors=1 status=0
while [ "${1#--}" != "$1" ]; do
  [ "$1 $2" != "--report-api-errors no" ] || errors=0
  [ "$1" != --error-exitcode ] || status=$2
  shift 2
done
"$@" || exit
[ $errors = 0 ] && [ -z "$BAD_ACCESS" ] || exit $status
"""


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def write_torch(site, version="2.11.0+cu130", cuda="13.0"):
    (site / "torch").mkdir(parents=True, exist_ok=True)
    (site / "torch/__init__.py").write_text("raise SystemExit('importing takes seconds')")
    text = f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\n"
    (site / "torch/version.py").write_text(text)


class Machine:
    """An unpacked archive, on a machine that seems to have a GPU."""

    def __init__(self, folder):
        self.folder, self.libexec = folder, folder / "libexec/cleave"
        shutil.copytree(ROOT / "deploy/pip", self.libexec / "python")
        (self.libexec / "gpu_tests.txt").write_text("one_test\ntwo_test\n")
        for name in ("one_test", "two_test"):
            write_script(self.libexec / name, f'echo {name} "$@" "require=$CLEAVE_REQUIRE_GPU"')
        write_script(self.libexec / "cleave-worker", 'echo "$LD_LIBRARY_PATH" "$@"')
        write_script(folder / "bin/nvidia-smi", "echo GPU 0")
        write_script(folder / "bin/compute-sanitizer", SANITIZER)
        shutil.copy(ROOT / "deploy/pip/cleave_worker.py", folder / "bin/cleave-worker")
        write_torch(folder / "site")

    def run(self, script, *arguments, **variables):
        env = {"PATH": f"{self.folder}/bin:{os.defpath}", "PYTHONPATH": f"{self.folder}/site"}
        return subprocess.run(
            [sys.executable, "-S", script, *arguments],
            cwd=self.folder,
            env=env | variables,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )

    def gpu_test(self, *arguments, **variables):
        """The exit status, and the verdicts so far."""
        script = self.libexec / "python/gpu_test.py"
        result = self.run(script, "--out", "out", *arguments, **variables)
        assert result.stderr == ""
        summary = json.loads((self.folder / "out/summary.json").read_text())
        return result.returncode, {name: part["verdict"] for name, part in summary.items()}

    def log(self, part):
        return (self.folder / f"out/{part}.log").read_text()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_the_sanitizer_counts_bad_accesses_but_not_api_errors(machine):
    assert machine.gpu_test("sanitizer") == (0, {"sanitizer": "passed"})
    assert "\ntwo_test --gtest_filter=*gpu" in machine.log("sanitizer")
    assert machine.gpu_test("sanitizer", BAD_ACCESS="1") == (1, {"sanitizer": "failed"})


def test_with_a_gpu_nothing_is_skipped_and_a_failure_stops_nothing(machine):
    write_script(machine.libexec / "one_test", "exit 1")
    status, verdicts = machine.gpu_test()
    parts = ["quickstart", "cases", "daemons", "nccl", "sanitizer", "benchmark"]
    assert (status, list(verdicts.items())) == (1, [(part, "failed") for part in parts])
    assert "require=1" in machine.log("cases")
    assert "pip install numpy torch_geometric" in machine.log("benchmark")


def test_a_part_that_hangs_is_ended_with_what_it_started_and_keeps_its_output(machine):
    daemon = "setsid sh -c 'echo $$ >daemon.pid; exec sleep 600' &\n"
    daemon += "until [ -s daemon.pid ]; do sleep 0.01; done\n"
    write_script(machine.folder / "bin/cleave", f"{daemon}printf 'half a line'; exec sleep 600")
    verdicts = {"quickstart": "failed", "cases": "passed"}
    assert machine.gpu_test("--limit", "4", "quickstart", "cases") == (1, verdicts)
    assert "half a line" in machine.log("quickstart")
    assert "limit of 4 s" in machine.log("quickstart")
    assert not psutil.pid_exists(int((machine.folder / "daemon.pid").read_text()))


def test_parts_that_run_alone_add_to_one_summary(machine):
    machine.gpu_test("cases", "--", "--gtest_repeat=2")
    assert machine.gpu_test("sanitizer") == (0, {"cases": "passed", "sanitizer": "passed"})
    assert "--gtest_repeat=2 require=1" in machine.log("cases")


def test_a_failed_rebuild_does_not_let_old_programs_pass(machine):
    write_script(machine.folder / "bin/cmake", "exit 1")
    path = f"{machine.folder}/bin:{os.defpath}"
    assert machine.gpu_test("--rebuild", ".", "cases", PATH=path) == (1, {"rebuild": "failed"})


def test_the_worker_gets_nvidias_libraries_from_any_site_and_keeps_the_drivers(machine):
    site, other = machine.folder / "site", machine.folder / "other"
    folders = [site / "torch/lib", site / "nvidia/nccl/lib", other / "nvidia/cu13/lib"]
    for folder in folders:
        folder.mkdir(parents=True)
    variables = {"PYTHONPATH": f"{other}:{site}", "LD_LIBRARY_PATH": "/driver"}
    path, flag = machine.run("bin/cleave-worker", "--quiet", **variables).stdout.split()
    assert (list(map(Path, path.split(":"))), flag) == ([*folders, Path("/driver")], "--quiet")


@pytest.mark.parametrize(
    ("torch", "found"),
    [
        (None, "no PyTorch"),
        (("2.10.0+cu130", "13.0"), "PyTorch 2.10.0+cu130 for CUDA 13.0"),
        (("2.110.0", "13.0"), "PyTorch 2.110.0"),
        (("2.11.0+cu128", "12.8"), "PyTorch 2.11.0+cu128 for CUDA 12.8"),
        (("2.11.0+cpu", None), "PyTorch 2.11.0+cpu without CUDA"),
    ],
)
def test_the_worker_says_which_pytorch_it_needs_and_which_it_found(machine, torch, found):
    shutil.rmtree(machine.folder / "site")
    if torch:
        write_torch(machine.folder / "site", *torch)
    result = machine.run("bin/cleave-worker")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("cleave-worker: needs PyTorch 2.11 for CUDA 13")
    assert f"has {found}" in result.stderr


@pytest.mark.parametrize(
    ("flops", "pyg_ms", "floor_ms", "missed"), [(1e9, 21, 2, False), (3e11, 19, 3, True)]
)
def test_the_benchmark_takes_the_larger_floor_and_wants_five_times_pygs_speed(
    flops, pyg_ms, floor_ms, missed
):
    def report(ms):
        steps = [{"loss": 1, "seconds": ms / 1000}] * 10
        return {"steps": steps, "counters": {"sampled_edges": 1}, "stages": {}}

    ours = report(4) | {"floor_bytes": 2e9, "floor_flops": flops}
    reports = {gpu.ENGINE: [ours], "slow PyG": [report(90)], "PyG": [report(pyg_ms)]}
    outcome = gpu.compare("tf32", reports, Limits(1e12, 1e14))
    assert outcome.figures["floor_ms"] == pytest.approx(floor_ms)
    assert f"Cleave takes {4 / floor_ms:.2f} times" in outcome.markdown
    assert bool(outcome.misses) == missed
