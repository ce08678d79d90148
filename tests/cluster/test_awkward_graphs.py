"""Graphs and batches of the kinds that break distributed GNN training."""

import dataclasses

import numpy as np
import pytest

import graphs
import pyg
from client import MODELS, assert_same_losses

FOUR = {"workers": 4}
each_model = pytest.mark.parametrize("model", MODELS)


@pytest.mark.parametrize("mode", ["split", "data"])
def test_each_of_4097_targets_trains_once_an_epoch(cleave, mode):
    graph = graphs.tangled(train=4097, val=50, test=50)
    # Nothing is learned or drawn, so each target has one loss whichever batch it falls in.
    results = cleave.train(
        graph.write(cleave.folder / "graph"),
        model={"dropout": 0},
        sampler={"fanouts": [-1, -1]},
        train={"epochs": 2, "batch_size": 1024, "lr": 0},
        parallel=FOUR | {"mode": mode},
    )
    (expected,) = pyg.training_losses(graph, results, steps=1)
    first, second = np.reshape(results.losses, (2, 5))
    for epoch in (first, second):
        assert np.average(epoch, weights=[1024] * 4 + [1]) == pytest.approx(expected, rel=5e-6)
    assert not np.allclose(first, second), "each epoch should have its own batches"


@pytest.mark.parametrize("mode", ["split", "data"])
def test_three_validation_vertices_on_four_workers(cleave, mode):
    graph = graphs.tangled(val=3)
    results = cleave.train(graph.write(cleave.folder / "graph"), parallel=FOUR | {"mode": mode})
    correct = results.column("prediction", graph.ids) == graph.labels
    assert results.accuracy("val") == pytest.approx(correct[graph.splits == "val"].mean())
    pyg.assert_reproduces_logits(graph, results)


@each_model
def test_a_batch_that_one_worker_owns_entirely(cleave, dataset, model):
    job = {"model": MODELS[model], "train": {"batch_size": 1, "max_steps": 12, "lr": 0.001}}
    expected = cleave.train(dataset, **job).losses
    for mode in ("split", "data"):
        results = cleave.train(dataset, parallel=FOUR | {"mode": mode}, **job)
        assert_same_losses(results.losses, expected)


@each_model
@pytest.mark.parametrize("edges", [[], [[0, 1], [1, 2]]], ids=["no-edges", "mostly-isolated"])
def test_vertices_without_neighbours(cleave, edges, model):
    graph = graphs.labelled(edges, train=40, val=10, test=10)
    results = cleave.train(graph.write(cleave.folder / "graph"), model=MODELS[model], parallel=FOUR)
    assert len(results.losses) == 2
    assert np.isfinite(results.losses).all()
    assert (results.counters["sampled_edges"] > 0) == bool(edges)
    pyg.assert_reproduces_logits(graph, results)


def test_more_workers_than_vertices(cleave):
    graph = graphs.labelled([[0, 1], [1, 2]], train=2, val=1, test=0, classes=2)
    results = cleave.train(graph.write(cleave.folder / "graph"), parallel=FOUR)
    pyg.assert_reproduces_logits(graph, results)


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    leaves = np.arange(1, 100_001)
    inward = np.stack([leaves, np.zeros_like(leaves)])
    graph = graphs.labelled(np.hstack([inward, inward[::-1]]), train=64, val=37, test=99_900)
    return graph, graph.write(tmp_path_factory.mktemp("star"))


@pytest.mark.parametrize(
    ("model", "fanout", "partitioner"),
    [("sage", 10, "metis"), ("gcn", -1, "hash"), ("gat", -1, "hash")],
)
def test_a_star_with_100000_leaves(cleave, star, model, fanout, partitioner):
    graph, folder = star
    results = cleave.train(
        folder,
        model=MODELS[model] | {"hidden": 8},
        sampler={"fanouts": [fanout, fanout]},
        parallel=FOUR | {"partitioner": partitioner},
    )
    assert np.isfinite(results.losses).all()
    # Each of the two steps draws twice for the hub. Its 63 training leaves have one edge each,
    # and the second hop adds one for every leaf that the first has reached.
    if fanout == -1:
        assert results.counters["sampled_edges"] == 2 * (63 + 3 * 100_000)
    else:
        assert results.counters["sampled_edges"] <= 2 * (2 * 63 + 3 * fanout)
    # The hub sums 100,000 terms in float32.
    pyg.assert_reproduces_logits(graph, results, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "ids",
    [
        ["7", "007", "07", "70", "8", "9007199254740993"],
        ["7", "a,b", 'say "hi"', "NA", "Zoë 北京", "null"],
        [2**53 + 1, 2**53, 2**63 - 1, -(2**63), 7, 0],
    ],
    ids=["digits", "text", "integers"],
)
def test_ids_come_back_as_given(cleave, ids, suffix):
    ring = graphs.labelled([range(6), [1, 2, 3, 4, 5, 0]], train=4, val=1, test=1, classes=2)
    graph = dataclasses.replace(ring, ids=ids)
    folder = graph.write(cleave.folder / "graph", suffix=suffix)
    pyg.assert_reproduces_logits(graph, cleave.train(folder, parallel={"workers": 2}))


@each_model
def test_a_directed_chain_passes_messages_one_way(cleave, model):
    chain = graphs.labelled([range(11), range(1, 12)], train=8, val=2, test=2)

    def logits(name):
        results = cleave.train(
            chain.write(cleave.folder / name),
            model=MODELS[model],
            train={"lr": 0},
            parallel={"workers": 2, "partitioner": "hash"},
        )
        return results.column("logits", chain.ids)

    before = logits("before")
    chain.features[5] += 3
    change = np.abs(logits("after") - before).max(axis=1)
    assert np.flatnonzero(change > 1e-5).tolist() == [5, 6, 7]
