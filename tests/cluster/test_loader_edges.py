"""The PyG loader's edge features and edge ids, against those of PyG's own."""

import uuid

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkLoader, NeighborLoader

import cleave as package
from cleave import pyg
from multigraph import EDGES, VERTICES, multigraph

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def data_of(seed):
    ends, rows = map(torch.from_numpy, multigraph(seed))
    return Data(x=torch.ones(VERTICES, 1), edge_index=ends, edge_attr=rows)


def frame_of(seed, **columns):
    ends, rows = multigraph(seed)
    return pd.DataFrame({"src": ends[0], "dst": ends[1], "row": list(rows), **columns})


def described(edges, sources, destinations):
    """Each edge's id, ends and any features, in order of id."""
    columns = [edges.e_id, sources[edges.edge_index[0]], destinations[edges.edge_index[1]]]
    columns += [edges.edge_attr] if "edge_attr" in edges else []
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize(("seed", "cache_bytes"), [(0, 1 << 30), (1, 0)])
def test_edges_have_the_ids_and_features_that_pygs_loader_gives(python_client, seed, cache_bytes):
    data = data_of(seed)
    data.edge_label = torch.arange(EDGES) % 3
    data.edge_time = torch.arange(EDGES) % 7
    data.edge_weight = torch.rand(EDGES, generator=torch.Generator().manual_seed(seed))
    stored = python_client.import_dataset(data)
    ours = pyg.NeighborLoader(
        stored, [-1, -1], batch_size=7, with_weights=True, cache_bytes=cache_bytes
    )
    for batch, expected in zip(ours, NeighborLoader(data, [-1, -1], batch_size=7), strict=True):
        assert described(batch, batch.n_id, batch.n_id) == described(
            expected, expected.n_id, expected.n_id
        )
        assert torch.equal(batch.edge_weight, data.edge_weight[batch.e_id])
        assert batch.e_id.dtype == torch.int64
        assert "edge_label" not in batch


def test_each_type_has_its_own_ids_and_features_as_in_pygs_loader(python_client):
    data = HeteroData({name: {"x": torch.ones(VERTICES, 1)} for name in ("user", "item")})
    widths = {
        ("user", "buys", "item"): 3,
        ("item", "resembles", "item"): 0,
        ("user", "views", "item"): 2,
        ("item", "suits", "user"): 3,
    }
    for seed, (kind, width) in enumerate(widths.items()):
        ends, rows = map(torch.from_numpy, multigraph(seed))
        data[kind].edge_index = ends
        if width:
            data[kind].edge_attr = rows[:, :width]
    stored = python_client.import_dataset(data)
    options = {"num_neighbors": [-1, -1], "input_nodes": "item", "batch_size": 15}
    ours, theirs = pyg.NeighborLoader(stored, **options), NeighborLoader(data, **options)
    for batch, expected in zip(ours, theirs, strict=True):
        for kind, width in widths.items():
            edges, wanted = (
                described(one[kind], one[kind[0]].n_id, one[kind[2]].n_id)
                for one in (batch, expected)
            )
            if not width:
                ends = stored.edge_index(kind)[:, [edge[0] for edge in edges]]
                assert ends.T.tolist() == [list(edge[1:]) for edge in edges]
                edges, wanted = (sorted(edge[1:] for edge in one) for one in (edges, wanted))
            assert edges == wanted


@pytest.mark.parametrize(
    ("sampler", "id_of"),
    [("neighbor", int), ("labor", "é{}".format), ("weighted", lambda one: uuid.UUID(int=one))],
    ids=["integers", "text", "uuids"],
)
def test_a_sampled_edge_leads_back_to_its_row(python_client, sampler, id_of):
    random = np.random.default_rng(0)
    edges = frame_of(
        2,
        id=[id_of(int(one)) for one in random.permutation(10 * EDGES)[:EDGES]],
        weight=random.uniform(1, 2, EDGES),
        split=random.choice(["train", "test"], EDGES, p=[0.8, 0.2]),
        label=random.integers(2, size=EDGES),
    )
    nodes = {"id": random.permutation(VERTICES)}
    stored = python_client.import_dataset(nodes=nodes, edges=edges, undirected=True)
    edge_ids, edges = stored.edge_ids(), edges.set_index("id")
    given = sorted(edges.index[edges["split"] == "train"])
    assert edge_ids[: len(given)].tolist() == given
    for batch in pyg.NeighborLoader(stored, [3, 2], batch_size=9, sampler_type=sampler):
        rows = edges.loc[edge_ids[batch.e_id]]
        ends = stored.ids()[batch.n_id[batch.edge_index]]
        ends = np.where(batch.e_id < len(given), ends, ends[::-1])
        assert np.array_equal(ends.T, rows[["src", "dst"]])
        assert np.array_equal(batch.edge_attr, np.stack(rows["row"]))
        assert set(rows["split"]) == {"train"}


