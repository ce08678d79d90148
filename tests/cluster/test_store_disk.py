"""The store's disk holds nothing of an import that was cut short, and may fill up."""

import contextlib
import itertools

import numpy as np
import pytest

import graphs
from client import Client, assert_identical
from clusters import ServedCluster
from faults import LONGER_JOB, held, held_after_a_checkpoint, wait_for_failure
from namespaces import SmallDisk
from processes import wait_until

MIB = 1 << 20
# What RocksDB's own logs and manifests may add.
SLACK = 2 * MIB


def write_dataset(folder, mebibytes):
    graph = graphs.tangled(train=824, val=100, test=100)
    graph.write(folder)
    features = np.random.default_rng(0).random((len(graph.ids), mebibytes * 256), np.float32)
    np.save(folder / "features.npy", features)
    (folder / "dataset.yaml").write_text(
        "nodes: [{file: nodes.parquet, features: features.npy}]\nedges: [{file: edges.parquet}]\n"
    )
    return folder


def size_of(folder):
    total = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("heavy"), 192)


@pytest.mark.parametrize("victim", ["client", "coordinator", "store"])
def test_an_import_cut_short_leaves_nothing(tmp_path, heavy, victim):
    def is_being_written():
        written = size_of(tmp_path / "store") - before
        assert written < 128 * MIB, "the writing went by unseen"
        return written > 2 * SLACK

    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        cleave, before = Client(tmp_path, cluster.address), size_of(tmp_path / "store")
        with cleave.start("import", heavy, "--name", "partial") as client:
            with held(cluster.daemons["store"], is_being_written, "blocks on the disk", 0.01):
                (cluster.daemons | {"client": client})[victim].kill()
            assert victim == "client" or client.wait() == 1

        cluster.heal()
        wait_until(lambda: size_of(tmp_path / "store") < before + SLACK, "the blocks to be freed")
        assert cleave.json("datasets") == []
        assert cleave.json("import", heavy, "--name", "partial")["version"] == 1


@pytest.fixture
def disk(tmp_path):
    with SmallDisk(tmp_path / "store", 64 * MIB) as small:
        yield small


@pytest.fixture
def cramped(tmp_path, disk):
    with ServedCluster(tmp_path, hosts={"store": disk}) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        cluster.start("worker-0", "--with-sampler")
        yield cluster


def test_a_full_disk_refuses_an_import_until_a_delete(tmp_path, cramped):
    cleave = Client(tmp_path, cramped.address)
    folder = write_dataset(tmp_path / "graph", 10)
    for count in itertools.count():
        assert count < 7, "more was stored than the disk holds"
        with cleave.start("import", folder, "--name", f"copy-{count}") as client:
            if client.wait() != 0:
                assert client.wait() == 1
                assert "disk is full" in client.log()
                break
    stored = [entry["name"] for entry in cleave.json("datasets")]
    assert stored == [f"copy-{index}" for index in range(count)]
    assert count >= 2

    for name in stored[1:]:
        cleave.run("delete", name)
    cleave.run("import", folder, "--name", "again")
    first, second = (cleave.train(name, train={"max_steps": 3}) for name in ("copy-0", "again"))
    assert_identical(first, second)


def test_a_full_disk_fails_a_job_at_once_and_spares_its_checkpoint(
    tmp_path, cramped, disk, dataset
):
    cleave = Client(tmp_path, cramped.address)
    undisturbed = cleave.train(dataset, **LONGER_JOB)
    job = cleave.submit(dataset, **LONGER_JOB)
    with contextlib.ExitStack() as stack:
        with held_after_a_checkpoint(cramped, cleave, job):
            stack.enter_context(disk.filled())
        failed = wait_for_failure(cleave, job)
    assert "disk is full" in failed["error"]
    assert (failed["attempt"], failed["recoveries"]) == (1, 0)

    cleave.run("resume", job)
    assert_identical(cleave.finish(job), undisturbed)
    assert cleave.status(job)["resumed_step"] > 0
