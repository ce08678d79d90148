"""Temporal jobs on related tables, under faults, memory budgets, shards and backups."""

import filecmp
import functools
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import yaml

from client import Client, assert_same_losses
from clusters import ServedCluster
from faults import SAME_TWO, assert_same_from_the_checkpoint, held_at, metric
from processes import ANY_PORT, wait_until
from test_budgets import least_budgets

CUSTOMERS, PRODUCTS, ORDERS, VIEWS = 150, 40, 3000, 800
# 128 steps each, with checkpoints that fall within epochs.
TRAIN = {"epochs": 16, "lr": 0.001, "checkpoint_every": 5}
JOBS = {
    "targets": {
        "sampler": {"fanouts": [3, 2]},
        "train": TRAIN | {"batch_size": 75},
        "eval": {"every": 8},
    },
    "links": {
        "task": "link_prediction",
        "model": {"embed_ids": True, "layers": 1},
        "sampler": {"fanouts": [3]},
        "link": {"edge_types": "viewed", "loss": "bpr", "negatives": 2},
        "train": TRAIN | {"batch_size": 160},
        "eval": {"every": 8},
    },
}
COORDINATOR = ("--replacement-wait", 300, "--metrics", ANY_PORT)
CHANGED_LOADS = 'cleave_serving_loads_total{graph="changed"}'
every_job = pytest.mark.parametrize("kind", JOBS)


def write_tables(folder, manifest, **tables):
    folder.mkdir()
    for name, columns in tables.items():
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet")
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return folder


def orders_of(random, ids, times):
    """Their features fill several blocks. A few of their keys dangle."""
    return {
        "id": ids,
        "customer_id": random.integers(CUSTOMERS + 3, size=len(ids)),
        "product_id": random.integers(PRODUCTS, size=len(ids)),
        "time": times,
        "features": list(random.normal(size=(len(ids), 200)).astype(np.float32)),
    }


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    random = np.random.default_rng(19)
    keys = {"customer_id": "customer", "product_id": "product"}
    ends = {"from": "customer", "to": "product", "undirected": True}
    manifest = {
        "nodes": [
            {"type": "customer", "file": "customers.parquet"},
            {"type": "product", "file": "products.parquet"},
            {"type": "order", "file": "orders.parquet", "references": keys},
        ],
        "edges": {"type": "viewed", "file": "views.parquet"} | ends,
        "targets": {"type": "customer", "file": "targets.parquet"},
    }
    return write_tables(
        tmp_path_factory.mktemp("tables") / "shop",
        manifest,
        customers={
            "id": np.arange(CUSTOMERS),
            "time": random.integers(100, size=CUSTOMERS),
            "age": random.normal(size=CUSTOMERS),
        },
        products={"id": np.arange(PRODUCTS), "price": random.normal(size=PRODUCTS)},
        orders=orders_of(random, np.arange(ORDERS), random.integers(1000, size=ORDERS)),
        views={
            "src": random.integers(CUSTOMERS, size=VIEWS),
            "dst": random.integers(PRODUCTS, size=VIEWS),
            "time": 100 + random.permutation(VIEWS),
        },
        targets={
            "id": np.tile(np.arange(CUSTOMERS), 6),
            "time": np.repeat([200, 350, 500, 650, 800, 950], CUSTOMERS),
            "label": random.integers(2, size=6 * CUSTOMERS),
        },
    )


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    """New orders, and a later target for each of the first five customers."""
    orders = orders_of(np.random.default_rng(1), ORDERS + np.arange(20), 1000 + np.arange(20))
    return write_tables(
        tmp_path_factory.mktemp("changes") / "monday",
        {"nodes": {"type": "order", "file": "orders.parquet"}, "targets": {"file": "new.parquet"}},
        orders=orders | {"customer_id": np.arange(20) % 5},
        new={"id": np.arange(5), "time": 1100},
    )


def start_shards(cluster, *coordinator_flags):
    cluster.start("coordinator", *coordinator_flags)
    cluster.start("store", "--shard", 0, "--shards", 2)
    cluster.start("store-1", "--shards", 2)
    return Client(cluster.folder, cluster.address)


@pytest.fixture(scope="module")
def sharded(tables, tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("sharded")) as cluster:
        start_shards(cluster, *COORDINATOR).run("import", tables, "--name", "tables")
        cluster.start("sampler-0")
        cluster.start("worker-0")
        cluster.start("worker-1", "--with-sampler")
        yield cluster


@pytest.fixture
def harmful(sharded, tmp_path):
    client = Client(tmp_path, sharded.address)
    yield client
    sharded.heal()
    client.cancel_unfinished()


@pytest.fixture(scope="module")
def unsharded(cluster, tables, tmp_path_factory):
    """A client of a cluster that has one store and no faults."""
    client = Client(tmp_path_factory.mktemp("unsharded"), cluster.address)
    client.run("import", tables, "--name", "time-faults")
    return client


@pytest.fixture(scope="module")
def undisturbed(unsharded):
    return {
        kind: unsharded.train("time-faults", parallel=SAME_TWO, **job) for kind, job in JOBS.items()
    }


def held_at_a_new_checkpoint(cluster, cleave, job, after_attempt=0):
    def has_one(status):
        is_new = status["checkpoint_step"] > status["resumed_step"]
        return is_new and status["attempt"] > after_attempt and status["activity"] == "training"

    return held_at(cluster, cleave, job, has_one, "a checkpoint", by_cpu_time=True)


def tables_in(results):
    return sorted(path.name for path in results.folder.glob("*.parquet"))


def assert_same_bits(actual, expected):
    assert actual.losses == expected.losses
    assert actual.report["metrics"] == expected.report["metrics"]
    assert actual.counters == expected.counters
    assert tables_in(actual) == tables_in(expected) != []
    for name in ("model.safetensors", *tables_in(expected)):
        assert filecmp.cmp(actual.folder / name, expected.folder / name, shallow=False), name


