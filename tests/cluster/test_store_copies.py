"""With two copies, a store loses nothing with any one shard's folder. All over TLS."""

import dataclasses
import shutil
import signal

import numpy as np
import pytest

from certificates import Credentials, as_arguments
from client import Client, assert_identical
from clusters import ServedCluster
from faults import SAME_TWO, held_after_a_checkpoint, metric
from processes import ANY_PORT, Background, run_tool, wait_until

SHARDS = ["store", "store-1", "store-2"]
FEATURE_BYTES = 4 << 20
JOB = {
    "train": {"epochs": 12, "lr": 0.001, "checkpoint_every": 12},
    "eval": {"every": 4},
    "model": {"hidden": 4},
    "parallel": SAME_TWO | {"mode": "split"},
}


@pytest.fixture
def credentials(tmp_path):
    return Credentials(tmp_path)


@pytest.fixture
def copied(tmp_path, credentials):
    with ServedCluster(tmp_path, credentials) as cluster:
        cluster.start("coordinator")
        # On an empty folder, shard 0 waits for shard 1.
        for name in reversed(SHARDS):
            cluster.start(name, "--shards", len(SHARDS), "--copies", 2, "--metrics", ANY_PORT)
        for name in ("worker-0", "worker-1"):
            cluster.start(name, "--with-sampler")
        yield cluster


def delete_folder(cluster, name):
    """From under the running shard, which must then exit by itself."""
    shutil.rmtree(cluster.folder / name, ignore_errors=True)
    assert cluster.daemons[name].wait() == 1
    assert "has been deleted" in cluster.daemons[name].log()
    shutil.rmtree(cluster.folder / name, ignore_errors=True)


def refill(cluster, name):
    said = f"store shard {SHARDS.index(name)} has all its blocks"
    earlier = 0 if name == "store" else cluster.daemons["store"].log().count(said)
    cluster.restart(name)
    wait_until(lambda: cluster.daemons["store"].log().count(said) > earlier, f"{name}'s refill")
    wait_until_whole(cluster)


def wait_until_whole(cluster):
    wait_until(lambda: metric(cluster, "store", "cleave_store_incomplete_shards") == 0, "copies")


def test_deleting_each_folder_in_turn_mid_job_changes_no_bit(copied, credentials, graph, tmp_path):
    cleave = Client(tmp_path, copied.address, flags=as_arguments(credentials.dialling))
    shape = len(graph.ids), FEATURE_BYTES // 4 // len(graph.ids)
    features = np.random.default_rng(3).normal(size=shape).astype(np.float32)
    (tmp_path / "graph").mkdir()
    files = dataclasses.replace(graph, features=features).write(tmp_path / "graph")
    cleave.run("import", files, "--name", "graph")
    first = cleave.submit("graph", **JOB)
    undisturbed = cleave.finish(first)
    for name in SHARDS:
        assert metric(copied, name, "cleave_store_read_bytes_total") > FEATURE_BYTES / 8
    lane = copied.announcements["store-2"]["address"], "cleave.v1.ShardService/ReadLane"
    assert "token is wrong" in run_tool("grpcurl", *credentials.grpcurl_trust, *lane).stderr

    # Each loss needs what the one before was refilled with.
    for victim in ("store-2", "store", "store-1"):
        wait_until_whole(copied)
        job = cleave.submit("graph", **JOB)
        with held_after_a_checkpoint(copied, cleave, job, by_cpu_time=True):
            delete_folder(copied, victim)
            if victim == "store":
                refill(copied, victim)
            # So that the graph and the checkpoint must be read again, without the other victims.
            copied.restart("worker-1")
        assert_identical(cleave.finish(job), undisturbed)
        assert cleave.status(job)["resumed_step"] > 0
        if victim != "store":
            refill(copied, victim)

    delete_folder(copied, "store")
    refill(copied, "store")
    assert_identical(cleave.finish(first), undisturbed)


def test_a_shard_0_that_waits_for_shard_1_says_so_and_can_be_stopped(tmp_path):
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        flags = ["--coordinator", cluster.address, "--copies", 2]
        with Background(tmp_path, "serve", "store", *flags) as store:
            assert store.wait() == 2
            assert "--copies 2 needs two --shards" in store.log()
        with Background(tmp_path, "serve", "store", *flags, "--shards", 2) as store:
            wait_until(lambda: "waiting for shard 1" in store.log(), "it to say what it lacks")
            store.process.send_signal(signal.SIGTERM)
            assert store.wait() == 0
