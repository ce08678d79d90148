"""With no replacement for a lost worker, a job goes on with those that remain, until it returns."""

import time

import numpy as np
import pytest

from client import ENDLESS, Client, Results, assert_identical
from clusters import ServedCluster
from faults import (
    LONG_JOB,
    LONGER_JOB,
    assert_same_from_the_checkpoint,
    held_after_a_checkpoint,
    held_at,
    wait_for_fault,
)

REPLACEMENT_SECONDS = 1
STEPS_PER_EPOCH = 5
LAYOUTS = {
    "split": {"workers": 4},
    "data": {"workers": 4, "mode": "data"},
    "replicas": {"workers": 4, "replicas": 2},
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("fewer")) as cluster:
        cluster.start("coordinator", "--replacement-wait", REPLACEMENT_SECONDS, "--regrow-wait", 0)
        cluster.start("store")
        for pair in range(4):
            cluster.start(f"worker-{pair}", "--with-sampler")
        yield cluster


@pytest.fixture
def cleave(served, tmp_path):
    client = Client(tmp_path, served.address)
    yield client
    client.cancel_unfinished()
    served.heal()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_losses_are_the_same_from_the_checkpoint_on(served, cleave, dataset, layout):
    undisturbed = cleave.train(dataset, parallel=LAYOUTS[layout], **LONG_JOB)
    job = cleave.submit(dataset, parallel=LAYOUTS[layout], **LONG_JOB)
    with held_after_a_checkpoint(served, cleave, job):
        served.daemons["worker-0"].kill()

    results, status = cleave.finish(job), cleave.status(job)
    assert "worker-0" in status["last_fault"]
    assert status["workers"] == 4
    assert status["active_workers"] in ((2, 3) if layout == "replicas" else (3,))
    assert status["recoveries"] == results.report["recoveries"] == 1
    assert_same_from_the_checkpoint(results, undisturbed, status["resumed_step"])
    if layout == "split":
        assert results.counters["sampled_edges"] == undisturbed.counters["sampled_edges"]


def test_a_job_waits_for_min_workers(served, cleave, dataset):
    job = cleave.submit(dataset, parallel={"workers": 4, "min_workers": 3}, **LONG_JOB)
    with held_after_a_checkpoint(served, cleave, job):
        served.daemons["worker-2"].kill()
        served.daemons["worker-3"].kill()
    wait_for_fault(cleave, job, "worker-")
    time.sleep(3 * REPLACEMENT_SECONDS)
    status = cleave.status(job)
    assert status["state"] == "running"
    assert status["activity"].startswith("recovering")

    served.restart("worker-3")
    cleave.run("watch", job)
    assert cleave.status(job)["active_workers"] == 3


def test_a_job_grows_back_when_its_worker_returns(served, cleave, dataset):
    def trains_on(workers):
        def has_stepped(status):
            is_training = (status["active_workers"], status["activity"]) == (workers, "training")
            return is_training and status["step"] > status["resumed_step"] + 5

        return has_stepped

    # With no periodic checkpoint, only the one for growing can keep its steps. The rate is low so
    # that rounding stays small however many steps it takes.
    train = {"lr": 1e-5, "checkpoint_seconds": 0}
    sections = ENDLESS | {"train": ENDLESS["train"] | train}
    job = cleave.submit(dataset, parallel={"workers": 4, "shares": "even"}, **sections)
    cleave.wait_for_steps(job)
    served.daemons["worker-1"].kill()
    shrunk = cleave.wait_for(job, trains_on(3), "steps on three workers")
    served.restart("worker-1")
    grown = cleave.wait_for(job, lambda s: s["regrowths"] == 1 and trains_on(4)(s), "the growth")
    cleave.run("cancel", job)

    assert grown["attempt"] == shrunk["attempt"] + 1
    assert (grown["recoveries"], grown["last_fault"]) == (
        shrunk["recoveries"],
        shrunk["last_fault"],
    )
    step = grown["resumed_step"]
    assert step > 0
    assert f"grew back from 3 to 4 workers at step {step}\n" in cleave.run("status", job).stdout
    cleave.run("download", job, "--out", "grown")
    losses = Results(cleave.folder / "grown").losses
    assert len(losses) > step
    sections["train"] = train | {"epochs": len(losses) // STEPS_PER_EPOCH + 1}
    undisturbed = cleave.train(dataset, **sections)
    np.testing.assert_allclose(losses, undisturbed.losses[: len(losses)], rtol=1e-4)


def test_a_spare_takes_over_and_the_thawed_worker_changes_nothing(served, cleave, dataset):
    def is_further_on(status):
        return status["attempt"] == 2 and status["checkpoint_step"] > status["resumed_step"]

    undisturbed = cleave.train(dataset, **LONGER_JOB)
    # Alone, it needs no peer to go on training and writing checkpoints once it thaws.
    job = cleave.submit(dataset, **LONGER_JOB)
    stale = served.daemons["worker-0"]
    with held_after_a_checkpoint(served, cleave, job):
        stale.freeze()
    with held_at(served, cleave, job, is_further_on, "the spare's checkpoint", pacer="worker-1"):
        saved = cleave.status(job)["checkpoint_step"]
        stale.thaw()
        served.wait_for_lease("worker-0")
        # Having run a new job, it is done with the old one.
        assert_identical(cleave.train(dataset, **LONGER_JOB), undisturbed)
        # The next attempt reads whatever checkpoint the store has now.
        served.daemons["worker-1"].kill()

    assert_identical(cleave.finish(job), undisturbed)
    status = cleave.status(job)
    assert status["attempt"] == 3
    assert saved <= status["resumed_step"] < len(undisturbed.losses) - 20
