"""Real workers measure their interconnect over Gloo, and jobs are planned with it.

CPUs alone are never measured, so one CPU worker's lease is taken out again with a GPU's id.
"""

import json
import re

import pytest

from client import Client, assert_same_losses
from clusters import ServedCluster
from processes import ANY_PORT, grpcurl, run_tool, wait_until
from prometheus import samples

WORKERS = ("worker-0", "worker-1")
AUTO = {"workers": 2, "min_workers": 2, "mode": "auto"}
MEASURED = r"Gloo between 2 workers: (\S+) GB/s and (\S+) ms of latency, measured"


def membership(cluster, method, **request):
    flags = ["-plaintext", "-d", json.dumps(request)]
    return json.loads(
        grpcurl(cluster.address, f"cleave.v1.MembershipService/{method}", flags=flags)
    )


def lease_of(cluster, name):
    pid = str(cluster.daemons[name].process.pid)
    daemons = membership(cluster, "ListDaemons")["daemons"]
    return next((one for one in daemons if (one["role"], one["pid"]) == ("ROLE_WORKER", pid)), None)


def pass_for_an_accelerator(cluster, name):
    """A renewal keeps a lease's first description, so the worker's own ones do not undo this."""
    lease = wait_until(lambda: lease_of(cluster, name), f"{name} to register")

    cluster.daemons[name].freeze()
    membership(cluster, "ReleaseLease", instance=lease["instance"], role=lease["role"])
    membership(cluster, "RenewLease", daemon=lease | {"gpu_uuid": name, "lacks_nccl": True})
    cluster.daemons[name].thaw()
    assert lease_of(cluster, name)["gpu_uuid"] == name


def measurements(cluster, name):
    served = samples(cluster.announcements[name])
    wanted = ("rpc_calls_total", "MeasureInterconnect", '"OK"')
    return sum(count for series, count in served.items() if all(map(series.__contains__, wanted)))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("interconnect")) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        for name in WORKERS:
            cluster.start(name, "--with-sampler", "--metrics", ANY_PORT)
        pass_for_an_accelerator(cluster, "worker-0")
        yield cluster


def test_workers_measure_once_and_can_be_stopped_or_killed_at_it(mixed, dataset, tmp_path):
    client = Client(tmp_path, mixed.address)
    expected = client.train(dataset, parallel={"workers": 2}).losses
    assert measurements(mixed, "worker-0") == 0

    def submit_and_hold_in_the_measurement():
        mixed.daemons["worker-1"].freeze()
        job = client.submit(dataset, parallel=AUTO)
        client.wait_for(job, lambda now: "interconnect" in now["activity"], "the measurement")
        return job

    # Worker 0 waits for its peer, and must let go of its device for the next job.
    client.run("cancel", submit_and_hold_in_the_measurement())
    client.train(dataset)
    mixed.daemons["worker-1"].thaw()
    mixed.wait_for_lease("worker-1")

    job = submit_and_hold_in_the_measurement()
    mixed.daemons["worker-1"].kill()
    client.wait_for(job, lambda now: "recovering" in now["activity"], "the fault")
    mixed.restart("worker-1")
    first, second = client.finish(job), client.train(dataset, parallel=AUTO)
    assert_same_losses(first.losses, expected)
    assert second.report["decisions"] == first.report["decisions"]
    bandwidth, latency = re.search(MEASURED, "\n".join(first.report["decisions"])).groups()
    assert float(bandwidth) > 0 and float(latency) > 0
    assert [measurements(mixed, name) for name in WORKERS] == [1, 1]


@pytest.mark.parametrize(
    ("asked", "error"),
    [
        ({"workers": 1}, "takes 2 to 1024 workers"),
        ({"workers": 1025}, "takes 2 to 1024 workers"),
        ({"workers": 2, "rank": 2}, "the rank of one of them"),
        ({"workers": 2, "rank": -1}, "the rank of one of them"),
        ({"workers": 2, "use_nccl": True}, "cannot use NCCL"),
        ({"workers": 2, "attempt": {"job_id": "gone", "number": 1}}, "is not running"),
    ],
)
def test_a_worker_refuses_a_measurement_that_cannot_be(mixed, asked, error):
    address = mixed.announcements["worker-0"]["address"]
    method = "cleave.v1.WorkerService/MeasureInterconnect"
    result = run_tool("grpcurl", "-plaintext", "-d", json.dumps(asked), address, method)
    assert error in result.stderr
