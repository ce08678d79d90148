"""What a worker's Python process makes of many layers, without a cluster."""

import json
from pathlib import Path

import pytest
import torch

from cleave_host import hosted_module
from cleave_host.block import Block
from cleave_host.calling import on_adjacency
from cleave_host.channel import RefusalError
from cleave_host.hosted_module import HostedModule

ALL_HEADS = {"heads": 2, "concat": False, "dropout": 0.4}
# PyG's layers that take two widths or a network, and a bipartite input.
PYG_LAYERS = {
    "SAGEConv": {"aggr": "max", "project": True},
    "GraphConv": {"aggr": "std"},
    "GATConv": ALL_HEADS,
    "GATv2Conv": ALL_HEADS | {"residual": True},
    "TransformerConv": ALL_HEADS | {"beta": True},
    "GINConv": {"train_eps": True},
    "GINEConv": {},
    "EdgeConv": {},
    "ResGatedGraphConv": {},
    "GENConv": {"learn_t": True},
    "GeneralConv": {"attention": True},
    "FeaStConv": {"heads": 2},
    "FiLMConv": {"num_relations": 2},
    "LEConv": {},
    "MFConv": {},
    "RGCNConv": {"num_relations": 2},
    "FastRGCNConv": {"num_relations": 2},
    "RGATConv": {"num_relations": 2, "dropout": 0.2},
    "CGConv": {},
    "NNConv": {},
    "GMMConv": {"kernel_size": 2},
    "PNAConv": {"aggregators": ["mean", "max"], "scalers": ["identity"], "deg": [0, 2, 5]},
}
LAYERS = {f"torch_geometric.nn:{name}": args for name, args in PYG_LAYERS.items()}
LAYERS |= {f"own_layers:{name}": {} for name in ("WithLoops", "InPlace", "OwnWays")}
NEED_EDGE_FEATURES = ("GINEConv", "NNConv", "GMMConv", "OwnWays")
SAME_WIDTH = "torch_geometric.nn:CGConv"


@pytest.fixture(autouse=True)
def own_layers(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent / "user_code")


def host(name, args=None, *, edge_width=0, out_width=4, allowed=("*",), seed=1):
    spec = {"name": name, "args": json.dumps(args or {}), "in_width": 6, "out_width": out_width}
    job = {"device": "cpu", "edge_width": edge_width, "edge_types": 2, "trains": True}
    return HostedModule(spec | {"rows_only": False, "seed": seed}, job | {"allowed": list(allowed)})


def random_block(edge_width):
    """50 destinations, some without edges, and 80 sources."""
    random = torch.Generator().manual_seed(2)
    degrees = torch.randint(6, (50,), generator=random)
    offsets = torch.cat([degrees.new_zeros(1), degrees.cumsum(0)])
    edges = int(offsets[-1])
    return Block(
        torch.randn(80, 6, generator=random),
        offsets,
        torch.randint(80, (edges,), generator=random),
        torch.randn(edges, edge_width, generator=random) if edge_width else None,
        torch.randint(2, (edges,), generator=random),
        torch.randperm(1000, generator=random)[:80],
    )


@pytest.mark.parametrize(
    ("name", "edge_width"),
    [(name, 3) for name in LAYERS]
    + [(name, 0) for name in LAYERS if not name.endswith(NEED_EDGE_FEATURES)],
)
def test_a_layer_gives_a_vertex_the_same_row_in_any_block(name, edge_width, monkeypatch):
    hosted = host(
        name, LAYERS[name], edge_width=edge_width, out_width=6 if name == SAME_WIDTH else 4
    )
    assert hosted.problems == []
    block = random_block(edge_width)
    parts = [block.subset(0, 1), block.subset(1, 30), block.subset(30, 50)]
    for own in [] if hosted.needs_source_ids else [block, *parts]:
        own.ids = own.ids[: own.destinations]
    block.x.requires_grad_()
    whole = hosted.train(block, 5, None)
    torch.testing.assert_close(torch.cat([hosted.train(part, 5, None) for part in parts]), whole)
    drops = "dropout" in LAYERS[name] or name.endswith(("WithLoops", "InPlace"))
    assert torch.equal(hosted.train(block, 6, None), whole) != drops

    block.ids = None
    at_once = hosted.evaluate(block)
    monkeypatch.setattr(hosted_module, "MOST_EDGE_VALUES", 100)
    torch.testing.assert_close(hosted.evaluate(block), at_once)


def test_dropout_keeps_its_share_of_values():
    class Drops(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.dropout(x, 0.3)

    mode = hosted_module.OneResult(Drops())
    block = Block(torch.ones(500, 40), torch.zeros(501), torch.zeros(0), ids=torch.arange(500))
    block.offsets = block.offsets.long()
    with mode.during(block, 9, None):
        out = Drops()(block.x)
    assert out.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert out.mean() == pytest.approx(1, abs=0.02)
    assert out.mean(0).std() < 0.05
    assert out.mean(1).std() < 0.15


def test_sageconv_takes_a_sparse_matrix():
    assert host("torch_geometric.nn:SAGEConv").convention.call is on_adjacency


def test_the_seed_decides_the_initial_weights():
    first, again, other = (host("own_layers:Gated", seed=n).initial_state[1] for n in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("own_layers:Noisy", "draws random numbers"),
        ("own_layers:Unseeded", "train.seed does not decide"),
        ("own_layers:Recomputing", "draws random numbers"),
        ("own_layers:Averaging", "changes its buffers"),
        ("torch_geometric.nn:GCNConv", "depends on what else is in its batch"),
    ],
)
def test_what_cannot_keep_one_result_is_found(name, words):
    assert words in host(name).problems[0]


def test_padded_neighbourhoods_cannot_keep_one_result():
    assert (
        "depends on what else" in host("torch_geometric.nn:SAGEConv", {"aggr": "lstm"}).problems[0]
    )


def test_a_buffer_that_is_assigned_anew_is_what_gets_saved():
    hosted = host("own_layers:Averaging")
    hosted.train(random_block(0), 1, None)
    assert any(value is hosted.module.mean for value in hosted.state)


def test_a_fault_in_a_layer_for_one_x_is_the_one_reported():
    with pytest.raises(AttributeError, match="baias"):
        host("own_layers:Misspelt")


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("nowhere.at_all:Layer", {}, "cannot import 'nowhere'"),
        ("own_layers:Absent", {}, "own_layers has no 'Absent'"),
        ("own_layers:__name__", {}, "neither a torch.nn.Module class nor a function"),
        ("own_layers:checkpoint", {}, "which is not allowed"),
        ("own_layers:torch.nn.Linear", {}, "which is not allowed"),
        ("torch_geometric.nn:SimpleConv", {}, "keeps its width"),
        ("torch_geometric.nn:GATConv", {"heads": 2}, "concat: false"),
    ],
)
def test_a_refusal_says_why(name, args, words):
    with pytest.raises(RefusalError, match=words):
        host(name, args, allowed=["own_layers", "torch_geometric.nn"])
