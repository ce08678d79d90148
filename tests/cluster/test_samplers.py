"""The weighted and LABOR samplers keep the promise of one result."""

import dataclasses

import numpy as np
import pytest

import graphs
from client import Client, assert_same_losses


@pytest.fixture(scope="module")
def weighted(graph):
    weights = np.random.default_rng(3).choice([0, 0.25, 1, 40], graph.edges.shape[1])
    return dataclasses.replace(graph, weights=weights)


@pytest.mark.parametrize("sampler", ["weighted", "labor"])
def test_any_workers_and_order_of_rows_give_one_result(
    cleave, separate_cluster, tmp_path, weighted, sampler
):
    folder = weighted.write(tmp_path / "graph")
    shuffled = weighted.write(tmp_path / "shuffled", shuffle=True)
    job = {"sampler": {"type": sampler}, "train": {"epochs": 4}}
    expected = cleave.train(folder, **job)
    separate = Client(tmp_path, separate_cluster.address)
    for client, dataset, workers in ((cleave, shuffled, 4), (separate, folder, 2)):
        results = client.train(dataset, parallel={"workers": workers}, **job)
        assert_same_losses(results.losses, expected.losses)
        assert results.counters["sampled_edges"] == expected.counters["sampled_edges"]
    assert expected.losses[0] != cleave.train(folder).losses[0]


def test_an_edge_of_weight_zero_is_never_drawn(cleave, tmp_path, weighted):
    job = {
        "model": {"layers": 1},
        "sampler": {"type": "weighted", "fanouts": [1000]},
        "train": {"epochs": 1},
    }
    results = cleave.train(weighted.write(tmp_path / "graph"), **job)
    drawable = (weighted.splits[weighted.edges[1]] == "train") & (weighted.weights > 0)
    assert results.counters["sampled_edges"] == drawable.sum()


def test_labor_loads_fewer_rows_for_as_many_edges(cleave, tmp_path):
    edges = np.random.default_rng(1).integers(2000, size=(2, 200_000))
    folder = graphs.labelled(edges, train=200, val=0, test=1800).write(tmp_path / "graph")
    uniform, labor = (
        cleave.train(folder, model={"layers": 1}, sampler={"type": name, "fanouts": [10]}).counters
        for name in ("neighbor", "labor")
    )
    assert labor["sampled_edges"] == uniform["sampled_edges"] == 2 * 200 * 10
    assert labor["feature_rows_loaded"] < 0.7 * uniform["feature_rows_loaded"]


def test_weights_that_cannot_be_sampled_by_are_refused(cleave, tmp_path, dataset, weighted):
    negative = dataclasses.replace(weighted, weights=weighted.weights - 1).write(tmp_path / "graph")
    for folder, cause in ((dataset, "no column 'weight'"), (negative, "a negative weight")):
        job = cleave.job_file(folder, sampler={"type": "weighted"})
        assert cause in cleave.run("train", job, "--out", tmp_path / "out", status=2).stderr
