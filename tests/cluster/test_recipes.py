"""Norms, residuals, end layers, edge features, optimisers and schedules, against plain PyTorch."""

import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch_geometric.nn.models import GAT, GraphSAGE

import graphs
from client import assert_identical, assert_same_losses
from noise import write_dataset
from plain_network import PlainNetwork, full_batch_losses

STEPS = 6
ENDS = {"input_layer": True, "output_layer": True}
RECIPES = {
    "batch-norm": {"layer": {"normalization": "batch"}},
    "learned-residual": {
        "layer": {"normalization": "batch", "learned_residual": True},
        "output_layer": True,
    },
    "ends-gelu": {"type": "gcn", "layer": {"activation": "gelu", "residual": True}} | ENDS,
    "pre-norm": {"type": "gat", "heads": 2, "layer": {"pre_norm": True, "activation": "gelu"}},
    "pre-batch-norm": {"layer": {"pre_norm": True, "normalization": "batch"}},
    "gatv2": {"type": "gatv2", "heads": 3},
    "rgcn": {"type": "rgcn", "layer": {"normalization": "layer", "residual": True}},
    "rgat": {"type": "rgat", "heads": 2, "layer": {"normalization": "batch", "residual": True}},
}
LAYERS = {
    "sage": {},
    "gcn": {"type": "gcn"},
    "gin": {"type": "gin", "layer": {"normalization": "layer"}},
    "max": {"type": "custom", "layer": {"aggregation": "max"}},
    "gat": {"type": "gat", "heads": 2},
    "gatv2": {"type": "gatv2", "heads": 2},
    "rgcn": {"type": "rgcn"},
    "rgat": {"type": "rgat", "heads": 2},
}


class AllTraining:
    """Two edge types. Every vertex trains, so that a full batch is the whole graph."""

    def __init__(self, folder, *, edge_width):
        self.graph = graph = graphs.tangled(train=200, val=0, test=0)
        random, ids = np.random.default_rng(5), np.array(graph.ids)
        self.types = random.integers(2, size=graph.edges.shape[1])
        edges = {"src": ids[graph.edges[0]], "dst": ids[graph.edges[1]]}
        edges["type"] = np.array(["a", "b"])[self.types]
        self.edge_attr = None
        if edge_width:
            self.edge_attr = random.normal(size=(len(self.types), edge_width)).astype(np.float32)
            edges["features"] = self.edge_attr
        nodes = {"id": ids, "label": graph.labels, "split": graph.splits}
        nodes["features"] = graph.features
        self.folder = write_dataset(folder / "graph", [{"file": nodes}], [{"file": edges}])
        self.labels = torch.from_numpy(np.unique(graph.labels, return_inverse=True)[1])

    def network(self, results):
        graph = self.graph
        return PlainNetwork(results, graph.features, graph.edges, self.edge_attr, self.types)

    def train(self, cleave, model, workers=1, **train):
        return cleave.train(
            self.folder,
            model={"layers": 3, "hidden": 12, "dropout": 0} | model,
            sampler={"fanouts": -1},
            train={"epochs": STEPS, "batch_size": 200} | train,
            parallel={"workers": workers},
        )

    def assert_trains_as_pytorch(self, cleave, model):
        network = self.network(self.train(cleave, model, max_steps=0))
        adam = torch.optim.Adam(network.trained, lr=0.01)
        expected = full_batch_losses(network, self.labels, adam, STEPS)
        results = self.train(cleave, model, workers=3)
        assert_same_losses(results.losses, expected)
        np.testing.assert_allclose(results.losses, expected, rtol=1e-3)
        for name, values in load_file(results.model_file).items():
            if "running" in name:
                np.testing.assert_allclose(values, network.weights[name], atol=2e-3)

        logits = self.network(results)().detach()
        inferred = [
            cleave.infer(results.folder, infer__strategy=strategy, parallel__workers=2)
            for strategy in ("halo", "layerwise")
        ]
        for own in (results, *inferred):
            np.testing.assert_allclose(own.column("logits", self.graph.ids), logits, atol=1e-4)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return AllTraining(tmp_path_factory.mktemp("plain"), edge_width=0)


@pytest.fixture(scope="module")
def attributed(tmp_path_factory):
    return AllTraining(tmp_path_factory.mktemp("attributed"), edge_width=3)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_trains_as_pytorchs(cleave, plain, recipe):
    plain.assert_trains_as_pytorch(cleave, RECIPES[recipe])


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_with_edge_features_trains_as_pytorchs(cleave, attributed, layer):
    attributed.assert_trains_as_pytorch(cleave, LAYERS[layer])


def test_without_its_edge_features_a_graph_trains_as_one_that_has_none(cleave, plain, attributed):
    ignored = attributed.train(cleave, {"edge_features": False})
    assert ignored.losses == plain.train(cleave, {}).losses
    assert ignored.losses != attributed.train(cleave, {}).losses


