"""The CUDA build's daemons on the stand-in of tests/cuda_stand_in, whose header lists the faults.

CLEAVE_CUDA_BUILD names a build folder with cleave-worker, cleave-sampler and cuda_stand_in. Its
kernels do not run, so jobs go through their steps but learn nothing.
"""

import os
import re
import shutil
import types
from pathlib import Path

import pytest

from client import ENDLESS, Client
from clusters import ServedCluster
from faults import SAME_TWO, wait_for_failure, wait_for_fault
from processes import PROGRAM, Background, wait_until

GPU_FAILURE = "cuda:0 has failed (CUDA: an illegal memory access was encountered)"
NO_EVALUATION = {"eval": {"every": 0}}


class StandIn:
    """Runs `cleave` with the CUDA build's worker and sampler, on make-believe GPUs."""

    def __init__(self, build, folder):
        self._library = build / "tests/cuda_stand_in/libcuda.so.1"
        assert self._library.exists(), "build the target cuda_stand_in"
        self._folder = folder / "stand-in"
        self._folder.mkdir()
        # `cleave` runs the daemons that lie beside it.
        self._program = shutil.copy(PROGRAM, folder)
        for role in ("coordinator", "store", "sampler", "worker"):
            programs = build / "bin" if role in ("sampler", "worker") else PROGRAM.parent
            (folder / f"cleave-{role}").symlink_to(programs / f"cleave-{role}")

    def prefix(self, gpus="8.0 8.0"):
        variables = [f"LD_PRELOAD={self._library}", f"CLEAVE_STAND_IN_GPUS={gpus}"]
        variables += [f"CLEAVE_STAND_IN_FOLDER={self._folder}"]
        return ["env", *variables, "sh", "-c", 'shift; exec "$0" "$@"', self._program]

    def fault(self, name, pid):
        """The file whose presence gives a process that fault."""
        return self._folder / f"{name}-{pid}"


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    build = os.environ.get("CLEAVE_CUDA_BUILD")
    if not build:
        pytest.skip("needs CLEAVE_CUDA_BUILD; scripts/test-accelerators runs it")
    return StandIn(Path(build).resolve(), tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def gpu_pairs(stand_in, tmp_path_factory):
    """Two workers on T4s, over NCCL. Sampling needs real kernels, so the CPU does it."""
    host = types.SimpleNamespace(prefix=stand_in.prefix("7.5 7.5"))
    hosts = dict.fromkeys(["worker-0", "worker-1", "sampler-2"], host)
    with ServedCluster(tmp_path_factory.mktemp("gpus"), hosts=hosts) as cluster:
        cluster.start("coordinator", "--replacement-wait", 0)
        for name in ("store", "sampler-0", "sampler-1"):
            cluster.start(name)
        for name in ("worker-0", "worker-1"):
            cluster.start(name, "--device", "cuda")
        yield cluster


@pytest.fixture
def client(gpu_pairs, tmp_path):
    gpu_pairs.heal()
    client = Client(tmp_path, gpu_pairs.address)
    yield client
    client.cancel_unfinished()
    for daemon in gpu_pairs.daemons.values():
        assert "misuse of CUDA" not in daemon.log()


def test_a_failed_allocation_fails_the_job_and_spares_the_worker(
    stand_in, gpu_pairs, client, dataset
):
    worker = gpu_pairs.daemons["worker-0"].process
    fault = stand_in.fault("out-of-memory", worker.pid)
    fault.touch()
    job = client.submit(dataset, parallel=SAME_TWO, **NO_EVALUATION)
    assert "out of memory" in wait_for_failure(client, job)["error"]
    fault.unlink()

    client.train(dataset, parallel=SAME_TWO, train={"precision": "bf16"}, **NO_EVALUATION)
    assert worker.poll() is None


def test_a_worker_whose_gpu_fails_exits_and_its_peer_takes_over(
    stand_in, gpu_pairs, client, dataset
):
    job = client.submit(dataset, parallel={"workers": 2, "min_workers": 1}, **ENDLESS)
    client.wait_for_steps(job)
    worker = gpu_pairs.daemons["worker-0"]
    stand_in.fault("bad-kernel", worker.process.pid).touch()

    assert worker.wait() == 1
    assert GPU_FAILURE in worker.log()
    assert GPU_FAILURE in wait_for_fault(client, job, "worker-0")["last_fault"]
    # The peer was left in a collective that only an abort could end.
    status = client.wait_for(job, lambda s: s["recoveries"] > 0, "another attempt")
    client.wait_for(job, lambda s: s["step"] > status["step"], "steps on the other worker")
    assert gpu_pairs.daemons["worker-1"].process.poll() is None


def test_an_idle_sampler_whose_gpu_fails_exits(stand_in, gpu_pairs):
    gpu_pairs.start("sampler-2", "--device", "cuda:0")
    sampler = gpu_pairs.daemons.pop("sampler-2")
    stand_in.fault("sticky-error", sampler.process.pid).touch()
    assert sampler.wait() == 1
    assert f"cleave serve sampler: {GPU_FAILURE}" in sampler.log()


def test_up_reports_a_failed_gpu_and_keeps_running(stand_in, tmp_path):
    flags = ["--workers", 1, "--listen", "127.0.0.1:0", "--data", tmp_path / "data", "--json"]
    with Background(tmp_path, "up", *flags, prefix=stand_in.prefix()) as up:
        (worker,) = (d for d in up.announcement()["daemons"] if d["name"] == "worker-0")
        stand_in.fault("sticky-error", worker["pid"]).touch()
        wait_until(lambda: "worker-0 exited with status 1" in up.log(), "the worker's exit")
        assert GPU_FAILURE in up.log()
        assert up.process.poll() is None


@pytest.mark.parametrize("program", ["cleave-worker", "cleave-sampler"])
def test_the_kernels_have_machine_code_for_turing_ampere_and_hopper(stand_in, program):
    contents = (Path(os.environ["CLEAVE_CUDA_BUILD"]) / "bin" / program).read_bytes()
    assert set(re.findall(rb"-arch sm_(\d+)", contents)) == {b"75", b"80", b"90"}


def test_a_gpu_before_turing_is_named_and_not_used(stand_in, dataset, tmp_path):
    too_old = "has compute capability 7.0, and Cleave needs 7.5 (Turing) or later"
    client = Client(tmp_path, prefix=stand_in.prefix("7.0"))
    train = ["train", client.job_file(dataset), "--out", tmp_path / "results"]
    assert too_old in client.run(*train, "--device", "cuda", status=2).stderr
    assert f"{too_old}); using the CPU" in client.run(*train).stderr
