"""Slips in setting a cluster up, or in looking after it, cost no job."""

import pytest

from certificates import Credentials, as_arguments
from client import ENDLESS, Client
from clusters import ServedCluster
from faults import KILL_NOTICE_SECONDS
from processes import ANY_PORT, Background, wait_until


def test_a_worker_with_the_wrong_certificate_is_left_out(tmp_path, dataset):
    (tmp_path / "other").mkdir()
    credentials, other = Credentials(tmp_path), Credentials(tmp_path / "other")
    with ServedCluster(tmp_path, credentials) as cluster:
        cluster.start("coordinator", "--replacement-wait", 1)
        cluster.start("store")
        cluster.start("worker-0", "--with-sampler", *as_arguments(other.identity))
        cluster.start("worker-1", "--with-sampler")
        cleave = Client(tmp_path, cluster.address)
        flags = as_arguments(credentials.dialling)
        results = cleave.train_file(cleave.job_file(dataset, parallel={"workers": 2}), *flags)
        assert len(results.losses) == 10
        (job,) = cleave.json("jobs", *flags)
        assert job["active_workers"] == 1
        assert "worker-0" in job["last_fault"]


def test_a_kill_is_noticed_before_the_worker_has_been_given_work(tmp_path, dataset):
    with ServedCluster(tmp_path) as cluster:
        for name in ("coordinator", "store", "sampler-0", "worker-0"):
            cluster.start(name)
        cleave = Client(tmp_path, cluster.address)
        cleave.run("import", dataset, "--name", "graph")
        cluster.daemons["sampler-0"].freeze()
        job = cleave.submit("graph")
        cleave.wait_for(job, lambda status: status["activity"] == "loading the graph", "loading")
        cluster.daemons["worker-0"].kill()
        wait_until(
            lambda: "worker-0" in cleave.status(job)["last_fault"], "blame", KILL_NOTICE_SECONDS
        )


def test_delete_without_a_server_knows_the_jobs_that_up_left(serverless, dataset):
    serverless.run("import", dataset, "--name", "graph")
    with Background(serverless.home, "up", "--listen", ANY_PORT, "--json", "--threads", 1) as up:
        cleave = Client(serverless.folder, up.announcement()["address"])
        job = cleave.submit("graph", **ENDLESS)
        cleave.wait_for_steps(job)
        up.press_ctrl_c()
        up.wait()
    assert job in serverless.run("delete", "graph", status=1).stderr
    serverless.run("import", dataset, "--name", "unused")
    serverless.run("delete", "unused")
    assert [entry["name"] for entry in serverless.json("datasets")] == ["graph"]


@pytest.mark.parametrize("flag", ["--tls-ca", "--tls-cert", "--tls-key"])
def test_a_pem_file_that_was_cut_short_is_named(serverless, flag):
    serving = Credentials(serverless.folder).serving
    serving[flag].write_text(serving[flag].read_text()[:150])
    arguments = ["serve", "coordinator", "--listen", ANY_PORT, *as_arguments(serving)]
    assert f"{flag} {serving[flag]}" in serverless.run(*arguments, status=2).stderr
