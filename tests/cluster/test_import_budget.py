"""An import stays within its memory budget, however large the graph."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from client import Client
from clusters import ServedCluster

MIB = 1 << 20
BUDGET = 32 * MIB
VERTICES, EDGES, FEATURES = 200_000, 6_000_000, 160


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Its features and its edges each take about three times the budget, or more."""
    folder = tmp_path_factory.mktemp("large")
    random = np.random.default_rng(0)
    pq.write_table(pa.table({"id": 7 * random.permutation(VERTICES)}), folder / "nodes.parquet")
    np.save(folder / "features.npy", random.random((VERTICES, FEATURES), np.float32))
    sources, destinations = 7 * random.integers(VERTICES, size=(2, EDGES))
    destinations[: EDGES // 2] = 0
    pq.write_table(pa.table({"src": sources, "dst": destinations}), folder / "edges.parquet")
    (folder / "dataset.yaml").write_text(
        "nodes: [{file: nodes.parquet, features: features.npy}]\n"
        "edges: [{file: edges.parquet, undirected: true}]\n"
    )
    return folder


@pytest.fixture
def catalog(tmp_path):
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        yield cluster


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def test_the_store_keeps_to_the_budget(tmp_path, catalog, dataset, large):
    cleave, store = Client(tmp_path, catalog.address), catalog.daemons["store"]
    # The idle process has run its code once.
    cleave.run("import", dataset, "--name", "small")
    idle = peak_bytes(store)
    stored = cleave.json("import", large, "--name", "large", "--memory", BUDGET)
    assert peak_bytes(store) - idle <= 1.25 * BUDGET
    edges = stored["edge_types"][0]
    assert edges["count"] - edges["reverses_added"] == EDGES


def test_too_small_a_budget_is_refused_with_an_estimate_that_suffices(tmp_path, catalog, large):
    cleave = Client(tmp_path, catalog.address)
    error = cleave.json("import", large, "--name", "large", "--memory", "1MiB", status=2)["error"]
    assert f"of memory for {VERTICES} vertices, but its budget is 1MiB" in error
    assert cleave.json("datasets") == []
    estimate = error.partition("at least ")[2].split()[0]
    cleave.run("import", large, "--name", "large", "--memory", estimate)


def test_a_job_imports_within_its_own_budget(tmp_path, catalog, dataset):
    cleave = Client(tmp_path, catalog.address)
    job_file = cleave.job_file(dataset, resources={"memory": "1MiB"})
    assert "the import needs at least" in cleave.run("submit", job_file, status=2).stderr


def test_a_budget_must_be_a_size(serverless, dataset):
    refused = serverless.run("import", dataset, "--name", "x", "--memory", "plenty", status=2)
    assert "--memory is 'plenty'" in refused.stderr
