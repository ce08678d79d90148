"""Checkpoints, resuming, and the limits on waiting and retrying."""

import re

import numpy as np
import pytest

import graphs
from client import ENDLESS, assert_identical
from faults import (
    LONG_JOB,
    SAME_TWO,
    UNSAVED_JOB,
    held_after_a_checkpoint,
    held_at,
    held_at_step,
    wait_for_failure,
    wait_for_fault,
)


@pytest.fixture
def set_limits(two_pairs):
    """Gives the coordinator flags for one test."""
    yield lambda *flags: two_pairs.restart("coordinator", *flags)
    two_pairs.daemons["coordinator"].kill()
    two_pairs.start("coordinator")


def test_checkpoints_do_not_change_the_result(harmful, dataset, long_run):
    job = harmful.submit(dataset, parallel=SAME_TWO, **UNSAVED_JOB)
    assert_identical(harmful.finish(job), long_run)
    status = harmful.status(job)
    assert (status["attempt"], status["recoveries"], status["last_fault"]) == (1, 0, "")
    assert status["checkpoint_step"] == status["resumed_step"] == 0


def test_checkpoints_are_taken_by_time(two_pairs, harmful, dataset):
    sections = ENDLESS | {"train": ENDLESS["train"] | {"checkpoint_seconds": 1}}
    job = harmful.submit(dataset, parallel=SAME_TWO, **sections)
    first = harmful.wait_for(job, lambda s: s["checkpoint_step"] > 0, "a checkpoint")
    step = first["checkpoint_step"]
    harmful.wait_for(job, lambda s: s["checkpoint_step"] > step, "a second checkpoint")
    two_pairs.restart("worker-1")
    harmful.wait_for(job, lambda s: s["resumed_step"] > step, "the job to go on from it")


def test_without_a_checkpoint_a_job_starts_again(two_pairs, harmful, dataset, long_run):
    job = harmful.submit(dataset, parallel=SAME_TWO, **UNSAVED_JOB)
    with held_at_step(two_pairs, harmful, job, 10):
        two_pairs.daemons["worker-1"].kill()
    wait_for_fault(harmful, job, "worker-1")
    two_pairs.heal()
    assert_identical(harmful.finish(job), long_run)
    status = harmful.status(job)
    assert (status["attempt"], status["recoveries"], status["resumed_step"]) == (2, 1, 0)


def test_a_resumed_job_keeps_its_best_epoch_and_its_patience(two_pairs, harmful):
    # Wrong validation labels make an early epoch the best.
    graph = graphs.tangled(val=40, classes=2)
    wrong = np.where(graph.labels == "ant", "bee", "ant")
    graph.labels = np.where(graph.splits == "val", wrong, graph.labels)
    folder = graph.write(harmful.folder / "graph")
    patience, steps_per_epoch = 60, 5
    sections = {"train": {"epochs": 500, "patience": patience}, "parallel": SAME_TWO}
    undisturbed = harmful.train(folder, **sections)
    best_step = len(undisturbed.losses) - patience * steps_per_epoch
    assert best_step < 50

    job = harmful.submit(folder, **sections)
    with held_at_step(two_pairs, harmful, job, best_step + 30):
        cancelled = harmful.json("cancel", job)
    assert cancelled["state"] == "cancelled"
    assert harmful.json("resume", job)["id"] == job
    assert_identical(harmful.finish(job), undisturbed)
    assert cancelled["step"] <= harmful.status(job)["resumed_step"] < len(undisturbed.losses)


def test_only_a_cancelled_or_failed_job_can_be_resumed(harmful, dataset):
    job = harmful.submit(dataset)
    harmful.run("watch", job)
    assert "succeeded" in harmful.run("resume", job, status=1).stderr
    running = harmful.submit(dataset, **ENDLESS)
    harmful.wait_for_steps(running)
    assert "running" in harmful.run("resume", running, status=1).stderr
    harmful.run("resume", "no-such-job", status=2)


def test_divergence_is_not_retried(harmful, dataset):
    job_file = harmful.job_file(dataset, train={"lr": 1e30}, parallel=SAME_TWO)
    message = harmful.run("train", job_file, "--out", "results", status=1).stderr
    assert re.search(r"loss.*finite|finite.*loss", message)
    job = harmful.json("jobs")[-1]
    assert (job["state"], job["attempt"], job["recoveries"]) == ("failed", 1, 0)
    assert not list(harmful.folder.glob("results/*"))
    assert len(harmful.train(dataset, parallel=SAME_TWO).losses) == 10


@pytest.mark.parametrize("victim", ["worker-1", "store"])
def test_a_job_fails_by_name_after_the_recovery_limit_and_can_be_resumed(
    two_pairs, harmful, set_limits, dataset, long_run, victim
):
    set_limits("--recovery-limit", 3, "--replacement-wait", 0)
    job = harmful.submit(dataset, parallel=SAME_TWO, **LONG_JOB)
    with held_after_a_checkpoint(two_pairs, harmful, job):
        two_pairs.daemons[victim].kill()
    failed = wait_for_failure(harmful, job)
    assert victim in failed["error"]
    assert victim in harmful.run("watch", job, status=1).stderr

    two_pairs.heal()
    harmful.run("resume", job)
    assert_identical(harmful.finish(job), long_run)
    status = harmful.status(job)
    assert status["resumed_step"] >= failed["checkpoint_step"] > 0
    assert status["error"] == ""


def test_a_job_fails_after_its_retries(two_pairs, harmful, set_limits, dataset):
    set_limits("--max-retries", 1)
    sections = ENDLESS | {"train": ENDLESS["train"] | {"checkpoint_seconds": 0}}
    job = harmful.submit(dataset, parallel=SAME_TWO, **sections)
    for attempt in (1, 2):
        wait_for_training(harmful, job, attempt)
        two_pairs.restart("sampler-1")
    failed = wait_for_failure(harmful, job)
    assert failed["attempt"] == 2
    assert "sampler-1" in failed["error"]


def test_a_new_checkpoint_renews_the_retries(two_pairs, harmful, set_limits, dataset, long_run):
    def has_a_new_checkpoint(status):
        return status["attempt"] == attempt and status["checkpoint_step"] > status["resumed_step"]

    set_limits("--max-retries", 1)
    job = harmful.submit(dataset, parallel=SAME_TWO, **LONG_JOB)
    for attempt in (1, 2):
        with held_at(two_pairs, harmful, job, has_a_new_checkpoint, f"attempt {attempt} to save"):
            two_pairs.restart("sampler-1")
    results = harmful.finish(job)
    assert_identical(results, long_run)
    assert results.report["recoveries"] == 2


def wait_for_training(cleave, job, attempt):
    cleave.wait_for(
        job, lambda s: (s["attempt"], s["activity"]) == (attempt, "training"), f"attempt {attempt}"
    )
