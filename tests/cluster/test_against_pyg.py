"""Cleave's layers, gradients and optimiser are PyG's."""

import numpy as np
import pytest

import pyg
from client import EVERY_MODEL, MODELS, RESIDUAL_MAX, assert_identical, assert_same_losses


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("model", EVERY_MODEL)
def test_pyg_loads_the_model_and_reproduces_the_logits(cleave, graph, dataset, model, workers):
    results = cleave.train(
        dataset,
        model=EVERY_MODEL[model] | {"layers": 3},
        sampler={"fanouts": [4, 3, 2]},
        parallel={"workers": workers},
    )
    # GIN's sums over a hub have logits in the thousands.
    pyg.assert_reproduces_logits(graph, results, rtol=1e-4 if model == "gin" else 0)


@pytest.mark.parametrize("model", [*MODELS, "gin"])
def test_a_model_of_one_layer_is_pygs(cleave, graph, dataset, model):
    results = cleave.train(
        dataset,
        model=EVERY_MODEL[model] | {"layers": 1},
        sampler={"fanouts": [3]},
        parallel={"workers": 2},
    )
    pyg.assert_reproduces_logits(graph, results)


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_full_batch_training_has_pygs_losses(cleave, graph, dataset, model):
    steps, adam = 8, {"lr": 0.01, "weight_decay": 0.05}
    job = {
        "model": EVERY_MODEL[model] | {"dropout": 0},
        "sampler": {"fanouts": [-1, -1]},
        "eval": {"every": 0},
    }
    start = cleave.train(dataset, train={"max_steps": 0}, **job)
    assert start.losses == []
    expected = pyg.training_losses(graph, start, steps=steps, **adam)
    undecayed = pyg.training_losses(graph, start, steps=steps, lr=adam["lr"])
    assert not np.allclose(undecayed, expected, rtol=2e-3), "too little decay to notice"

    schedule = {"epochs": steps, "batch_size": len(graph.ids), **adam}
    for workers in (1, 3):
        results = cleave.train(dataset, train=schedule, parallel={"workers": workers}, **job)
        assert_same_losses(results.losses, expected)
        np.testing.assert_allclose(results.losses, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "layer"),
    [
        ("sage", {"message": "source", "aggregation": "mean", "update": "concat"}),
        ("gcn", {"message": "degree", "update": "linear"}),
        ("gat", {"aggregation": "attention", "update": "linear"}),
        ("gin", {"aggregation": "sum", "update": "mlp"}),
    ],
)
def test_a_built_in_layer_can_be_written_as_a_custom_one(cleave, dataset, model, layer):
    custom = EVERY_MODEL[model] | {"type": "custom", "layer": layer}
    assert_identical(
        cleave.train(dataset, model=custom), cleave.train(dataset, model=EVERY_MODEL[model])
    )


def test_a_deep_custom_layer_with_projected_messages_trains_as_pygs(cleave, graph, dataset):
    layer = RESIDUAL_MAX | {"message": "projected"}
    job = {
        "model": {"type": "custom", "layer": layer, "layers": 3, "dropout": 0},
        "sampler": {"fanouts": [-1, -1, -1]},
    }
    start = cleave.train(dataset, train={"max_steps": 0}, **job)
    schedule = {"epochs": 8, "batch_size": len(graph.ids)}
    results = cleave.train(dataset, train=schedule, parallel={"workers": 3}, **job)
    assert_same_losses(results.losses, pyg.training_losses(graph, start, steps=8, lr=0.01))
    pyg.assert_reproduces_logits(graph, results)


def test_gcn_reaches_pygs_accuracy_on_cora(cleave, cora):
    results = cleave.train(
        cora,
        model={"type": "gcn", "hidden": 64},
        sampler={"fanouts": [-1, -1]},
        train={"epochs": 200, "batch_size": 1024, "lr": 0.01, "weight_decay": 5e-4},
    )
    # PyG's mean over seeds, with room for the luck of one. `scripts/bench accuracy` takes five.
    assert results.accuracy("test") == pytest.approx(0.816, abs=0.02)