def test_bare_edges_have_ids_only_if_those_are_asked_for(python_client, graph):
    stored = python_client.import_dataset(**graph.tables())
    options = {"num_neighbors": [3, 3], "batch_size": 50, "seed": 1}
    plain = next(iter(pyg.NeighborLoader(stored, **options)))
    batch = next(iter(pyg.NeighborLoader(stored, **options, with_edge_ids=True)))
    assert "e_id" not in plain and "edge_attr" not in batch
    assert torch.equal(batch.edge_index, plain.edge_index)
    assert np.array_equal(stored.edge_index()[:, batch.e_id], batch.n_id[batch.edge_index])
    assert len(batch.e_id.unique()) == batch.num_edges
    with pytest.raises(package.NotFoundError, match="have no ids"):
        stored.edge_ids()
    with pytest.raises(package.InvalidInputError, match="the edges have no features"):
        pyg.NeighborLoader(stored, [2], with_edge_features=True)


def test_other_ways_to_sample_keep_the_edges_ids(python_client):
    data = data_of(3)
    stored = python_client.import_dataset(data)
    backend = pyg.FeatureStore(stored), pyg.GraphStore(stored)
    sampler = pyg.NeighborSampler(stored, [4])
    batch = next(iter(LinkLoader(backend, sampler, (None, data.edge_index), batch_size=8)))
    assert torch.equal(data.edge_index[:, batch.e_id], batch.n_id[batch.edge_index])

    batch = next(iter(pyg.NeighborLoader(stored, [4], batch_size=8, subgraph_type="bidirectional")))
    ends = batch.n_id[batch.edge_index]
    assert torch.equal(data.edge_index[:, batch.e_id].sort(0).values, ends.sort(0).values)
    assert torch.equal(batch.edge_attr, data.edge_attr[batch.e_id])

    batch = next(iter(pyg.NeighborLoader(stored, [4], with_edge_features=False)))
    assert "edge_attr" not in batch and "e_id" not in batch
    bare = pyg.NeighborSampler(stored, [4], with_edge_ids=False)
    with pytest.raises(package.InvalidInputError, match="needs with_edge_ids=True"):
        pyg.NeighborLoader(stored, [4], neighbor_sampler=bare)


@pytest.fixture
def with_raw_columns(python_client):
    random = np.random.default_rng(0)
    amounts = np.where(random.random(EDGES) < 0.1, np.nan, random.lognormal(10, 2, EDGES))
    edges = frame_of(4, amount=amounts, channel=random.choice(["web", "shop"], EDGES))
    nodes = {"id": range(VERTICES), "x": random.normal(size=VERTICES)}
    return python_client.import_dataset(
        nodes=nodes | {"label": np.arange(VERTICES) % 2}, edges=edges.assign(id=edges.index)
    ), edges


def test_gaps_never_reach_a_model(with_raw_columns):
    stored, _ = with_raw_columns
    with pytest.warns(UserWarning) as caught:
        batch = next(iter(pyg.NeighborLoader(stored, [2])))
    assert "without ['channel']" in str(caught[0].message)
    assert "['amount'] have gaps" in str(caught[1].message)
    assert "edge_attr" not in batch
    with pytest.raises(package.InvalidInputError, match=r"have gaps.*dataset\.encoded"):
        pyg.NeighborLoader(stored, [2], with_edge_features=True)


def test_an_encoded_dataset_gives_a_models_edge_inputs(python_client, with_raw_columns):
    stored, edges = with_raw_columns
    job = {"train": {"epochs": 0}, "eval": {"every": 0}}
    encoded = stored.encoded(python_client.train(stored, model={"edge_features": True}, **job))
    rows = encoded.edge_features()
    assert np.abs(rows).max() < 10
    for wanted in (edges["channel"] == "web", edges["amount"].isna(), np.stack(edges["row"])[:, 1]):
        assert any(np.array_equal(column, wanted) for column in rows.T)
    batch = next(iter(pyg.NeighborLoader(encoded, [3], batch_size=20)))
    assert np.array_equal(batch.edge_attr, rows[batch.e_id])

    without = stored.encoded(python_client.train(stored, model={"edge_features": False}, **job))
    assert "edge_attr" not in next(iter(pyg.NeighborLoader(without, [3])))
