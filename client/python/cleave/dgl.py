"""DGL's blocks from a Cleave dataset.

for input_nodes, output_nodes, blocks in cleave.dgl.DataLoader(dataset, "train", [10, 15]):
    model(blocks, blocks[0].srcdata["feat"])
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import dgl
import numpy as np
import torch

from cleave._columns import Array
from cleave._edge_data import EdgeData
from cleave._epochs import Epochs
from cleave._keywords import WORKER_KEYWORDS, require, weighted_sampler
from cleave._sampling import Names, Sampling, Seeds, Subgraph
from cleave._seed_times import ChosenSeeds, TimeRule
from cleave._vertex_data import DEFAULT_CACHE_BYTES, VertexData, random_seed, shuffler
from cleave.dataset import Dataset
from cleave.errors import InvalidInputError

Fanouts = Sequence[int | Mapping[Any, int]]
# A batch: by the number of a vertex type, places among that type's seeds.
_Rows = dict[int, Array]


class DataLoader:
    """Yields (input_nodes, output_nodes, blocks), as dgl.dataloading.DataLoader does.

    `indices` is indices, a mask, or "train", "val" or "test"; with types, a dict of those.
    `graph_sampler` is DGL's NeighborSampler, or only its `fanouts`: from the input layer to the
    seeds, each of which may be a dict by edge type. The first block's sources have "feat", and the
    last's destinations "label". Edges with features have "feat" and dgl.EID, and `with_weights`
    gives them "weight".

    Seeds with times see nothing later. A vertex then appears once for each time, which the blocks
    have as "seed_time". With types, `input_time` is a dict like `indices`.

    DGL's keywords are all accepted, and a value that cannot be honoured is refused. Those for its
    prefetcher and for worker processes change no batch, and are not needed. Those from
    `sampler_type` on are as for cleave.pyg.NeighborLoader.
    """

    def __init__(
        self,
        graph: Dataset,
        indices: Any,
        graph_sampler: Any = None,
        device: Any = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        batch_size: int = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        use_prefetch_thread: bool | None = None,
        use_alternate_streams: bool | None = None,
        pin_prefetcher: bool | None = None,
        use_uva: bool = False,
        gpu_cache: None = None,
        *,
        fanouts: Fanouts | None = None,
        generator: torch.Generator | None = None,
        sampler_type: str = "neighbor",
        seed: int | None = None,
        with_weights: bool = False,
        with_edge_features: bool | None = None,
        with_edge_ids: bool = False,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        input_time: Any = None,
        temporal: bool | None = None,
        temporal_strategy: str = "uniform",
        window: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        require("use_uva", use_uva, (False,), "the graph stays on the server")
        require("gpu_cache", gpu_cache, (None,), "features are cached on the host")
        _check_torch_keywords(kwargs)
        if (graph_sampler is None) == (fanouts is None):
            raise InvalidInputError("give either graph_sampler or fanouts")
        if isinstance(graph_sampler, dgl.dataloading.Sampler):
            _check_sampler(graph_sampler)
            if graph_sampler.prob is not None:
                sampler_type = weighted_sampler("prob", sampler_type)
            prefetched = _prefetched(graph_sampler.prefetch_edge_feats)
            with_weights = with_weights or "weight" in prefetched
            with_edge_features = True if "feat" in prefetched else with_edge_features
            device = graph_sampler.output_device if device is None else device
            graph_sampler = graph_sampler.fanouts
        hops = graph_sampler if fanouts is None else fanouts

        self._names = Names(graph)
        self._data = VertexData.of(graph, cache_bytes)
        self._edge_data = EdgeData.of(graph, cache_bytes, with_edge_features)
        self._device = torch.device("cpu" if device is None else device)
        rule = TimeRule(
            graph,
            sampler_type,
            temporal=temporal,
            temporal_strategy=temporal_strategy,
            window=window,
        )
        self._times = rule.stored
        self._seeds = self._choose(rule, indices, input_time)
        counts = [len(own.indices) for own in self._seeds.values()]
        self._seed_types = np.repeat(list(self._seeds), counts)
        self._seed_rows = np.concatenate([np.arange(count) for count in counts])
        if use_ddp:
            own = _share_of_rank(sum(counts), drop_last)
            self._seed_rows, self._seed_types = self._seed_rows[own], self._seed_types[own]
        places = range(len(self._seed_rows))
        generator = generator or shuffler(ddp_seed if use_ddp and seed is None else seed)
        order = (
            torch.utils.data.RandomSampler(places, generator=generator)
            if shuffle and places
            else places
        )
        self._batches = torch.utils.data.BatchSampler(order, batch_size, drop_last)
        self._sampling = Sampling(
            graph,
            [self._names.for_each_edge_type(fanout) for fanout in reversed(hops)],
            sampler=rule.sampler_type,
            seed=random_seed() if seed is None else seed,
            blocks=True,
            with_weights=with_weights,
            with_edge_ids=with_edge_ids or self._edge_data is not None,
            window=rule.window,
            expects_times=any(own.times is not None for own in self._seeds.values()),
        )
        self._epochs = Epochs(self._batches, self._draw, may_run_ahead=True)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[tuple[Any, Any, list[Any]]]:
        for rows, subgraph in self._epochs:
            blocks = [
                self._block(subgraph, hop) for hop in reversed(range(len(subgraph.edge_counts)))
            ]
            self._attach(blocks[0].srcnodes, "x", "feat")
            self._attach(blocks[-1].dstnodes, "y", "label")
            if subgraph.seeds:
                self._attach_times(blocks, rows, subgraph)
                self._attach_targets(blocks[-1], rows)
            blocks = [block.to(self._device) for block in blocks]
            yield blocks[0].srcdata[dgl.NID], blocks[-1].dstdata[dgl.NID], blocks

    def _choose(self, rule: TimeRule, indices: Any, input_time: Any) -> dict[int, ChosenSeeds]:
        def by_number(given: Any) -> dict[int, Any]:
            by_type = given if isinstance(given, Mapping) else {None: given}
            return {self._names.vertex_type(name): own for name, own in by_type.items()}

        nodes, times = by_number(indices), {} if input_time is None else by_number(input_time)
        if times.keys() - nodes.keys():
            raise InvalidInputError("input_time has a vertex type that indices does not")
        seeds = {kind: rule.choose(kind, own, times.get(kind)) for kind, own in nodes.items()}
        if all(own.times is None for own in seeds.values()):
            return seeds
        # Beside seeds with times, those without are as of the present.
        return {
            kind: replace(own, times=np.full(len(own.indices), rule.stored.present))
            if own.times is None
            else own
            for kind, own in seeds.items()
        }

    def _draw(self, batches: Iterable[list[int]]) -> Iterator[tuple[_Rows, Subgraph]]:
        ahead, behind = itertools.tee(map(self._rows_at, batches))
        return zip(behind, self._sampling.draw(map(self._seeds_in, ahead)), strict=True)

    def _rows_at(self, places: list[int]) -> _Rows:
        rows, types = self._seed_rows[places], self._seed_types[places]
        return {int(kind): rows[types == kind] for kind in np.unique(types)}

    def _seeds_in(self, rows: _Rows) -> Seeds:
        indices = {kind: self._seeds[kind].indices[own] for kind, own in rows.items()}
        return Seeds(indices, self._seed_times(rows) or None)

    def _seed_times(self, rows: _Rows) -> dict[int, Array]:
        return {
            kind: times[own]
            for kind, own in rows.items()
            if (times := self._seeds[kind].times) is not None
        }

    def _attach_times(self, blocks: list[Any], rows: _Rows, subgraph: Subgraph) -> None:
        seed_times = np.concatenate(list(self._seed_times(rows).values()))
        for kind, name in enumerate(self._vertex_names()):
            columns = {"seed_time": seed_times[subgraph.seeds[kind]]}
            if (times := self._times.of_vertices(kind)) is not None:
                columns["time"] = times[subgraph.vertices[kind]]
            for block, (key, values) in itertools.product(blocks, columns.items()):
                for data in (block.srcnodes[name].data, block.dstnodes[name].data):
                    data[key] = torch.from_numpy(values[: len(data[dgl.NID])])
        for kind, edge_type in enumerate(self._edge_names() if subgraph.edge_indices else ()):
            if (times := self._times.of_edges(kind)) is not None:
                for data in (block.edges[edge_type].data for block in blocks):
                    data["time"] = torch.from_numpy(times)[data[dgl.EID]]

    def _attach_targets(self, block: Any, rows: _Rows) -> None:
        for kind, seeds in self._seeds.items():
            if seeds.labels is not None:
                labels = seeds.labels[rows.get(kind, np.empty(0, np.int64))]
                block.dstnodes[self._vertex_names()[kind]].data["label"] = torch.from_numpy(labels)

    def _edge_names(self) -> list[tuple[str, str, str]]:
        return self._names.edges if self._names.typed else [("_N", "_E", "_N")]

    def _vertex_names(self) -> list[str]:
        return self._names.vertices if self._names.typed else ["_N"]

    def _block(self, subgraph: Subgraph, hop: int) -> Any:
        vertex_names = self._vertex_names()
        edge_names = self._edge_names()
        destinations, sources = subgraph.vertex_counts.cumsum(axis=0)[hop : hop + 2].tolist()
        ends = subgraph.edge_counts.cumsum(axis=0)[hop]
        spans = list(map(slice, ends - subgraph.edge_counts[hop], ends))
        block = dgl.create_block(
            {
                name: _csc(
                    subgraph.sources[kind][spans[kind]],
                    subgraph.destinations[kind][spans[kind]],
                    destinations[vertex_names.index(name[2])],
                )
                for kind, name in enumerate(edge_names)
            },
            dict(zip(vertex_names, sources, strict=True)),
            dict(zip(vertex_names, destinations, strict=True)),
            node_count_check=False,
        )
        for kind, name in enumerate(vertex_names):
            vertices = torch.from_numpy(subgraph.vertices[kind])
            block.srcnodes[name].data[dgl.NID] = vertices[: sources[kind]]
            block.dstnodes[name].data[dgl.NID] = vertices[: destinations[kind]]
        for kind, weights in enumerate(subgraph.weights):
            block.edges[edge_names[kind]].data["weight"] = torch.from_numpy(weights[spans[kind]])
        for kind, indices in enumerate(subgraph.edge_indices):
            data = block.edges[edge_names[kind]].data
            data[dgl.EID] = own = torch.from_numpy(indices[spans[kind]])
            if self._edge_data and (rows := self._edge_data.gather(kind, own)) is not None:
                data["feat"] = rows
        return block

    def _attach(self, side: Any, stored: str, name: str) -> None:
        for kind, vertex_type in enumerate(self._vertex_names()):
            if stored in self._data.names(kind):
                data = side[vertex_type].data
                data[name] = self._data.gather(kind, stored, data[dgl.NID])


def _csc(sources: Array, destinations: Array, count: int) -> tuple[str, Any]:
    """The format that DGL's layers compute with, for edges in the order of their destinations."""
    offsets = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(destinations, minlength=count), out=offsets[1:])
    edge_ids = torch.empty(0, dtype=torch.int64)  # Stands for 0, 1, 2...
    return "csc", (torch.from_numpy(offsets), torch.from_numpy(sources), edge_ids)


