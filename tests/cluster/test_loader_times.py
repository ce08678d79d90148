"""The loaders' sampling by time, against PyG's own and against the tables themselves."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkLoader, NeighborLoader, NodeLoader

import cleave as package
from cleave import pyg
from dated import BUYS, END, ITEMS, LIKES, USERS, Dated
from processes import dgl_python, run_python

STAR = {"src": [1, 2, 3], "dst": [0, 0, 0]}


def edges_by_seed(batch, kind=None):
    stores = (batch[kind[0]], batch[kind[2]], batch[kind]) if kind else (batch,) * 3
    (one, other), (sources, destinations) = stores[:2], stores[2].edge_index
    assert torch.equal(one.batch[sources], other.batch[destinations])
    columns = one.batch[sources], one.n_id[sources], other.n_id[destinations]
    return Counter(map(tuple, torch.stack(columns, 1).tolist()))


def backend(stored):
    return pyg.FeatureStore(stored), pyg.GraphStore(stored)


@pytest.mark.parametrize(("strategy", "fanouts"), [("uniform", [-1, -1]), ("last", [3, 2, 2])])
def test_batches_by_edge_times_are_those_of_pygs_loader(python_client, strategy, fanouts):
    torch.manual_seed(0)
    data = Data(torch.randn(40, 2), torch.randint(40, (2, 300)), torch.randn(300, 2))
    data.edge_time = torch.randperm(300)
    options = {"input_nodes": torch.randint(40, (50,)), "input_time": torch.randint(300, (50,))}
    options |= {"time_attr": "edge_time", "temporal_strategy": strategy, "batch_size": 16}
    ours = pyg.NeighborLoader(python_client.import_dataset(data), fanouts, **options)
    for batch, expected in zip(ours, NeighborLoader(data, fanouts, **options), strict=True):
        assert edges_by_seed(batch) == edges_by_seed(expected)
        assert sorted(batch.e_id.tolist()) == sorted(expected.e_id.tolist())
        assert batch.num_sampled_nodes == expected.num_sampled_nodes
        assert batch.num_sampled_edges == expected.num_sampled_edges
        assert torch.equal(batch.seed_time, expected.seed_time)
        assert torch.equal(batch.input_id, expected.input_id)
        assert torch.equal(batch.edge_time, data.edge_time[batch.e_id])
        assert torch.equal(batch.edge_attr, data.edge_attr[batch.e_id])


@pytest.mark.parametrize(("strategy", "fanouts"), [("uniform", [-1, -1]), ("last", [3, 2, 2])])
def test_seeds_have_their_own_times_unasked_as_pygs_have_when_asked(
    python_client, strategy, fanouts
):
    torch.manual_seed(1)
    data = HeteroData({name: {"time": torch.randperm(30), "num_nodes": 30} for name in "ab"})
    for kind in (("a", "p", "b"), ("b", "q", "a"), ("a", "r", "a")):
        data[kind].edge_index = torch.randint(30, (2, 200))
    stored = python_client.import_dataset(data)
    options = {"input_nodes": ("b", torch.rand(30) < 0.7), "temporal_strategy": strategy}
    ours = pyg.NeighborLoader(stored, fanouts, batch_size=8, **options)
    theirs = NeighborLoader(data, fanouts, batch_size=8, time_attr="time", **options)
    for batch, expected in zip(ours, theirs, strict=True):
        for kind in data.edge_types:
            assert edges_by_seed(batch, kind) == edges_by_seed(expected, kind)
        assert torch.equal(batch["b"].input_id, expected["b"].input_id)
        assert torch.equal(batch["b"].seed_time, batch["b"].time[: batch["b"].batch_size])
        assert torch.equal(batch["a"].time, data["a"].time[batch["a"].n_id])


def check_batch(shop, batch, seed_times, fanouts, **rule):
    """Every vertex has as many edges as it may, and only from its seed's past."""
    for kind, edges in shop.edges.items():
        one, other, picks = batch[kind[0]], batch[kind[2]], batch[kind].e_id.numpy()
        sources, destinations = batch[kind].edge_index.numpy()
        assert torch.equal(one.batch[sources], other.batch[destinations])
        assert np.array_equal(shop.ids(kind[0], one.n_id)[sources], edges["src"][picks])
        hops = np.repeat([*fanouts, 0], other.num_sampled_nodes)
        for row, vertex in enumerate(shop.ids(kind[2], other.n_id)):
            time, own = int(seed_times[other.batch[row]]), picks[destinations == row].tolist()
            shop.check_picks(kind, vertex, time, own, hops[row], **rule)


