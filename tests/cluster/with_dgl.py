"""Checks and writers that run in DGL's environment."""

import inspect
from collections import Counter
from pathlib import Path
from unittest import mock

import dgl
import numpy as np
import torch

import cleave
import cleave.dgl
import graphs
import shops
from multigraph import EDGES, VERTICES, multigraph


def pairs(block, kind=None):
    source, _, destination = kind = block.to_canonical_etype(kind)
    sources, destinations = block.edges(etype=kind)
    ends = (
        block.srcnodes[source].data[dgl.NID][sources],
        block.dstnodes[destination].data[dgl.NID][destinations],
    )
    return Counter(zip(*(end.tolist() for end in ends), strict=True))


def check_plain_blocks():
    graph = graphs.tangled()
    own = dgl.graph(tuple(torch.from_numpy(graph.edges)), num_nodes=len(graph.ids))
    stored = cleave.import_dataset(**graph.tables())
    seeds = torch.arange(320, 400)
    theirs = dgl.dataloading.DataLoader(
        own, seeds, dgl.dataloading.NeighborSampler([-1, -1]), batch_size=7
    )
    ours = cleave.dgl.DataLoader(stored, "val", [-1, -1], batch_size=7)
    assert len(ours) == len(theirs)
    layers = [dgl.nn.SAGEConv(19, 8, "mean"), dgl.nn.SAGEConv(8, 5, "mean")]
    whole = layers[1](own, layers[0](own, torch.from_numpy(graph.features)))
    for (inputs, outputs, blocks), expected in zip(ours, theirs, strict=True):
        assert sorted(inputs.tolist()) == sorted(expected[0].tolist())
        assert torch.equal(outputs, expected[1])
        assert list(map(pairs, blocks)) == list(map(pairs, expected[2]))
        assert np.array_equal(
            graphs.CLASSES[blocks[-1].dstdata["label"].numpy()], graph.labels[outputs.numpy()]
        )
        logits = layers[1](blocks[1], layers[0](blocks[0], blocks[0].srcdata["feat"]))
        torch.testing.assert_close(logits, whole[outputs])

    for _, _, blocks in cleave.dgl.DataLoader(stored, "train", [2, 5], batch_size=50, shuffle=True):
        for block, fanout in zip(blocks, (2, 5), strict=True):
            assert torch.equal(
                block.in_degrees(), own.in_degrees(block.dstdata[dgl.NID]).clamp(max=fanout)
            )

    # One batch of all training vertices is a job's first step, and must draw as many edges.
    job = {
        "sampler": {"fanouts": [5, 2]},
        "model": {"layers": 2},
        "train": {"max_steps": 1, "seed": 3},
    }
    drawn = cleave.train(stored, **job).report["counters"]
    ((inputs, _, blocks),) = cleave.dgl.DataLoader(stored, "train", [2, 5], batch_size=1024, seed=3)
    assert sum(block.num_edges() for block in blocks) == drawn["sampled_edges"]
    assert len(inputs) == drawn["feature_rows_loaded"]


def defaults_of(maker):
    parameters = inspect.signature(maker.__init__).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}


def check_keywords():
    """The loader takes those of DGL's own loader and sampler."""
    stored = cleave.import_dataset(**graphs.tangled().tables())
    neighbors = dgl.dataloading.NeighborSampler

    def drawn(*arguments, **keywords):
        loader = cleave.dgl.DataLoader(*arguments, **keywords | {"batch_size": 16, "seed": 1})
        return [(seeds.tolist(), list(map(pairs, blocks))) for _, seeds, blocks in loader]

    def refusal(sampler, **keywords):
        try:
            cleave.dgl.DataLoader(stored, "val", sampler, **keywords)
        except cleave.InvalidInputError as error:
            return str(error)
        return ""

    defaults = defaults_of(torch.utils.data.DataLoader) | defaults_of(dgl.dataloading.DataLoader)
    assert {"use_uva", "num_workers"} <= set(defaults)
    expected = drawn(stored, "val", fanouts=[2, 3])
    assert len(expected) == 5
    sampler = neighbors([2, 3], **defaults_of(neighbors))
    assert drawn(graph=stored, indices="val", graph_sampler=sampler, **defaults) == expected
    theirs = list(inspect.signature(dgl.dataloading.DataLoader.__init__).parameters)[:-1]
    ours = list(inspect.signature(cleave.dgl.DataLoader.__init__).parameters)
    assert ours[: len(theirs)] == theirs
    sampler = neighbors([2, 3], prefetch_node_feats=["feat"], prefetch_labels=["label"])
    assert drawn(stored, "val", sampler, num_workers=4, use_prefetch_thread=True) == expected

    for name, value in {"use_uva": True, "gpu_cache": {}, "collate_fn": list}.items():
        assert refusal([2], **{name: value}).startswith(name)
    wrong = {"edge_dir": "out", "replace": True, "mask": "kept", "prefetch_labels": ["year"]}
    for name, value in wrong.items():
        assert name in refusal(neighbors([2], **{name: value}))
    assert "LaborSampler" in refusal(dgl.dataloading.LaborSampler([2]))

    edges = {"src": range(1, 41), "dst": [0] * 40, "weight": [1e9] * 2 + [1e-9] * 38}
    by_weight = drawn(cleave.import_dataset(edges=edges), [0], neighbors([2], prob="weight"))
    assert by_weight == [([0], [{(1, 0): 1, (2, 0): 1}])]

    shares = []
    for rank in range(3):
        with mock.patch.multiple(
            torch.distributed, get_rank=lambda rank=rank: rank, get_world_size=lambda: 3
        ):
            shares += [seeds for seeds, _ in drawn(stored, range(10, 17), [2], use_ddp=True)]
    assert shares == [[10, 11, 12], [13, 14, 15], [16, 10, 11]]


