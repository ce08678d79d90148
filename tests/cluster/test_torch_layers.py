"""Users' own PyTorch layers: one result, recovery, and weights that load in PyG and DGL."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch_geometric import nn

from client import Client, assert_same_losses
from clusters import ServedCluster
from faults import held_after_a_checkpoint, wait_for_fault
from noise import warnings_with, write_dataset
from processes import dgl_python, run_python
from user_code import own_layers

FOLDER = Path(own_layers.__file__).parent
ALLOWED = "torch_geometric.nn,dgl.nn,own_layers"
WORKERS = ("worker-0", "worker-1", "worker-2")
EDGE_WIDTH = 3
# Each has the model section, and a function of two widths that builds the same layer.
LAYERS = {
    "gatv2": (
        {"module": "torch_geometric.nn:GATv2Conv", "edge_features": False}
        | {"args": {"heads": 2, "concat": False, "dropout": 0.3}},
        lambda *widths: nn.GATv2Conv(*widths, heads=2, concat=False),
    ),
    "transformer": (
        {"module": "torch_geometric.nn:TransformerConv"},
        lambda *widths: nn.TransformerConv(*widths, edge_dim=EDGE_WIDTH),
    ),
    "gine": (
        {"module": "torch_geometric.nn:GINEConv", "args": {"aggr": "mean"}},
        lambda first, second: nn.GINEConv(
            nn.MLP([first, second, second], norm=None), edge_dim=EDGE_WIDTH, aggr="mean"
        ),
    ),
    "own": (
        {"module": "own_layers:Gated", "args": {"dropout": 0.2}, "edge_features": False},
        own_layers.Gated,
    ),
}
DGL_LOGITS = """
import sys, dgl, numpy, torch
saved = {name: torch.from_numpy(values) for name, values in numpy.load(sys.argv[1]).items()}
x, graph = saved.pop("x"), dgl.graph(tuple(saved.pop("edges")), num_nodes=600)
model = torch.nn.Module()
model.convs = torch.nn.ModuleList(dgl.nn.SAGEConv(*own, "pool") for own in [(19, 24), (24, 5)])
model.load_state_dict(saved)
numpy.save(sys.argv[2], model.convs[1](graph, model.convs[0](graph, x).relu()).detach())
"""


def start_workers(cluster, python):
    flags = ("--with-sampler", "--allow-module", ALLOWED, "--module-path", FOLDER)
    for name in WORKERS:
        start = cluster.restart if name in cluster.daemons else cluster.start
        start(name, *flags, "--python", python)


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("modules")) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        start_workers(cluster, sys.executable)
        yield cluster


@pytest.fixture
def client(three, tmp_path):
    client = Client(tmp_path, three.address)
    yield client
    three.heal()
    client.cancel_unfinished()


@pytest.fixture(scope="module")
def edge_attr(graph):
    return np.random.default_rng(3).normal(size=(graph.edges.shape[1], EDGE_WIDTH)).astype("f")


@pytest.fixture(scope="module")
def attributed(graph, edge_attr, tmp_path_factory):
    ids = np.array(graph.ids)
    nodes = {"id": ids, "label": graph.labels, "split": graph.splits, "features": graph.features}
    edges = {"src": ids[graph.edges[0]], "dst": ids[graph.edges[1]], "features": edge_attr}
    folder = tmp_path_factory.mktemp("attributed") / "graph"
    return write_dataset(folder, [{"file": nodes}], [{"file": edges}])


def torch_model(**keys):
    return {"type": "torch"} | keys


def train_through_a_kill(three, client, dataset, model):
    """Returns the results of three workers, after checking their losses against one's."""
    train = {"epochs": 12, "lr": 0.001, "checkpoint_every": 4}
    job = {"model": torch_model(**model), "train": train, "eval": {"every": 4}}
    alone = client.train(dataset, **job)
    killed = client.submit(dataset, parallel={"workers": 3, "min_workers": 3}, **job)
    client.wait_for(killed, lambda s: s["step"] > 0, "the first step")
    with held_after_a_checkpoint(three, client, killed):
        three.daemons["worker-1"].kill()
    wait_for_fault(client, killed, "worker-1")
    three.heal()
    results = client.finish(killed)
    assert client.status(killed)["resumed_step"] > 0
    assert_same_losses(results.losses, alone.losses)
    np.testing.assert_allclose(results.losses, alone.losses, rtol=1e-2)
    assert results.counters["feature_rows_loaded"] == alone.counters["feature_rows_loaded"]
    assert not warnings_with(results, "module")
    return results