@pytest.mark.parametrize(
    ("model", "architecture", "options"),
    [
        ({"type": "gatv2", "heads": 3}, GAT, {"v2": True, "heads": 3}),
        ({"layer": {"normalization": "batch"}}, GraphSAGE, {"norm": "batch_norm"}),
    ],
)
def test_pyg_loads_the_weights(cleave, plain, model, architecture, options):
    results = plain.train(cleave, model)
    theirs = architecture(19, 12, 3, 5, **options).eval()
    theirs.load_state_dict(load_file(results.model_file))
    logits = theirs(torch.from_numpy(plain.graph.features), torch.from_numpy(plain.graph.edges))
    np.testing.assert_allclose(
        results.column("logits", plain.graph.ids), logits.detach(), atol=1e-4
    )


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("cosine", lambda done: (1 + math.cos(math.pi * done)) / 2),
        ("linear", lambda done: 1 - done),
    ],
)
def test_adamw_with_a_schedule_and_clipping_is_pytorchs(cleave, plain, schedule, factor):
    def expected(clip_norm):
        network = plain.network(start)
        adamw = torch.optim.AdamW(network.trained, lr=0.05, weight_decay=0.5)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            adamw, lambda step: (step + 1) / 3 if step < 3 else factor((step - 3) / 9)
        )
        return full_batch_losses(network, plain.labels, adamw, 12, scheduler, clip_norm)

    start = plain.train(cleave, {}, max_steps=0)
    train = {"optimizer": "adamw", "lr": 0.05, "weight_decay": 0.5, "epochs": 12}
    train |= {"schedule": schedule, "warmup_steps": 3, "clip_norm": 0.2}
    assert not np.allclose(expected(None), expected(0.2), rtol=1e-2), "too little clipping"
    np.testing.assert_allclose(plain.train(cleave, {}, 2, **train).losses, expected(0.2), rtol=1e-3)


@pytest.mark.parametrize("recipe", ["learned-residual", "pre-batch-norm", "ends-gelu", "gatv2"])
def test_a_recipe_has_one_result_with_sampling_and_dropout(cleave, dataset, recipe):
    """A batch of three leaves a worker without destinations."""
    job = {
        "model": RECIPES[recipe] | {"embed_ids": True, "embedding": 4},
        "train": {"batch_size": 3, "max_steps": 20, "lr": 0.001, "clip_norm": 0.5},
    }
    one, four = (cleave.train(dataset, parallel={"workers": n}, **job) for n in (1, 4))
    assert_same_losses(four.losses, one.losses)


def test_one_fanout_stands_for_all_layers(cleave, dataset):
    listed, *single = (
        cleave.train(dataset, sampler={"fanouts": fanouts}) for fanouts in ([3, 3], 3, [3])
    )
    for results in single:
        assert_identical(results, listed)


def test_batch_norm_is_refused_with_replicas(cleave, dataset):
    job = cleave.job_file(
        dataset, model=RECIPES["batch-norm"], parallel={"workers": 2, "mode": "data"}
    )
    assert "batch norm needs parallel.mode split" in cleave.run("submit", job, status=2).stderr


def test_vertex_types_of_different_widths_get_columns_of_their_own(cleave):
    random, ids = np.random.default_rng(0), np.arange(30)
    features = {"a": random.normal(size=(30, 2)), "b": random.normal(size=(30, 3))}
    nodes = [
        {"type": "a", "file": {"id": ids, "features": features["a"], "label": ids % 3}},
        {"type": "b", "file": {"id": ids, "features": features["b"]}},
        {"type": "c", "file": {"id": ids}},
    ]
    ends = {name: np.stack([random.integers(30, size=60), ids.repeat(2)]) for name in "bc"}
    edges = [
        {"type": name, "from": name, "to": "a", "file": {"src": own[0], "dst": own[1]}}
        for name, own in ends.items()
    ]
    dataset = write_dataset(cleave.folder / "typed", nodes, edges)
    # The workers then hold rows of another form.
    cleave.train(dataset, model={"type": "rgcn", "embedding": 4}, parallel={"workers": 2})
    results = cleave.train(dataset, model={"embedding": 4}, parallel={"workers": 2})

    x = np.zeros((90, 9))
    x[:30, 4:6], x[30:60, 6:] = features["a"], features["b"]
    x[60:, :4] = load_file(results.model_file)["embeddings.c.weight"]
    joined = np.hstack([ends["b"] + [[30], [0]], ends["c"] + [[60], [0]]])
    expected = PlainNetwork(results, x, joined)().detach()[:30]
    np.testing.assert_allclose(results.column("logits", ids.tolist()), expected, atol=1e-4)
