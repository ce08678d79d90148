"""A cluster with a host for each daemon, TLS and a token, on a network that fails."""

import time

import pytest

from certificates import Credentials, as_arguments
from client import Client, assert_identical
from clusters import ServedCluster
from faults import (
    FREEZE_NOTICE_SECONDS,
    LONG_JOB,
    SAME_TWO,
    assert_same_from_the_checkpoint,
    held_after_a_checkpoint,
    wait_for_fault,
)
from namespaces import Switch

# One worker hosts its sampler; the other's is across the network.
DAEMONS = {
    "coordinator": ["--replacement-wait", 1],
    "store": [],
    "worker-0": ["--with-sampler"],
    "sampler-1": [],
    "worker-1": [],
}


@pytest.fixture(scope="module")
def switch():
    with Switch() as network:
        for name in (*DAEMONS, "client"):
            network.plug_in(name)
        yield network


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    return Credentials(tmp_path_factory.mktemp("credentials"))


@pytest.fixture(scope="module")
def spread(switch, credentials, tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("spread"), credentials, switch.hosts) as cluster:
        for name, flags in DAEMONS.items():
            address = switch.hosts[name].address
            # As in a pod: it listens on every address, and tells others which to dial.
            if name == "coordinator":
                cluster.start(name, "--listen", f"{address}:7420", *flags)
            else:
                cluster.start(name, "--listen", "0.0.0.0:7420", "--advertise", address, *flags)
        yield cluster


@pytest.fixture(scope="module")
def remote(switch, spread, credentials, tmp_path_factory):
    flags, prefix = as_arguments(credentials.dialling), switch.hosts["client"].prefix
    return Client(tmp_path_factory.mktemp("client"), spread.address, flags=flags, prefix=prefix)


@pytest.fixture
def cleave(switch, spread, remote):
    yield remote
    switch.mend()
    remote.cancel_unfinished()
    spread.heal()


@pytest.fixture(scope="module")
def undisturbed(remote, dataset):
    return remote.train(dataset, parallel=SAME_TWO, **LONG_JOB)


@pytest.fixture
def break_network(spread, cleave, record_property):
    """Calls `damage` in the middle of a job, and waits for the job to blame `culprit`."""

    def run(job, damage, culprit):
        with held_after_a_checkpoint(spread, cleave, job):
            damage()
            broken = time.monotonic()
        wait_for_fault(cleave, job, culprit)
        seconds = time.monotonic() - broken
        record_property("notice_seconds", seconds)
        assert seconds < FREEZE_NOTICE_SECONDS

    return run


def test_it_trains_as_on_one_host(undisturbed, serverless, dataset):
    job_file = serverless.job_file(dataset, parallel=SAME_TWO, **LONG_JOB)
    assert_identical(undisturbed, serverless.train_file(job_file, "--threads", 1))
    assert undisturbed.counters["bytes_exchanged"] > 0


def test_a_job_goes_on_without_a_worker_that_is_cut_off(
    switch, spread, cleave, break_network, dataset, undisturbed
):
    job = cleave.submit(dataset, parallel={"workers": 2}, **LONG_JOB)
    break_network(job, lambda: switch.cut("worker-0"), "worker-0")
    results, status = cleave.finish(job), cleave.status(job)
    assert status["active_workers"] == 1
    assert_same_from_the_checkpoint(results, undisturbed, status["resumed_step"])

    switch.mend()
    assert_identical(cleave.train(dataset, parallel=SAME_TWO, **LONG_JOB), undisturbed)
    assert_identical(cleave.finish(job), results)


def test_a_job_waits_for_a_store_that_is_cut_off(
    switch, cleave, break_network, dataset, undisturbed
):
    job = cleave.submit(dataset, parallel=SAME_TWO, **LONG_JOB)
    break_network(job, lambda: switch.cut("store"), "store")
    switch.mend()
    assert_identical(cleave.finish(job), undisturbed)
    assert cleave.status(job)["resumed_step"] > 0


def test_a_cut_that_only_the_workers_can_see(switch, cleave, break_network, dataset, undisturbed):
    job = cleave.submit(dataset, parallel=SAME_TWO, **LONG_JOB)
    # Both still renew their leases, and the samplers still reach each other.
    break_network(job, lambda: switch.separate("worker-0", "worker-1"), "worker-")
    switch.mend()
    assert_identical(cleave.finish(job), undisturbed)
    assert cleave.status(job)["resumed_step"] > 0
