"""Whichever daemon is killed or frozen, and whenever, a job ends as if nothing had happened.

A seeded sample runs by default; `--all-faults` runs every case.
"""

import contextlib
import dataclasses
import itertools
import random
import shutil
import time

import numpy as np
import pytest

import graphs
from client import Client, Results, assert_identical
from clusters import ServedCluster
from faults import (
    FREEZE_NOTICE_SECONDS,
    KILL_NOTICE_SECONDS,
    held,
    held_after_a_checkpoint,
    held_at,
    metric,
)
from processes import ANY_PORT, wait_until

SIGNALS = ("SIGKILL", "SIGSTOP")
ROLES = ("coordinator", "store", "sampler", "worker")
PHASES = ("import", "training", "checkpointing", "evaluation")
SAMPLE_SIZE = 6

# Large enough that an import takes many messages, and an evaluation many time slices.
VERTICES, WIDTH = 20_000, 384
JOB = {
    "train": {"epochs": 6, "lr": 0.001, "checkpoint_every": 7},
    "parallel": {"workers": 2},
}
WORKERS = ("worker-0", "worker-1")


def sample(cases, seed):
    """Some cases that between them have every signal, role and phase."""
    generator = random.Random(seed)
    while True:
        chosen = generator.sample(cases, SAMPLE_SIZE)
        if set(itertools.chain(*chosen)) == {*SIGNALS, *ROLES, *PHASES}:
            return chosen


def pytest_generate_tests(metafunc):
    cases = list(itertools.product(SIGNALS, ROLES, PHASES))
    if not metafunc.config.getoption("all_faults"):
        cases = sample(cases, metafunc.config.getoption("fault_seed"))
    metafunc.parametrize(("signal", "role", "phase"), cases)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("matrix")) as cluster:
        # Bit for bit needs the same workers, however long one takes to come back.
        cluster.start("coordinator", "--replacement-wait", 300)
        for name in ("store", "sampler-0", "sampler-1", *WORKERS):
            cluster.start(name, "--metrics", ANY_PORT)
        yield cluster


@pytest.fixture
def cleave(served, tmp_path):
    client = Client(tmp_path, served.address)
    yield client
    served.heal()
    client.cancel_unfinished()


@pytest.fixture(scope="module")
def large_dataset(tmp_path_factory):
    graph = graphs.tangled(train=1_000, val=VERTICES - 2_000, test=1_000)
    features = np.random.default_rng(3).normal(size=(VERTICES, WIDTH)).astype(np.float32)
    features[:, : graph.features.shape[1]] = graph.features
    return dataclasses.replace(graph, features=features).write(tmp_path_factory.mktemp("large"))


@pytest.fixture(scope="module")
def undisturbed(served, large_dataset, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("undisturbed"), served.address)
    return client.train(large_dataset, **JOB)


class Trial(contextlib.ExitStack):
    """One `cleave train`, and what can be seen of it from outside."""

    def __init__(self, served, cleave, dataset):
        super().__init__()
        self.served, self.cleave = served, cleave
        self.out = cleave.folder / "results"
        self.checkpoint_step = 0
        self._earlier_jobs = len(cleave.json("jobs"))
        self._earlier_bytes = self._received_bytes()
        self.train = self.enter_context(
            cleave.start("train", cleave.job_file(dataset, **JOB), "--out", self.out)
        )

    def jobs(self):
        return self.cleave.json("jobs")[self._earlier_jobs :]

    def held_in(self, phase):
        """A context in which the run has been seen in `phase`, and cannot leave it."""
        if phase == "import":
            return held(self.train, self._is_importing, phase, slice_seconds=0.005)
        job = wait_until(self.jobs, "the job")[0]["id"]
        with held_after_a_checkpoint(self.served, self.cleave, job):
            self.checkpoint_step = self.cleave.status(job)["checkpoint_step"]
        if phase == "checkpointing":
            return held(self.served.daemons["store"], self._is_checkpointing, phase)
        activity = {"training": "training", "evaluation": "validating"}[phase]
        return held_at(self.served, self.cleave, job, lambda s: s["activity"] == activity, phase)

    def has_noticed(self, victim, phase):
        if victim == "coordinator":
            return "retrying" in self.train.log() and not any(map(self._is_busy, WORKERS))
        if (victim, phase) == ("store", "import"):
            return "retrying" in self.train.log()
        return any(victim in job["last_fault"] for job in self.jobs())

    def _received_bytes(self):
        return metric(self.served, "store", "cleave_store_written_bytes_total")

    def _is_importing(self):
        received = self._received_bytes() - self._earlier_bytes
        assert received < VERTICES * WIDTH * 4, "the import went by unseen"
        return received > 0 and "importing" in self.train.log()

    def _is_busy(self, worker):
        return metric(self.served, worker, "cleave_worker_busy") == 1

    def _is_checkpointing(self):
        return metric(self.served, "worker-0", "cleave_worker_checkpointing") == 1


def victim_of(role, phase):
    """Pair 0 writes the checkpoints and reports progress; pair 1 is any other."""
    if role in ("coordinator", "store"):
        return role
    return f"{role}-{0 if phase in ('checkpointing', 'evaluation') else 1}"


def test_fault_matrix(
    served, cleave, large_dataset, undisturbed, record_property, signal, role, phase
):
    victim = victim_of(role, phase)
    daemon = served.daemons[victim]
    if phase == "import":
        large_dataset = shutil.copytree(large_dataset, cleave.folder / "new")

    with Trial(served, cleave, large_dataset) as trial:
        with trial.held_in(phase):
            assert not trial.has_noticed(victim, phase)
            struck = time.monotonic()
            daemon.kill() if signal == "SIGKILL" else daemon.freeze()
        wait_until(lambda: trial.has_noticed(victim, phase), f"the loss of {victim} to be noticed")
        seconds = time.monotonic() - struck
        record_property("notice_seconds", seconds)
        assert seconds < (KILL_NOTICE_SECONDS if signal == "SIGKILL" else FREEZE_NOTICE_SECONDS)

        served.heal()
        assert trial.train.wait() == 0
        (job,) = trial.jobs()

    results = Results(trial.out)
    assert_identical(results, undisturbed)
    assert results.report["recoveries"] == job["recoveries"]
    assert job["active_workers"] == 2
    # Workers need no coordinator to train, so they may finish while it is frozen.
    if phase != "import" and (signal, role) != ("SIGSTOP", "coordinator"):
        assert job["attempt"] > 1
        assert job["recoveries"] > 0
        assert job["resumed_step"] >= trial.checkpoint_step > 0