def _check_torch_keywords(keywords: Mapping[str, Any]) -> None:
    """DGL passes the keywords that it does not know to PyTorch's DataLoader."""
    for name, value in keywords.items():
        if name in ("sampler", "batch_sampler", "collate_fn"):
            require(name, value, (None,), "the loader makes the batches itself")
        elif name not in (*WORKER_KEYWORDS, "pin_memory", "pin_memory_device"):
            raise TypeError(f"DataLoader got an unexpected keyword argument {name!r}")


def _check_sampler(sampler: Any) -> None:
    # A subclass may sample in any way.
    if type(sampler) not in (
        dgl.dataloading.NeighborSampler,
        dgl.dataloading.MultiLayerFullNeighborSampler,
    ):
        raise InvalidInputError(
            f"graph_sampler is a {type(sampler).__name__}; it must be a NeighborSampler, or fanouts"
        )
    require("edge_dir", sampler.edge_dir, ("in",), "the samplers draw in-edges")
    require("replace", sampler.replace, (False,), "the samplers draw without replacement")
    require("prob or mask", sampler.prob, (None, "weight"), "the samplers draw by no other data")
    for keyword, known in (
        ("prefetch_node_feats", ("feat",)),
        ("prefetch_labels", ("label",)),
        ("prefetch_edge_feats", ("feat", "weight")),
    ):
        for name in _prefetched(getattr(sampler, keyword)):
            require(f"a name in {keyword}", name, known, "blocks have no other")


def _prefetched(asked: Any) -> list[Any]:
    """`asked` is a list of names, or a dict of such lists by type."""
    lists = asked.values() if isinstance(asked, Mapping) else [asked]
    return [name for names in lists for name in names]


def _share_of_rank(count: int, drop_last: bool) -> Array:
    """Places among the seeds. All ranks get as many, lest one wait for ever in an all-reduce."""
    rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
    size = count // ranks if drop_last else -(-count // ranks)
    return np.arange(rank * size, (rank + 1) * size) % max(1, count)