@pytest.mark.parametrize(
    ("seed", "sampler", "window"),
    [
        (0, "neighbor", None),
        (1, "latest", None),
        (2, "labor", 15),
        (3, "weighted", None),
        (4, "latest", 7),
    ],
)
def test_no_hop_has_anything_from_after_its_seeds_time(python_client, seed, sampler, window):
    shop, random = Dated(seed), np.random.default_rng(seed)
    stored = python_client.import_dataset(**shop.tables())
    fanouts = random.permutation([-1, 1, 2]).tolist()
    options = {"sampler_type": sampler, "window": window, "shuffle": True, "seed": seed}
    options |= {"with_edge_ids": True, "with_weights": True, "batch_size": 4}
    for name, seeds, times in (
        ("user", random.integers(USERS, size=7), random.integers(-1, END + 1, size=7)),
        ("item", random.integers(ITEMS, size=7), None),
    ):
        batches = list(pyg.NeighborLoader(stored, fanouts, (name, seeds), times, **options))
        assert len(batches) == 2
        expected = shop.born[shop.ids(name, seeds)] if times is None else times
        for batch in batches:
            own = batch[name].seed_time
            assert own.tolist() == expected[batch[name].input_id.numpy()].tolist()
            check_batch(shop, batch, own, fanouts, last=sampler == "latest", window=window)
            for kind in shop.edges:
                assert torch.equal(batch[kind].edge_weight, batch[kind].e_id + 1.0)
            assert "edge_time" not in batch[LIKES]


@pytest.mark.parametrize("values", [False, True])
def test_a_table_of_targets_gives_the_seeds_with_their_times_and_labels(python_client, values):
    shop = Dated(5)
    stored = python_client.import_dataset(**shop.tables(), values=values)
    for split in ("train", "test", None):
        rows = []
        options = {"batch_size": 16, "shuffle": True, "with_edge_ids": True}
        for batch in pyg.NeighborLoader(stored, [2], ("user", split), **options):
            users = batch["user"]
            ids = shop.ids("user", users.n_id[: users.batch_size]).tolist()
            rows += zip(ids, users.seed_time.tolist(), users.y.tolist(), strict=True)
            assert users.y.is_floating_point() == values
            check_batch(shop, batch, users.seed_time, [2], last=False)
        expected = shop.targets if split is None else shop.targets[shop.targets["split"] == split]
        assert sorted(rows) == sorted(map(tuple, expected[["id", "time", "label"]].to_numpy()))
    for message, options in {
        "temporal is False": {"temporal": False},
        "their own times": {"input_time": [1] * 40},
        "input_id is for indices": {"input_id": torch.arange(40)},
    }.items():
        with pytest.raises(package.InvalidInputError, match=message):
            pyg.NeighborLoader(stored, [2], ("user", "train"), **options)


def test_pygs_own_loaders_sample_by_time_too(python_client):
    shop = Dated(6)
    stored = python_client.import_dataset(**shop.tables())
    sampler = pyg.NeighborSampler(stored, [2, 2], with_edge_ids=True)
    (batch,) = NodeLoader(backend(stored), sampler, ("item", torch.arange(5)), batch_size=5)
    assert batch["item"].seed_time.tolist() == shop.born[::-1][:5].tolist()
    check_batch(shop, batch, batch["item"].seed_time, [2, 2], last=False)

    links, times = (BUYS, torch.arange(12).view(2, 6)), torch.arange(20, 26)
    options = {"neg_sampling": "binary", "batch_size": 6}
    (batch,) = LinkLoader(backend(stored), sampler, links, edge_label_time=times, **options)
    check_batch(shop, batch, times, [2, 2], last=False)
    assert batch["item"].time.tolist() == shop.born[shop.ids("item", batch["item"].n_id)].tolist()
    negatives = batch["item"].n_id[batch[BUYS].edge_label_index[0, 6:]]
    assert (shop.born[shop.ids("item", negatives)] <= times.numpy()).all()
    with pytest.warns(UserWarning, match="give edge_label_time"):
        list(LinkLoader(backend(stored), sampler, links, **options))


