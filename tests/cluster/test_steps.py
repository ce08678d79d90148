"""Python gets every step of a job once and in order."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import cleave as package
from client import ENDLESS, SMALL_JOB
from faults import LONG_JOB, SAME_TWO, held_after_a_checkpoint
from processes import DEADLINE_SECONDS


def assert_as_reported(steps, report):
    assert [step.step for step in steps] == list(range(1, len(report["steps"]) + 1))
    assert [step.loss for step in steps] == [step["loss"] for step in report["steps"]]
    scores = {step.step: step.val_score for step in steps if step.val_score is not None}
    assert scores == {own["step"]: own["accuracy"] for own in report["validations"]} != {}


@pytest.mark.parametrize(
    "train", [{"epochs": 30}, {"epochs": 900, "batch_size": 999, "patience": 5}, {"max_steps": 7}]
)
def test_a_callback_and_a_late_reader_get_the_reports_steps(python_client, dataset, train):
    seen = []
    settings = SMALL_JOB | {"train": SMALL_JOB["train"] | train}
    results = python_client.train(dataset, on_step=seen.append, **settings)
    assert_as_reported(seen, results.report)
    job = python_client.job(results.job_id)
    assert list(job.steps()) == seen
    assert list(job.steps(after=4)) == seen[4:]


def test_a_running_job_gives_its_steps_and_a_cancelled_one_its_checkpoints(python_client, dataset):
    settings = SMALL_JOB | {"train": SMALL_JOB["train"] | ENDLESS["train"]}
    job = python_client.submit(dataset, **settings)
    reader = job.steps()
    first = list(itertools.islice(reader, 20))
    assert job.status().state == "running"
    assert list(itertools.islice(job.steps(), 20)) == first
    job.cancel()
    seen = first + list(reader)
    assert [step.step for step in seen] == list(range(1, job.status().step + 1))
    assert list(job.steps()) == seen
    assert [step.step for step in first if step.val_score is not None] == [5, 10, 15, 20]


def test_an_exception_in_the_callback_cancels_the_job(python_client, dataset):
    with pytest.raises(ZeroDivisionError):
        python_client.train(dataset, on_step=lambda step: 1 / (3 - step.step), **ENDLESS)
    assert python_client.jobs()[-1].status().state == "cancelled"


@pytest.mark.parametrize("victim", ["worker-1", "coordinator"])
def test_a_recovery_repeats_no_step(harmful, two_pairs, dataset, victim):
    job_id = harmful.submit(dataset, parallel=SAME_TWO, **LONG_JOB)
    with ThreadPoolExecutor() as threads, package.Client(harmful.server) as client:
        job = client.job(job_id)
        reading = threads.submit(lambda: list(job.steps()))
        with held_after_a_checkpoint(two_pairs, harmful, job_id):
            two_pairs.daemons[victim].kill()
        two_pairs.heal()
        steps = reading.result(DEADLINE_SECONDS)
        assert job.status().recoveries > 0
        assert_as_reported(steps, job.results().report)
