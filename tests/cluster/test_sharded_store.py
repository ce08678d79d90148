"""Several store daemons share a dataset's blocks, and `delete` frees them."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np
import pytest

from client import ENDLESS, Client, Results
from clusters import ServedCluster
from faults import SAME_TWO, held_at_step, metric
from processes import ANY_PORT, Background, wait_until

SHARDS = ["store", "store-1", "store-2"]
TWO = {"workers": 2, "mode": "split"}
FEATURE_BYTES = 12 << 20
# Logs, manifests and results, beside which a block of features is large.
SLACK_BYTES = 768 << 10


@pytest.fixture(scope="module")
def heavy(graph, tmp_path_factory):
    """A dataset of a dozen blocks."""
    shape = len(graph.ids), FEATURE_BYTES // 4 // len(graph.ids)
    features = np.random.default_rng(3).normal(size=shape).astype(np.float32)
    return dataclasses.replace(graph, features=features).write(tmp_path_factory.mktemp("heavy"))


@pytest.fixture(scope="module")
def unsharded_losses(cluster, heavy, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("unsharded"), cluster.address)
    return client.train(heavy, parallel=TWO).losses


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("sharded")) as cluster:
        cluster.start("coordinator")
        start_shards(cluster, SHARDS)
        for name in ("worker-0", "worker-1"):
            cluster.start(name, "--with-sampler")
        yield cluster


@pytest.fixture
def cleave(sharded, tmp_path):
    client = Client(tmp_path, sharded.address)
    yield client
    client.cancel_unfinished()


def start_shards(cluster, names, count=3):
    for name in names:
        cluster.start(name, "--shard", SHARDS.index(name), "--shards", count, "--metrics", ANY_PORT)


@contextlib.contextmanager
def killed(cluster, *names):
    for name in names:
        cluster.daemons[name].kill()
    try:
        yield
    finally:
        start_shards(cluster, names)


def folder_of(cluster, name):
    arguments = cluster.daemons[name].process.args
    return Path(arguments[arguments.index("--data") + 1])


def disk_use(cluster, names=SHARDS):
    """Bytes in each shard's folder."""
    sizes = np.zeros(len(names), dtype=np.int64)
    for index, name in enumerate(names):
        for path in folder_of(cluster, name).iterdir():
            with contextlib.suppress(FileNotFoundError):
                sizes[index] += path.stat().st_size
    return sizes


def bytes_sent(cluster):
    return np.array([metric(cluster, name, "cleave_store_read_bytes_total") for name in SHARDS])


def losses_of(cleave, job):
    cleave.run("watch", job)
    cleave.run("download", job, "--out", job)
    return Results(cleave.folder / job).losses


def test_each_shard_holds_a_share_and_the_losses_are_the_same(
    sharded, cleave, heavy, unsharded_losses
):
    before = disk_use(sharded)
    cleave.run("import", heavy, "--name", "shared")
    shares = (disk_use(sharded) - before) / FEATURE_BYTES
    assert all(shares > 0.2) and all(shares < 0.5), shares
    sent = bytes_sent(sharded)
    assert cleave.train("shared", parallel=TWO).losses == unsharded_losses
    # Each shard picks out a worker's rows itself, so no row is sent twice.
    shares = (bytes_sent(sharded) - sent) / FEATURE_BYTES
    assert all(shares > 0.2) and all(shares < 0.5), shares


@pytest.mark.parametrize("victim", ["store", "store-2"])
def test_a_job_waits_for_a_killed_shard(sharded, cleave, dataset, heavy, unsharded_losses, victim):
    # A new version, so that the workers must read it from the shards.
    cleave.run("import", heavy, "--name", "awaited", "--again")
    blocker = cleave.submit(dataset, parallel=TWO, **ENDLESS)
    cleave.wait_for_steps(blocker)
    job = cleave.submit("awaited", parallel=TWO)
    with killed(sharded, victim):
        cleave.run("cancel", blocker)
        wait_until(lambda: "store" in cleave.status(job)["activity"], "the job to name the store")
        status = cleave.status(job)
        assert status["state"] in ("queued", "running")
        assert status["step"] == 0
    assert losses_of(cleave, job) == unsharded_losses


def test_a_running_job_outlives_a_restart_of_a_shard(sharded, cleave, dataset):
    sections = {"parallel": TWO | SAME_TWO, "train": {"epochs": 60}, "eval": {"every": 60}}
    expected = cleave.train(dataset, **sections).losses
    job = cleave.submit(dataset, **sections)
    with held_at_step(sharded, cleave, job, 1), killed(sharded, "store-1"):
        assert cleave.status(job)["state"] == "running"
    assert losses_of(cleave, job) == expected


@pytest.mark.parametrize("down", [(), ("store-1",)], ids=["all up", "one down"])
def test_delete_frees_every_version_on_every_shard(tmp_path, heavy, unsharded_losses, down):
    # Its own shards, since those of other tests may free their garbage at any moment.
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        start_shards(cluster, SHARDS)
        cleave, share = Client(tmp_path, cluster.address), FEATURE_BYTES / len(SHARDS)
        for name in ("kept", "deleted", "deleted"):
            cleave.run("import", heavy, "--name", name, "--again")
        wait_until(lambda: all(disk_use(cluster) > 1.75 * share), "both datasets on each disk")
        with killed(cluster, *down):
            cleave.run("delete", "deleted")
        wait_until(lambda: all(disk_use(cluster) < 1.25 * share), "one dataset on each disk")
        for name in ("worker-0", "worker-1"):
            cluster.start(name, "--with-sampler")
        assert cleave.train("kept", parallel=TWO).losses == unsharded_losses


def test_a_store_can_grow_from_one_shard_to_two(tmp_path, heavy, unsharded_losses):
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        cleave = Client(tmp_path, cluster.address)
        cleave.run("import", heavy, "--name", "old")
        cluster.daemons["store"].kill()
        start_shards(cluster, SHARDS[:2], count=2)
        cleave.run("import", heavy, "--name", "new")
        assert disk_use(cluster, ["store-1"]) > FEATURE_BYTES / 3

        for name in ("worker-0", "worker-1"):
            cluster.start(name, "--with-sampler")
        for name in ("old", "new"):
            assert cleave.train(name, parallel=TWO).losses == unsharded_losses


def test_delete_frees_the_disk_of_a_single_store(tmp_path, heavy):
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        cleave, before = Client(tmp_path, cluster.address), disk_use(cluster, ["store"])
        cleave.run("import", heavy, "--name", "deleted")
        assert disk_use(cluster, ["store"]) > FEATURE_BYTES
        cleave.run("delete", "deleted")
        wait_until(lambda: disk_use(cluster, ["store"]) < before + SLACK_BYTES, "a free disk")


def test_swapped_folders_and_fewer_shards_are_refused(sharded, cleave, heavy, unsharded_losses):
    cleave.run("import", heavy, "--name", "unharmed")
    with killed(sharded, *SHARDS):
        for owner, shard, count in [
            ("store-2", 1, 3),
            ("store-1", 0, 3),
            ("store", 1, 3),
            ("store", 0, 2),
            ("store", 0, 1),
        ]:
            flags = ["--shard", shard, "--shards", count, "--data", folder_of(sharded, owner)]
            flags += ["--coordinator", sharded.address]
            with Background(cleave.home, "serve", "store", *flags) as store:
                assert store.wait() in (1, 2)
                assert "shard" in store.log()
    assert cleave.train("unharmed", parallel=TWO).losses == unsharded_losses