def test_dates_windows_and_the_present(python_client):
    days = ["2024-01-01", "2024-01-10", "2024-01-20"]
    nodes = pd.DataFrame({"id": range(4), "time": [None, *days]})
    stored = python_client.import_dataset(nodes=nodes, edges=STAR)

    def seen(**options):
        (batch,) = pyg.NeighborLoader(stored, [-1], [0], **options)
        return sorted(batch.n_id[1:].tolist())

    for day in (["2024-01-10"], np.array(["2024-01-10"], "M8[D]"), pd.to_datetime(["2024-01-10"])):
        assert seen(input_time=day) == [1, 2]
    assert seen(input_time=["2024-01-09 23:59:59"]) == [1]
    assert seen() == [1, 2, 3]
    assert seen(window="11d") == [2, 3]
    assert seen(window="10d") == [3]


def test_times_are_passed_over_only_on_request_or_with_a_warning(python_client):
    nodes = {"id": range(4), "time": [2, 1, 2, 3]}
    by_vertex = python_client.import_dataset(nodes=nodes, edges=STAR)
    by_edge = python_client.import_dataset(edges=STAR | {"time": [1, 2, 3]})
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the graph has times")
        assert next(iter(pyg.NeighborLoader(by_vertex, [-1], [0]))).num_edges == 2
        for stored in (by_vertex, by_edge):
            (batch,) = pyg.NeighborLoader(stored, [-1], [0], temporal=False)
            assert (batch.num_edges, batch.batch) == (3, None)
    with pytest.warns(UserWarning, match="give input_time, or temporal=False"):
        pyg.NeighborLoader(by_edge, [-1])

    own = pyg.NeighborSampler(by_edge, [1])
    for message, options in [
        ("time_attr needs a time for each seed", {"time_attr": "edge_time"}),
        ("window needs a time for each seed", {"window": 3}),
        ("time_attr is 'born'", {"time_attr": "born"}),
        ("temporal_strategy is 'first'", {"temporal_strategy": "first"}),
        ("sampler_type is 'labor'", {"temporal_strategy": "last", "sampler_type": "labor"}),
        ("input_time is for .* temporal is False", {"input_time": [1], "temporal": False}),
        ("input_time has the shape", {"input_time": [1, 2]}),
        ("input_time has a gap", {"input_time": [float("nan")]}),
        ("input_time is not times", {"input_time": ["soon"]}),
        ("input_time is float32", {"input_time": torch.tensor([1.7e9])}),
        ("window is 0", {"input_time": [1], "window": 0}),
        ("window is 3", {"input_time": [1], "window": 3, "neighbor_sampler": own}),
    ]:
        with pytest.raises(package.InvalidInputError, match=f"^{message}"):
            pyg.NeighborLoader(by_edge, [1], [0], **options)


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(one.message) for one in caught)


def test_a_loader_warns_of_seed_times_that_show_the_future_and_of_no_others(python_client):
    day = 1_700_000_000
    nodes = {"id": range(4), "time": [day, None, None, day + 9]}
    by_vertex = python_client.import_dataset(nodes=nodes, edges=STAR)
    by_edge = python_client.import_dataset(edges=STAR | {"time": [2018, 2019, 2020]})
    asked_for = python_client.import_dataset(nodes=nodes, edges=STAR, kinds={"time": "timestamp"})

    def said(stored, time):
        return warnings_of(lambda: list(pyg.NeighborLoader(stored, [1], [0, 0], [time] * 2)))

    assert said(by_vertex, day) == said(by_vertex, 2 * day) == said(by_edge, 2030) == ""
    assert said(by_vertex, 1000 * day).count("in the dataset's unit") == 1
    assert "in the dataset's unit" in said(by_edge, "2018-06-01")
    assert said(by_vertex, day - 1).count("before some seeds' own times") == 1
    assert "without ['time']" in said(asked_for, day)


