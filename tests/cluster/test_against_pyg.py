"""Cleave's layers, gradients and optimiser are PyG's."""

import numpy as np
import pytest

import pyg
from client import MODELS, assert_same_losses


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("model", MODELS)
def test_pyg_loads_the_model_and_reproduces_the_logits(cleave, graph, dataset, model, workers):
    results = cleave.train(
        dataset,
        model=MODELS[model] | {"layers": 3},
        sampler={"fanouts": [4, 3, 2]},
        parallel={"workers": workers},
    )
    pyg.assert_reproduces_logits(graph, results)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_of_one_layer_is_pygs(cleave, graph, dataset, model):
    results = cleave.train(
        dataset,
        model=MODELS[model] | {"layers": 1},
        sampler={"fanouts": [3]},
        parallel={"workers": 2},
    )
    pyg.assert_reproduces_logits(graph, results)


@pytest.mark.parametrize("model", MODELS)
def test_full_batch_training_has_pygs_losses(cleave, graph, dataset, model):
    steps, adam = 8, {"lr": 0.01, "weight_decay": 0.05}
    job = {
        "model": MODELS[model] | {"dropout": 0},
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


def test_gcn_reaches_pygs_accuracy_on_cora(cleave, cora):
    results = cleave.train(
        cora,
        model={"type": "gcn", "hidden": 64},
        sampler={"fanouts": [-1, -1]},
        train={"epochs": 200, "batch_size": 1024, "lr": 0.01, "weight_decay": 5e-4},
    )
    # PyG's mean over seeds, with room for the luck of one. `scripts/bench accuracy` takes five.
    assert results.accuracy("test") == pytest.approx(0.816, abs=0.02)