def check_typed_blocks(folder):
    shop = shops.Shop.random()
    stored = cleave.import_dataset(shop.write(Path(folder)))
    seeds = {name: np.arange(len(shop.ids[name])) for name in ("item", "user")}
    ((_, outputs, (block,)),) = cleave.dgl.DataLoader(
        stored, seeds, [-1], batch_size=99, with_weights=True
    )
    assert outputs["user"].tolist() == seeds["user"].tolist()
    for name in ("bought", "follows", "made"):
        own = shop.edges[name]
        assert pairs(block, name) == Counter(
            zip(own["src"].tolist(), own["dst"].tolist(), strict=True)
        )
        assert sorted(block.edges[name].data["weight"].tolist()) == sorted(own["weight"].tolist())
    brands = block.srcnodes["brand"].data
    assert np.array_equal(brands["feat"], shop.features["brand"][brands[dgl.NID].numpy()])


def described(block, kind):
    """Each edge's id, ends and features, in order of id."""
    source, _, destination = kind = block.to_canonical_etype(kind)
    sources, destinations = block.edges(etype=kind)
    columns = (
        block.edges[kind].data[dgl.EID],
        block.srcnodes[source].data[dgl.NID][sources],
        block.dstnodes[destination].data[dgl.NID][destinations],
        block.edges[kind].data["feat"],
    )
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def check_edge_data():
    typed = [("user", "buys", "item"), ("item", "suits", "user"), ("user", "views", "item")]
    for kinds in ([("_N", "_E", "_N")], typed):
        edges = {kind: multigraph(seed) for seed, kind in enumerate(kinds)}
        counts = {kind[2]: VERTICES for kind in kinds}
        own = dgl.heterograph(
            {kind: tuple(torch.from_numpy(ends)) for kind, (ends, _) in edges.items()}, counts
        )
        tables = {}
        for kind, (ends, rows) in edges.items():
            own.edges[kind].data["feat"] = torch.from_numpy(rows)
            tables[kind] = {"src": ends[0], "dst": ends[1], "id": range(EDGES), "row": list(rows)}
            tables[kind]["label"] = np.arange(EDGES) % 2
        nodes = {name: {"id": range(VERTICES)} for name in counts}
        seeds = {"item": torch.arange(VERTICES)}
        if kinds != typed:
            nodes, tables, seeds = nodes["_N"], tables[kinds[0]], seeds["item"]
        stored = cleave.import_dataset(nodes=nodes, edges=tables)
        sampler = dgl.dataloading.NeighborSampler([-1, -1], prefetch_edge_feats=["feat"])
        ours = cleave.dgl.DataLoader(stored, seeds, sampler, batch_size=9)
        theirs = dgl.dataloading.DataLoader(
            own, seeds, dgl.dataloading.NeighborSampler([-1, -1]), batch_size=9
        )
        for (_, _, blocks), (_, _, expected) in zip(ours, theirs, strict=True):
            for block, wanted in zip(blocks, expected, strict=True):
                for kind in kinds:
                    assert described(block, kind) == described(wanted, kind)
                    assert set(block.edges[kind].data) == {dgl.EID, "feat"}


def check_csv_dataset(folder):
    """Cleave and DGL read the folder alike."""
    own, stored = dgl.data.CSVDataset(folder, force_reload=True)[0], cleave.import_dataset(folder)
    typed = own.ntypes != ["_V"]
    for name in own.ntypes:
        data, kind = own.nodes[name].data, name if typed else None
        assert len(stored.ids(kind)) == own.num_nodes(name)
        if "feat" in data:
            assert np.array_equal(stored.features(None, kind), data["feat"])
        if "label" in data:
            assert np.array_equal(stored.labels(kind), data["label"])
            assert np.array_equal(stored.mask("val", kind), data["val_mask"])
    assert len(stored.edge_types) == len(own.canonical_etypes)
    for kind in own.canonical_etypes:
        expected = torch.stack(own.edges(etype=kind)).T.tolist()
        assert sorted(stored.edge_index(kind if typed else None).T.tolist()) == sorted(expected)


def check_on_disk_dataset(folder):
    """Cleave and GraphBolt read the folder alike."""
    from dgl import graphbolt

    own = graphbolt.OnDiskDataset(folder).load()
    stored, graph = cleave.import_dataset(folder), own.graph
    starts = (
        {"": 0}
        if graph.node_type_to_id is None
        else {
            name: int(graph.node_type_offset[index])
            for name, index in graph.node_type_to_id.items()
        }
    )
    edges = []
    for kind in stored.edge_types:
        edges += (stored.edge_index(kind).T + np.array([starts[kind[0]], starts[kind[2]]])).tolist()
    destinations = torch.arange(graph.total_num_nodes).repeat_interleave(graph.csc_indptr.diff())
    assert sorted(edges) == sorted(torch.stack([graph.indices, destinations]).T.tolist())
    for _, name, feature in own.feature.keys():  # noqa: SIM118
        assert np.array_equal(stored.features(None, name), own.feature.read("node", name, feature))
    tested = own.tasks[0].test_set[:]
    for name, (seeds, labels) in (tested if isinstance(tested, dict) else {None: tested}).items():
        assert np.array_equal(stored.mask("test", name).nonzero()[0], np.sort(seeds))
        assert np.array_equal(stored.labels(name)[seeds], labels)
