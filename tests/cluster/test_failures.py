"""A job whose daemon dies fails by name, and an interrupted command leaves nothing running."""

import re
import signal

import psutil
import pytest

from client import ENDLESS, Client, Results
from clusters import ServedCluster, UpCluster
from processes import Background, is_alive, wait_until

NOTICE_SECONDS = 30
TWO = {"workers": 2}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two pairs of separate processes. A test puts back whichever daemon it harms."""
    with ServedCluster(tmp_path_factory.mktemp("served")) as cluster:
        for name in ("coordinator", "store", "sampler-0", "sampler-1", "worker-0", "worker-1"):
            cluster.start(name)
        yield cluster


@pytest.fixture
def cleave(served, tmp_path):
    client = Client(tmp_path, served.address)
    yield client
    client.cancel_unfinished()


@pytest.fixture
def running_job(cleave, dataset):
    job = cleave.submit(dataset, parallel=TWO, **ENDLESS)
    cleave.wait_for_steps(job)
    return job


def assert_fails_naming(cleave, job, culprit):
    wait_until(lambda: cleave.status(job)["state"] != "running", "the failure", NOTICE_SECONDS)
    status = cleave.status(job)
    assert status["state"] == "failed"
    assert culprit in status["error"]
    assert culprit in cleave.run("watch", job, status=1).stderr


def assert_runs_the_next_job(cleave, dataset):
    assert len(cleave.train(dataset, parallel=TWO).losses) == 10


@pytest.mark.parametrize("victim", ["worker-0", "worker-1", "sampler-1", "store"])
def test_a_killed_daemon_fails_the_job_by_name(served, cleave, dataset, running_job, victim):
    stored = cleave.json("datasets")
    served.daemons[victim].kill()
    try:
        assert_fails_naming(cleave, running_job, victim)
    finally:
        served.start(victim)
    assert cleave.json("datasets") == stored
    assert_runs_the_next_job(cleave, dataset)


def test_a_frozen_worker_fails_the_job_by_name(served, cleave, dataset, running_job):
    worker = served.daemons["worker-1"].process
    worker.send_signal(signal.SIGSTOP)
    try:
        assert_fails_naming(cleave, running_job, "worker-1")
    finally:
        worker.send_signal(signal.SIGCONT)
    assert_runs_the_next_job(cleave, dataset)


def test_a_loss_that_is_not_finite_fails_the_job(cleave, dataset):
    job_file = cleave.job_file(dataset, train={"lr": 1e30}, parallel=TWO)
    message = cleave.run("train", job_file, "--out", "results", status=1).stderr
    assert re.search(r"loss.*finite|finite.*loss", message)
    assert cleave.json("jobs")[-1]["state"] == "failed"
    assert not list(cleave.folder.glob("results/*"))
    assert_runs_the_next_job(cleave, dataset)


def test_a_queued_job_survives_killing_the_coordinator(served, cleave, dataset):
    job = cleave.submit(dataset, parallel={"workers": 3})
    history = [(entry["id"], entry["state"]) for entry in cleave.json("jobs")]
    assert history[-1] == (job, "queued")
    served.daemons["coordinator"].kill()
    served.start("coordinator")
    assert [(entry["id"], entry["state"]) for entry in cleave.json("jobs")] == history

    served.start("worker-2", "--with-sampler")
    try:
        cleave.run("watch", job)
    finally:
        served.daemons["worker-2"].process.terminate()
    assert served.daemons["worker-2"].wait() == 0
    cleave.run("download", job, "--out", "results")
    assert len(Results(cleave.folder / "results").losses) == 10


def private_coordinator(train):
    """The address that the daemons of a serverless `train` were told to register with."""
    for process in train.descendants():
        try:
            command = " ".join(process.cmdline())
        except psutil.NoSuchProcess:
            continue
        if flag := re.search(r"--coordinator[ =](\S+)", command):
            return flag[1]
    assert train.process.poll() is None, train.log()
    return None


@pytest.mark.parametrize(
    ("interrupt", "status"),
    [(Background.press_ctrl_c, 130), (Background.kill, -signal.SIGKILL)],
    ids=["ctrl-c", "sigkill"],
)
def test_an_interrupted_train_leaves_no_process(serverless, dataset, interrupt, status):
    job_file = serverless.job_file(dataset, parallel=TWO, **ENDLESS)
    out = serverless.folder / "results"
    with Background(serverless.home, "train", job_file, "--out", out, "--threads", 1) as train:
        address = wait_until(lambda: private_coordinator(train), "the private daemons")
        observer = Client(serverless.folder, address)
        (job,) = wait_until(lambda: observer.json("jobs"), "the job")
        observer.wait_for_steps(job["id"])
        daemons = train.descendants()
        assert len(daemons) >= 4

        interrupt(train)
        assert train.wait() == status
        wait_until(lambda: not any(map(is_alive, daemons)), "the daemons to end", NOTICE_SECONDS)
    assert not list(out.glob("*"))
    # The interrupted job does not come back to hold up the next.
    assert len(serverless.train(dataset).losses) == 10


def test_ctrl_c_of_up_leaves_no_process(tmp_path, dataset):
    with UpCluster(tmp_path, 2, "--separate-samplers") as up:
        client = Client(tmp_path, up.wait_until_ready().address)
        client.wait_for_steps(client.submit(dataset, parallel=TWO, **ENDLESS))
        daemons = up.descendants()
        assert {p.pid for p in daemons} == {daemon["pid"] for daemon in up.daemons.values()}

        up.press_ctrl_c()
        assert up.wait() in (0, 130)
        assert not any(map(is_alive, daemons))
