"""DGL's blocks from a Cleave dataset.

for input_nodes, output_nodes, blocks in cleave.dgl.DataLoader(dataset, "train", [10, 15]):
    model(blocks, blocks[0].srcdata["feat"])
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import dgl
import numpy as np
import torch

from cleave._columns import Array
from cleave._epochs import Epochs
from cleave._sampling import Names, Sampling, Seeds, Subgraph
from cleave._vertex_data import DEFAULT_CACHE_BYTES, VertexData, indices_of, random_seed, shuffler
from cleave.dataset import Dataset


class DataLoader:
    """Yields (input_nodes, output_nodes, blocks), as dgl.dataloading.DataLoader does.

    `indices` is indices, a mask, or "train", "val" or "test"; with types, a dict of those.
    `fanouts` is in DGL's order, from the input layer to the seeds; each may be a dict by edge type.
    The first block's sources have "feat", and the last's destinations "label". `with_weights` gives
    the edges "weight". The other keywords are as for cleave.pyg.NeighborLoader.
    """

    def __init__(
        self,
        dataset: Dataset,
        indices: Any,
        fanouts: Sequence[int | Mapping[Any, int]],
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        device: Any = "cpu",
        sampler_type: str = "neighbor",
        seed: int | None = None,
        with_weights: bool = False,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
    ) -> None:
        self._names = Names(dataset)
        self._data = VertexData.of(dataset, cache_bytes)
        self._device = device
        by_type = indices if isinstance(indices, Mapping) else {None: indices}
        seeds = {
            kind: _indices(dataset, kind, given)
            for name, given in by_type.items()
            for kind in [self._names.vertex_type(name)]
        }
        self._seeds = np.concatenate(list(seeds.values()))
        self._seed_types = np.repeat(list(seeds), [len(own) for own in seeds.values()])
        places = range(len(self._seeds))
        order = (
            torch.utils.data.RandomSampler(places, generator=shuffler(seed))
            if shuffle and places
            else places
        )
        self._batches = torch.utils.data.BatchSampler(order, batch_size, drop_last)
        self._sampling = Sampling(
            dataset,
            [self._names.for_each_edge_type(fanout) for fanout in reversed(fanouts)],
            sampler=sampler_type,
            seed=random_seed() if seed is None else seed,
            blocks=True,
            with_weights=with_weights,
        )
        self._epochs = Epochs(self._batches, self._draw, may_run_ahead=True)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[tuple[Any, Any, list[Any]]]:
        for subgraph in self._epochs:
            blocks = [
                self._block(subgraph, hop) for hop in reversed(range(len(subgraph.edge_counts)))
            ]
            self._attach(blocks[0].srcnodes, "x", "feat")
            self._attach(blocks[-1].dstnodes, "y", "label")
            blocks = [block.to(self._device) for block in blocks]
            yield blocks[0].srcdata[dgl.NID], blocks[-1].dstdata[dgl.NID], blocks

    def _draw(self, batches: Iterable[list[int]]) -> Iterator[Subgraph]:
        return self._sampling.draw(map(self._seeds_at, batches))

    def _seeds_at(self, places: list[int]) -> Seeds:
        seeds, types = self._seeds[places], self._seed_types[places]
        return {int(kind): seeds[types == kind] for kind in np.unique(types)}

    def _vertex_names(self) -> list[str]:
        return self._names.vertices if self._names.typed else ["_N"]

    def _block(self, subgraph: Subgraph, hop: int) -> Any:
        vertex_names = self._vertex_names()
        edge_names = self._names.edges if self._names.typed else [("_N", "_E", "_N")]
        destinations, sources = subgraph.vertex_counts.cumsum(axis=0)[hop : hop + 2].tolist()
        ends = subgraph.edge_counts.cumsum(axis=0)[hop]
        spans = list(map(slice, ends - subgraph.edge_counts[hop], ends))
        block = dgl.create_block(
            {
                name: (
                    torch.from_numpy(subgraph.sources[kind][spans[kind]]),
                    torch.from_numpy(subgraph.destinations[kind][spans[kind]]),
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
        return block

    def _attach(self, side: Any, stored: str, name: str) -> None:
        for kind, vertex_type in enumerate(self._vertex_names()):
            if stored in self._data.names(kind):
                data = side[vertex_type].data
                data[name] = self._data.gather(kind, stored, data[dgl.NID])


def _indices(dataset: Dataset, kind: int, given: Any) -> Array:
    array: Array = indices_of(dataset, kind, given).numpy()
    return np.flatnonzero(array) if array.dtype == bool or array.size == 0 else array
