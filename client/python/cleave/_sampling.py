"""Subgraphs from Cleave's samplers, under a Dataset's indices."""

import itertools
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cleave._columns import Array
from cleave._edge_tables import EdgeType
from cleave._protocol import Message
from cleave.dataset import Dataset
from cleave.errors import CleaveError, InvalidInputError

# A batch's vertices and times, as the protocol has them.
_Encoded = tuple[bytes, bytes | None]
_SEEDS_PER_CALL = 1 << 18
_BATCHES_PER_CALL = 64


@dataclass(frozen=True)
class Seeds:
    """One batch. Both are by the number of a vertex type."""

    indices: Mapping[int, Array]
    times: Mapping[int, Array] | None = None


@dataclass(frozen=True)
class Subgraph:
    """Lists are by type. An edge's ends are places in `vertices`, which has the seeds first."""

    vertices: list[Array]
    seeds: list[Array]  # Empty without times. For each vertex, its seed's place in the batch.
    sources: list[Array]
    destinations: list[Array]
    weights: list[Array]  # Empty unless they were asked for.
    edge_indices: list[Array]  # Likewise. They are columns of Dataset.edge_index.
    vertex_counts: Array  # For the seeds and then each hop, by type.
    edge_counts: Array  # For each hop, by type.


class Names:
    """The types as PyG and DGL take them: none for a plain graph, and otherwise none empty."""

    def __init__(self, dataset: Dataset) -> None:
        if not isinstance(dataset, Dataset):
            raise InvalidInputError("this takes a Dataset, which cleave.import_dataset makes")
        self.vertices = [kind.name or "node" for kind in dataset.vertex_types]
        self.edges = [
            (one or "node", name or "to", other or "node")
            for one, name, other in dataset.edge_types
        ]
        self.typed = any(kind.name for kind in dataset.vertex_types) or any(
            map(any, dataset.edge_types)
        )

    def vertex_type(self, name: str | None) -> int:
        if name is None and len(self.vertices) == 1:
            return 0
        if name is None or name not in self.vertices:
            raise InvalidInputError(
                f"the vertex type is {name!r}; it must be one of {self.vertices}"
            )
        return self.vertices.index(name)

    def for_each_edge_type(self, value: Any) -> list[Any]:
        """`value` is for all, or a dict by (from, name, to) or by name."""
        if not isinstance(value, Mapping):
            return [value] * len(self.edges)
        known: set[EdgeType | str] = {*self.edges, *(kind[1] for kind in self.edges)}
        if set(value) - known or any(
            kind not in value and kind[1] not in value for kind in self.edges
        ):
            raise InvalidInputError(f"fanouts by type must be for exactly these: {self.edges}")
        return [value.get(kind, value.get(kind[1])) for kind in self.edges]


class _Answer:
    """Undoes the packing of subgraphs into messages."""

    def __init__(self, pieces: Iterator[Message]) -> None:
        self._pieces = pieces
        self._shapes: deque[Message] = deque()
        self._words: Array = np.empty(0, "<i4")

    def next_shape(self) -> Message:
        while not self._shapes:
            self._read()
        return self._shapes.popleft()

    def next_array(self, size: int) -> Array:
        runs = []
        while size > len(self._words):
            runs.append(self._words)
            size -= len(self._words)
            self._read()
        last, self._words = self._words[:size], self._words[size:]
        return np.concatenate([*runs, last]) if runs else last

    def _read(self) -> None:
        piece = next(self._pieces, None)
        if piece is None:
            raise CleaveError("the sampler sent too little")
        self._shapes.extend(piece.shapes)
        self._words = np.frombuffer(piece.data, "<i4")


