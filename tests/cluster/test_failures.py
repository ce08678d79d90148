"""Private daemons that die, and interrupted commands, which must leave nothing running."""

import contextlib
import json
import re
import signal

import psutil
import pytest

from client import ENDLESS, Client, Results
from clusters import UpCluster
from processes import Background, grpcurl, is_alive, wait_until

NOTICE_SECONDS = 30
TWO = {"workers": 2}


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


@contextlib.contextmanager
def private_training(serverless, job_file):
    """A serverless `train`, a client of its daemons, and the id of its job."""
    flags = ["--out", serverless.folder / "results", "--threads", 1]
    with Background(serverless.home, "train", job_file, *flags) as train:
        address = wait_until(lambda: private_coordinator(train), "the private daemons")
        observer = Client(serverless.folder, address)
        (job,) = wait_until(lambda: observer.json("jobs"), "the job")
        yield train, observer, job["id"]


def private_daemon(train, observer, name):
    reply = json.loads(grpcurl(observer.server, "cleave.v1.MembershipService/ListDaemons"))
    pids = {int(daemon["pid"]) for daemon in reply["daemons"] if daemon["name"] == name}
    (process,) = (process for process in train.descendants() if process.pid in pids)
    return process


def test_train_without_a_server_outlives_a_worker(serverless, dataset):
    job_file = serverless.job_file(
        dataset, parallel=TWO, train={"epochs": 2000, "lr": 0.001, "checkpoint_every": 7}
    )
    with private_training(serverless, job_file) as (train, observer, job):
        # Frozen, the client cannot end its daemons before their status has been read.
        train.freeze()
        observer.wait_for(job, lambda status: status["checkpoint_step"] > 0, "a checkpoint")
        private_daemon(train, observer, "worker-1").kill()
        status = observer.wait_for(job, lambda status: status["attempt"] == 2, "the recovery")
        train.thaw()
        assert train.wait() == 0
        assert "worker-1" in train.log()
    assert status["active_workers"] == 1
    results = Results(serverless.folder / "results")
    assert results.report["recoveries"] == 1
    assert len(results.losses) == 10_000


@pytest.mark.parametrize("victim", ["worker-0", "store"])
def test_train_without_a_server_fails_naming_what_it_cannot_do_without(serverless, dataset, victim):
    job_file = serverless.job_file(dataset, **ENDLESS)
    with private_training(serverless, job_file) as (train, observer, job):
        observer.wait_for_steps(job)
        private_daemon(train, observer, victim).kill()
        assert train.wait() == 1
        assert victim in train.log().splitlines()[-1]


@pytest.mark.parametrize(
    ("interrupt", "status"),
    [(Background.press_ctrl_c, 130), (Background.kill, -signal.SIGKILL)],
    ids=["ctrl-c", "sigkill"],
)
def test_an_interrupted_train_leaves_no_process(serverless, dataset, interrupt, status):
    job_file = serverless.job_file(dataset, parallel=TWO, **ENDLESS)
    with private_training(serverless, job_file) as (train, observer, job):
        observer.wait_for_steps(job)
        daemons = train.descendants()
        assert len(daemons) >= 4

        interrupt(train)
        assert train.wait() == status
        wait_until(lambda: not any(map(is_alive, daemons)), "the daemons to end", NOTICE_SECONDS)
    assert not list(serverless.folder.glob("results/*"))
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