def assert_close_tables(actual, expected, tolerance):
    assert tables_in(actual) == tables_in(expected) != []
    for name in tables_in(expected):
        own, other = (pd.read_parquet(results.folder / name) for results in (actual, expected))
        keys = own.columns.intersection(["type", "id", "time"])
        pd.testing.assert_frame_equal(own[keys], other[keys])
        (values,) = own.columns.intersection(["logits", "embedding"])
        np.testing.assert_allclose(np.stack(own[values]), np.stack(other[values]), atol=tolerance)


@every_job
def test_faults_and_a_suspension_change_no_bit(sharded, harmful, undisturbed, kind):
    def lose_a_worker():
        sharded.restart("worker-1")

    def lose_the_coordinator_and_a_shard():
        sharded.daemons["coordinator"].kill()
        sharded.start("coordinator", *COORDINATOR)
        sharded.restart("store-1")

    def suspend():
        harmful.run("cancel", job)
        harmful.run("resume", job)

    job, attempt = harmful.submit("tables", parallel=SAME_TWO, **JOBS[kind]), 0
    for disturb in (lose_a_worker, lose_the_coordinator_and_a_shard, suspend):
        with held_at_a_new_checkpoint(sharded, harmful, job, attempt):
            attempt = harmful.status(job)["attempt"]
            # It stays frozen until the next hold, so that the job cannot end in between.
            sharded.daemons["worker-0"].freeze()
            disturb()
    sharded.heal()
    assert_same_bits(harmful.finish(job), undisturbed[kind])
    status = harmful.status(job)
    assert status["attempt"] > attempt >= 3
    assert 0 < status["resumed_step"] < status["total_steps"]


@every_job
def test_a_backup_is_restored_and_goes_on_with_fewer_workers(
    sharded, harmful, tables, changes, undisturbed, kind
):
    harmful.run("import", tables, "--name", kind)
    job = harmful.submit(kind, parallel=SAME_TWO | {"min_workers": 1}, **JOBS[kind])
    with held_at_a_new_checkpoint(sharded, harmful, job):
        harmful.run("backup", "backup")
        harmful.run("cancel", job)
    harmful.run("restore", "backup", "--data", "restored")

    with ServedCluster(harmful.folder / "restored") as restored:
        cleave = start_shards(restored, "--replacement-wait", 0)
        restored.start("worker-0", "--with-sampler")
        results, status = cleave.finish(job), cleave.status(job)
        assert status["active_workers"] == 1
        assert_same_from_the_checkpoint(results, undisturbed[kind], status["resumed_step"])

        # An append needs the stored keys, times and targets.
        summaries, inferred = [], []
        for client in (cleave, harmful):
            summary = client.json("append", kind, changes)
            summaries.append([summary["vertex_types"], summary["edge_types"]])
            inferred.append(client.infer(results.folder, "--dataset", kind, parallel__workers=1))
    assert summaries[0] == summaries[1]
    assert_close_tables(*inferred, 0)


@every_job
def test_the_least_budget_gives_the_same_result(unsharded, undisturbed, kind):
    expected, job = undisturbed[kind], JOBS[kind] | {"parallel": SAME_TWO}
    job["train"] = job["train"] | {"epochs": 1}
    budget = least_budgets(unsharded, "time-faults", **job)[0]
    results = unsharded.train("time-faults", resources={"memory": budget}, **job)
    assert_same_losses(results.losses, expected.losses[: len(results.losses)])
    measures = " ".join(results.report["decisions"])
    assert ("pieces" if kind == "targets" else "to fit") in measures

    arguments = ["infer", "--model", expected.folder, "--out", f"refused-{kind}"]
    refusal = unsharded.run(*arguments, "--set=resources.memory=1MiB", status=2).stderr
    budget = re.search(r"an estimated (\w+)", refusal)[1]
    paged = unsharded.infer(expected.folder, resources__memory=budget)
    assert "to fit" in " ".join(paged.report["decisions"])
    assert_close_tables(paged, unsharded.infer(expected.folder), 1e-4)


def test_a_prediction_with_changes_outlives_its_worker_and_each_shard(
    sharded, harmful, unsharded, undisturbed, changes
):
    def loads():
        return metric(sharded, "coordinator", CHANGED_LOADS)

    def ask_during(harm):
        earlier = loads()
        # The worker cannot finish its load without its sampler.
        sharded.daemons["sampler-0"].freeze()
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(harmful.json, *arguments, "--dataset", "tables")
            wait_until(lambda: answer.done() or loads() > earlier, "the load")
            harm()
            sharded.daemons["sampler-0"].thaw()
            return answer.result()["predictions"]

    def replace_the_worker():
        sharded.restart("worker-1")
        sharded.daemons["worker-0"].kill()

    def upgrade_the_first_shard():
        sharded.daemons["store"].process.terminate()
        sharded.daemons["store"].wait()
        # The load fails while the other shards are all that is registered.
        sharded.daemons["sampler-0"].thaw()
        time.sleep(1)
        sharded.restart("store")

    arguments = ["predict", "--model", undisturbed["targets"].folder, "--with", changes, *range(5)]
    expected = unsharded.json(*arguments)["predictions"]
    stored = harmful.json("datasets")
    sharded.daemons["worker-1"].process.terminate()
    sharded.daemons["worker-1"].wait()
    for shard in ("store", "store-1"):
        assert ask_during(functools.partial(sharded.restart, shard)) == expected, shard
    assert ask_during(upgrade_the_first_shard) == expected
    assert ask_during(replace_the_worker) == expected
    assert harmful.json("datasets") == stored