class Sampling:
    """`fanouts` has for each hop, from the seeds outward, one for each edge type.

    Each batch is a new step, so the same seed gives the same run of subgraphs.
    """

    def __init__(
        self,
        dataset: Dataset,
        fanouts: Sequence[Sequence[int]],
        *,
        sampler: str,
        seed: int,
        blocks: bool,
        with_weights: bool,
        with_edge_ids: bool,
        window: int,
        expects_times: bool,
    ) -> None:
        self._dataset = dataset
        self._with_weights = with_weights
        self._step = 0
        self._request = {
            "dataset": dataset._ref,
            "sampler": sampler,
            "fanouts": [operator.index(fanout) for hop in fanouts for fanout in hop],
            "blocks": blocks,
            "with_weights": with_weights,
            "with_places": with_edge_ids,
            "seed": seed,
            "window": window,
        }
        counts = [kind.count for kind in dataset._stored.vertex_types]
        self._starts = [0, *itertools.accumulate(counts)]
        # Refuses bad settings now, and has the sampler load the graph.
        empty = {"batches": [b""], "times": [b""]} if expects_times else {}
        list(dataset._connection.stream("SamplingService.Sample", **self._request, **empty))
        # For each edge type: its destinations' type, and the numbering of the edges into that.
        self._edge_numberings = [
            (kind.to, dataset._edge_numbering(kind.to))
            for kind in dataset._stored.edge_types
            if with_edge_ids
        ]

    def draw(self, batches: Iterable[Seeds]) -> Iterator[Subgraph]:
        """The sampler works ahead of the caller. If it is lost, another goes on."""
        encoded = map(self._encode, batches)
        while group := self._take_group(encoded):
            self._step += len(group)
            yield from self._draw_group(group, self._step - len(group))

    def _encode(self, seeds: Seeds) -> _Encoded:
        vertices = b"".join(
            (self._dataset._stable(kind, indices) + self._starts[kind]).astype("<i4").tobytes()
            for kind, indices in seeds.indices.items()
        )
        if seeds.times is None:
            return vertices, None
        times = (seeds.times[kind].astype("<i8").tobytes() for kind in seeds.indices)
        return vertices, b"".join(times)

    @staticmethod
    def _take_group(encoded: Iterator[_Encoded]) -> deque[_Encoded]:
        group: deque[_Encoded] = deque()
        seeds = 0
        for batch in encoded:
            group.append(batch)
            seeds += len(batch[0]) // 4
            if seeds >= _SEEDS_PER_CALL or len(group) == _BATCHES_PER_CALL:
                break
        return group

    def _draw_group(self, waiting: deque[_Encoded], first_step: int) -> Iterator[Subgraph]:
        end_step = first_step + len(waiting)
        connection = self._dataset._connection

        def resume() -> Iterator[Subgraph]:
            step = end_step - len(waiting)
            pieces = connection.stream(
                "SamplingService.Sample",
                first_step=step,
                batches=[vertices for vertices, _ in waiting],
                times=[times for _, times in waiting if times is not None],
                **self._request,
            )
            answer = _Answer(pieces)
            while waiting:
                subgraph = self._decode(answer, timed=waiting[0][1] is not None)
                waiting.popleft()
                yield subgraph

        return connection.through_outages(resume)

    def _decode(self, answer: _Answer, *, timed: bool) -> Subgraph:
        dataset, shape = self._dataset, answer.next_shape()
        vertex_counts = np.array(shape.vertex_counts[:]).reshape(-1, len(dataset.vertex_types))
        edge_counts = np.array(shape.edge_counts[:]).reshape(-1, len(dataset.edge_types))
        per_edge = 2 + bool(self._with_weights) + bool(self._edge_numberings)
        stable = [answer.next_array(size) for size in vertex_counts.sum(axis=0).tolist()]
        seeds = [answer.next_array(len(own)).astype(np.int64) for own in stable if timed]
        edges = [
            answer.next_array(size)
            for size in edge_counts.sum(axis=0).tolist()
            for _ in range(per_edge)
        ]
        destinations = [own.astype(np.int64) for own in edges[1::per_edge]]
        places = edges[per_edge - 1 :: per_edge]
        return Subgraph(
            [dataset._numbering(kind).indices_of(vertices) for kind, vertices in enumerate(stable)],
            seeds,
            [sources.astype(np.int64) for sources in edges[0::per_edge]],
            destinations,
            [weights.view("<f4").copy() for weights in edges[2::per_edge]]
            if self._with_weights
            else [],
            [
                numbering.find(stable[to].take(destinations[kind]), places[kind])
                for kind, (to, numbering) in enumerate(self._edge_numberings)
            ],
            vertex_counts,
            edge_counts,
        )