def test_a_pyg_graphs_time_is_the_vertices_or_the_edges_as_pyg_has_it(python_client):
    def timed(data, **options):
        stored = python_client.import_dataset(data, **options)._stored
        return [kind.timed for kind in (*stored.vertex_types, *stored.edge_types)]

    ends = torch.tensor([STAR["src"], STAR["dst"]])
    for edges, count in ((ends, 4), (ends, 3), (ends[:, [0, 0, 1, 2]], 4)):
        data = Data(edge_index=edges, time=torch.arange(count), num_nodes=4)
        assert timed(data) == [data.is_node_attr("time"), data.is_edge_attr("time")]
        assert timed(data, ignore=["time"]) == [False, False]
    with pytest.warns(UserWarning, match=r"time is not used, as its shape is \(7,\)"):
        assert timed(Data(edge_index=ends, time=torch.arange(7), num_nodes=4)) == [False, False]

    data = HeteroData({"a": {"num_nodes": 4}})
    data["a", "to", "a"].update({"edge_index": ends, "time": torch.tensor([7, 5, 6])})
    options = {"input_nodes": ("a", torch.tensor([0])), "input_time": torch.tensor([6])}
    (ours,) = pyg.NeighborLoader(python_client.import_dataset(data), [-1], **options)
    (theirs,) = NeighborLoader(data, [-1], time_attr="time", **options)
    assert sorted(ours["a"].n_id.tolist()) == sorted(theirs["a"].n_id.tolist()) == [0, 2, 3]


def test_after_an_append_batches_are_those_of_a_new_import(python_client):
    def graph(ids):
        """Each vertex exists from the time that is its id, and has a target 3 later."""
        pairs = [(one, other) for one in ids for other in ids if (one + 2 * other) % 3]
        edges = pd.DataFrame(pairs, columns=["src", "dst"]).eval("time = (src * dst) % 11")
        targets = {"id": ids, "time": np.add(ids, 3), "label": np.mod(ids, 2)}
        return {
            "nodes": pd.DataFrame({"id": ids, "time": ids, "size": ids}),
            "edges": edges.eval("length = 10 * src + dst"),
            "targets": pd.DataFrame(targets | {"split": "train"}),
        }

    def seen(stored):
        found = {}
        for batch in pyg.NeighborLoader(stored, [-1, -1], "train"):
            ends = batch.x[:, 0].long()[batch.edge_index]
            assert torch.equal(batch.edge_attr[:, 0].long(), 10 * ends[0] + ends[1])
            assert torch.equal(batch.edge_time, ends.prod(0) % 11)
            assert max(batch.time.tolist() + batch.edge_time.tolist()) <= batch.seed_time
            found[int(batch.time[0]), int(batch.seed_time), int(batch.y)] = sorted(ends.T.tolist())
        return found

    final = graph([1, 2, 5, 7, 8])
    added = {
        name: table.query("src == 2 or dst == 2" if name == "edges" else "id == 2")
        for name, table in final.items()
    }
    first = python_client.import_dataset(**graph([1, 4, 5, 7, 8]))
    expected = seen(python_client.import_dataset(**final))
    assert len(expected) == 5 and expected[8, 11, 0]
    assert seen(python_client.append(first, remove_nodes={"id": [4]}, **added)) == expected


def test_the_sampler_refuses_times_that_do_not_fit(python_client):
    stored = python_client.import_dataset(edges=STAR | {"time": [1, 2, 3]})
    seed, time = bytes(4), bytes(8)
    for message, fields in [
        ("one for each seed", {"batches": [seed * 2], "times": [time]}),
        ("one for each seed", {"batches": [seed, seed], "times": [time]}),
        ("seed -1 is unknown", {"batches": [b"\xff" * 4], "times": [time]}),
        ("need a time", {"batches": [seed], "sampler": "latest"}),
        ("need a time", {"batches": [seed], "window": 1}),
        ("negative", {"batches": [seed], "times": [time], "window": -1}),
    ]:
        request = {"dataset": stored._ref, "fanouts": [1], **fields}
        with pytest.raises(package.InvalidInputError, match=message):
            list(stored._connection.stream("SamplingService.Sample", **request))


def test_dgls_blocks_have_nothing_from_after_their_seeds_times(cleave):
    script = "import dated; dated.check_dgl_blocks(); print('checked')"
    variables = {"CLEAVE_SERVER": cleave.server}
    assert run_python(script, cleave.home, python=dgl_python(), variables=variables) == "checked\n"
