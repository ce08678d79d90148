"""What is left of a job that is interrupted, cancelled, or cannot be saved."""

import re

import numpy as np
import pytest
from safetensors.numpy import load_file

import graphs
from client import Client, Results, assert_identical
from clusters import ServedCluster
from faults import held_at
from processes import Background, wait_until

ENDLESS_WITH_VALIDATION = {"train": {"epochs": 10**8}, "eval": {"every": 1}}
# It checkpoints only if it is asked to.
LOCAL_JOB = {"train": {"epochs": 2000, "lr": 0.001}, "eval": {"every": 50}}
ONE_THREAD = ("--threads", 1)


def interrupt_training(client, job_file, out):
    """Returns what it said."""
    with Background(client.home, "train", job_file, "--out", out, *ONE_THREAD) as train:
        wait_until(lambda: re.search(r"step [1-9]", train.log()), "a step", longest_pause=0.01)
        train.press_ctrl_c()
        assert train.wait() == 130
        return train.log()


@pytest.fixture(scope="module")
def undisturbed(dataset, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("undisturbed"))
    return client.train_file(client.job_file(dataset, **LOCAL_JOB), *ONE_THREAD)


@pytest.mark.parametrize("how", ["the same command", "resume"])
def test_a_local_job_goes_on_after_ctrl_c(serverless, dataset, undisturbed, how):
    job_file, out = serverless.job_file(dataset, **LOCAL_JOB), serverless.folder / "out"
    said = interrupt_training(serverless, job_file, out)
    (job,) = serverless.json("jobs")
    assert job["state"] == "cancelled"
    assert f"{job['id']} is kept at step {job['checkpoint_step']}" in said

    command = ("resume", job["id"]) if how == "resume" else ("train", job_file)
    assert serverless.json(*command, "--out", out, *ONE_THREAD)["id"] == job["id"]
    assert_identical(Results(out), undisturbed)
    assert Results(out).job == undisturbed.job
    serverless.run("status", job["id"], status=1)


def test_a_local_job_that_is_killed_shows_its_checkpoint(serverless, dataset):
    job_file = serverless.job_file(dataset, train={"epochs": 10**8, "checkpoint_every": 5})
    with Background(
        serverless.home, "train", job_file, "--out", serverless.folder / "out"
    ) as train:
        wait_until(lambda: re.search(r"step \d{3}", train.log()), "many checkpoints")
        train.descendants()
        train.kill()
    serverless.run("datasets")  # It waits for the killed daemons to let go of the store.
    (job,) = serverless.json("jobs")
    assert (job["state"], job["checkpoint_step"] > 0) == ("cancelled", True)


def test_a_local_job_whose_results_cannot_be_saved_is_kept(serverless, dataset, undisturbed):
    out = serverless.folder / "out"
    job_file = serverless.job_file(dataset, **LOCAL_JOB)
    with Background(serverless.home, "train", job_file, "--out", out, *ONE_THREAD) as train:
        wait_until(lambda: "importing" in train.log(), "the start", longest_pause=0.01)
        out.write_text("Now a file is in the way.")
        assert train.wait() == 2
        job = re.search(r"cleave download (\S+) --out", train.log())[1]
    serverless.run("download", job, "--out", "elsewhere")
    assert_identical(Results(serverless.folder / "elsewhere"), undisturbed)
    serverless.run("delete", "--job", job)
    assert serverless.json("compact")["lost_results"] == []


@pytest.mark.parametrize("learned", [False, True])
def test_a_cancelled_job_gives_the_model_of_its_best_validation(cleave, dataset, learned):
    model = {"embed_ids": learned}
    two = {"parallel": {"workers": 2, "shares": "even"}, "model": model}
    job = cleave.submit(dataset, **two, **ENDLESS_WITH_VALIDATION)
    cleave.wait_for(job, lambda status: status["step"] > 20, "some validations")
    cleave.run("cancel", job)
    assert "was cancelled" in cleave.run("download", job, "--out", "best").stdout
    best = Results(cleave.folder / "best")
    assert len(best.losses) == cleave.status(job)["checkpoint_step"]

    epochs = best.report["best_step"] // 5
    finished = cleave.train(dataset, **two, train={"epochs": epochs}, eval={"every": 1})
    assert finished.report["best_step"] == best.report["best_step"]
    expected, actual = load_file(finished.model_file), load_file(best.model_file)
    assert actual.keys() == expected.keys()
    for name, weights in expected.items():
        np.testing.assert_array_equal(actual[name], weights, err_msg=name)
    assert (cleave.infer(best.folder).folder / "predictions.parquet").exists()


def test_a_job_stopped_in_its_final_pass_repeats_no_step(tmp_path):
    # A wide model on a large graph, so that the evaluations last.
    keys = {"model": {"hidden": 1024}, "train": {"epochs": 3}, "eval": {"every": 3}}
    dataset = graphs.tangled(test=20_000).write(tmp_path / "graph")
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        cluster.start("worker-0", "--with-sampler")
        cleave = Client(tmp_path, cluster.address)
        undisturbed = cleave.train(dataset, **keys)
        job = cleave.submit(dataset, **keys)
        evaluating = ("validating", "predicting")

        def is_ending(status):
            return status["step"] == status["total_steps"] and status["activity"] in evaluating

        with held_at(cluster, cleave, job, is_ending, "the last evaluations"):
            cluster.daemons["worker-0"].kill()
        cluster.restart("worker-0")
        assert_identical(cleave.finish(job), undisturbed)
        assert cleave.status(job)["resumed_step"] == 15