def plain_logits(results, graph, make_layer, edge_attr=None, **ends):
    model = torch.nn.ModuleDict(ends)
    widths = [24 if "input" in ends else 19, 24, 24 if "output" in ends else 5]
    model["convs"] = torch.nn.ModuleList(map(make_layer, widths, widths[1:]))
    model.load_state_dict(load_file(results.model_file))
    model.eval()
    x, edges = torch.from_numpy(graph.features), torch.from_numpy(graph.edges)
    x = model["input"](x).relu() if "input" in ends else x
    for index, layer in enumerate(model["convs"]):
        takes = results.job["model"].get("edge_features")
        more = {"edge_attr": torch.from_numpy(edge_attr)} if takes else {}
        x = layer(x if isinstance(layer, own_layers.ForOneX) else (x, x), edges, **more)
        x = x.relu() if index == 0 or "output" in ends else x
    return (model["output"](x) if "output" in ends else x).detach()


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_one_result_and_loads_in_pyg(three, client, graph, attributed, edge_attr, name):
    model, make_layer = LAYERS[name]
    results = train_through_a_kill(three, client, attributed, model)
    expected = plain_logits(results, graph, make_layer, edge_attr)
    np.testing.assert_allclose(results.column("logits", graph.ids), expected, atol=1e-4)
    if name != "transformer":
        return
    inferred = client.infer(results.folder, infer__strategy="halo")
    np.testing.assert_allclose(inferred.column("logits", graph.ids), expected, atol=1e-4)
    answer = client.json("predict", "--model", results.folder, graph.ids[7])
    np.testing.assert_allclose(answer["predictions"][0]["logits"], expected[7], atol=1e-4)


def test_sageconv_trains_as_the_built_in_layer_does(client, dataset):
    """From the same weights, every gradient that autograd gives is then the hand-written one."""
    start = client.train(dataset, train={"max_steps": 0})
    job = {"train": {"init_from": str(start.folder), "epochs": 4}}
    built_in = client.train(dataset, **job)
    model = torch_model(module="torch_geometric.nn:SAGEConv")
    module = client.train(dataset, model=model, parallel={"workers": 2, "mode": "data"}, **job)
    assert_same_losses(module.losses, built_in.losses)


def test_modules_before_and_after_the_layers(client, graph, dataset):
    end = {"module": "own_layers:mlp", "args": {"width": 7}}
    model = torch_model(module="own_layers:ForOneX", before=end, after=end)
    # A batch of two leaves a worker without rows for batch norm.
    train = {"batch_size": 2, "max_steps": 20, "lr": 0.001}
    one, two = (
        client.train(dataset, model=model, train=train, parallel={"workers": n}) for n in (1, 2)
    )
    assert_same_losses(two.losses, one.losses)
    ends = {"input": own_layers.mlp(19, 24, 7), "output": own_layers.mlp(24, 5, 7)}
    expected = plain_logits(two, graph, own_layers.ForOneX, **ends)
    np.testing.assert_allclose(two.column("logits", graph.ids), expected, atol=1e-4)


def test_a_layer_gets_edge_types_and_trains_links(client, graph, tmp_path):
    ids, types = np.array(graph.ids), np.arange(graph.edges.shape[1]) % 2
    edges = {"src": ids[graph.edges[0]], "dst": ids[graph.edges[1]], "type": types}
    nodes = {"id": ids, "features": graph.features}
    dataset = write_dataset(tmp_path / "typed", [{"file": nodes}], [{"file": edges}])
    model = torch_model(module="torch_geometric.nn:RGCNConv", args={"num_relations": 2})
    job = {"task": "link_prediction", "train": {"max_steps": 0}}
    start = client.train(dataset, model={"type": "rgcn"}, **job)
    job["train"] = {"init_from": str(start.folder), "max_steps": 20}
    built_in = client.train(dataset, model={"type": "rgcn"}, sampler={"fanouts": -1}, **job)
    module = client.train(dataset, model=model, sampler={"fanouts": -1}, **job)
    assert_same_losses(module.losses, built_in.losses)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({}, ["own_layers.py", "in forward", "ValueError: too many edges for me"]),
        ({"crash": True}, ["exited with status 7"]),
    ],
)
def test_a_failure_in_a_layer_ends_the_job_once(client, dataset, args, words):
    model = torch_model(module="own_layers:Failing", args=args)
    job = client.submit(dataset, model=model, parallel={"workers": 2})
    status = client.wait_for(job, lambda s: s["state"] == "failed", "the failure")
    assert (status["attempt"], status["recoveries"]) == (1, 0)
    assert all(status["error"].count(word) == 1 for word in words), status["error"]
    assert "cleave_host" not in status["error"]
    assert len(client.train(dataset, parallel={"workers": 3}).losses) == 10


def test_a_module_that_cannot_keep_one_result_is_told_so(client, dataset):
    model = torch_model(module="own_layers:Noisy")
    assert warnings_with(client.train(dataset, model=model), "Noisy", "draws random numbers")
    job = client.submit(dataset, model=model, parallel={"workers": 2})
    status = client.wait_for(job, lambda s: s["state"] == "failed", "the failure")
    assert "cannot keep one result" in status["error"]


def test_a_dgl_layer_has_one_result_and_loads_in_dgl(three, client, graph, dataset, tmp_path):
    start_workers(three, dgl_python())
    try:
        model = {"module": "dgl.nn:SAGEConv", "args": {"aggregator_type": "pool", "feat_drop": 0.2}}
        results = train_through_a_kill(three, client, dataset, model)
    finally:
        start_workers(three, sys.executable)
    saved, logits = tmp_path / "saved.npz", tmp_path / "logits.npy"
    np.savez(saved, x=graph.features, edges=graph.edges, **load_file(results.model_file))
    run_python(DGL_LOGITS, client.home, saved, logits, python=dgl_python())
    np.testing.assert_allclose(results.column("logits", graph.ids), np.load(logits), atol=1e-4)
