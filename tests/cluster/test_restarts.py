"""Daemons that are stopped politely lose no step, and killed ones nothing they acknowledged."""

import time

import pytest

from client import assert_identical
from faults import LONG_JOB, SAME_TWO, UNSAVED_JOB, held_after_a_checkpoint, held_at_step, metric
from processes import wait_until

SHUTDOWN_SECONDS = 25


@pytest.mark.parametrize("name", ["coordinator", "store", "sampler-1", "worker-0", "worker-1"])
def test_sigterm_loses_no_step(two_pairs, harmful, dataset, long_run, name):
    witness = "worker-1" if name == "worker-0" else "worker-0"
    earlier_steps = metric(two_pairs, witness, "cleave_worker_steps_total")
    # No checkpoint is due, so the job can go on only from the one that the signal causes.
    job = harmful.submit(dataset, parallel=SAME_TWO, **UNSAVED_JOB)
    daemon = two_pairs.daemons[name]
    with held_at_step(two_pairs, harmful, job, 20, witness):
        reached = harmful.status(job)["step"]
        daemon.process.terminate()
        signalled = time.monotonic()
    assert daemon.wait() == 0
    assert time.monotonic() - signalled < SHUTDOWN_SECONDS

    two_pairs.heal()
    results, status = harmful.finish(job), harmful.status(job)
    assert_identical(results, long_run)
    assert status["recoveries"] == results.report["recoveries"] == 1
    assert status["resumed_step"] >= reached
    steps = metric(two_pairs, witness, "cleave_worker_steps_total") - earlier_steps
    assert steps == len(results.losses), "steps were done twice"


def test_watch_reconnects_to_a_restarted_coordinator(two_pairs, harmful, dataset, long_run):
    job = harmful.submit(dataset, parallel=SAME_TWO, **LONG_JOB)
    with harmful.start("watch", job) as watch:
        with held_after_a_checkpoint(two_pairs, harmful, job):
            wait_until(lambda: "step" in watch.log(), "watch to show progress")
            two_pairs.daemons["coordinator"].kill()
        wait_until(lambda: "retrying" in watch.log(), "watch to say that it retries")
        two_pairs.heal()
        assert watch.wait() == 0
    assert_identical(harmful.finish(job), long_run)


def test_what_was_acknowledged_survives_killing_both_stateful_daemons(two_pairs, harmful, dataset):
    def history():
        return [(job["id"], job["state"]) for job in harmful.json("jobs")]

    finished = harmful.submit(dataset)
    results = harmful.finish(finished)
    too_large = harmful.job_file(dataset, parallel={"workers": 3})
    harmful.run("cancel", harmful.json("submit", too_large)["id"])
    queued = harmful.json("submit", too_large, "--request-id", "once")["id"]
    harmful.run("import", dataset, "--name", "deleted")
    harmful.run("delete", "deleted")
    harmful.run("import", dataset, "--name", "acknowledged")
    jobs, datasets = history(), harmful.json("datasets")
    assert [state for _, state in jobs[-3:]] == ["succeeded", "cancelled", "queued"]

    for name in ("coordinator", "store"):
        two_pairs.daemons[name].kill()
    two_pairs.heal()
    assert harmful.json("submit", too_large, "--request-id", "once")["id"] == queued
    assert history() == jobs
    assert harmful.json("datasets") == datasets
    assert_identical(harmful.finish(finished), results)

    two_pairs.start("worker-2", "--with-sampler")
    third = two_pairs.daemons.pop("worker-2")
    assert len(harmful.finish(queued).losses) == 10
    third.process.terminate()
    assert third.wait() == 0
