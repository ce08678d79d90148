"""The times of a dataset's vertices and edges, for the loaders."""

import functools
from collections.abc import Iterator

import numpy as np

from cleave._columns import Array, joined
from cleave.dataset import Dataset

# The time of a vertex or an edge that has always existed.
TIMELESS = np.iinfo(np.int64).min


class StoredTimes:
    """Each is read when it is first needed."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._vertices: dict[int, Array] = {}
        self._edges: dict[int, Array] = {}
        self._latest_read = int(TIMELESS)
        stored = dataset._stored
        self.exist: bool = any(kind.timed for kind in (*stored.vertex_types, *stored.edge_types))

    def of_vertices(self, kind: int) -> Array | None:
        """By index."""
        dataset = self._dataset
        if kind not in self._vertices and dataset.vertex_types[kind].timed:
            pieces = dataset._read(
                "ReadVertices", dataset=dataset._ref, vertex_type=kind, with_times=True
            )
            self._vertices[kind] = joined(pieces, "times", "<i8")[dataset._numbering(kind).stable]
        return self._vertices.get(kind)

    def of_edges(self, kind: int) -> Array | None:
        """By index."""
        dataset = self._dataset
        stored = dataset._stored.edge_types[kind]
        if kind not in self._edges and stored.timed:
            runs = dataset._connection.retry(lambda: list(self._into(stored.to, held_out=False)))
            positions = dataset._edge_numbering(stored.to).positions[kind]
            self._edges[kind] = np.concatenate([np.empty(0, np.int64), *runs])[positions]
        return self._edges.get(kind)

    @functools.cached_property
    def present(self) -> int:
        """The latest of all."""
        self.any_from(np.iinfo(np.int64).max)
        return self._latest_read

    def any_from(self, time: int) -> bool:
        """Whether any is that late. It stops reading at the first that is."""

        def search() -> bool:
            for run in self._all():
                self._latest_read = max(self._latest_read, int(run.max(initial=TIMELESS)))
                if self._latest_read >= time:
                    return True
            return False

        return self._latest_read >= time or self._dataset._connection.retry(search)

    def _all(self) -> Iterator[Array]:
        kinds = range(len(self._dataset.vertex_types))
        yield from (own for own in map(self.of_vertices, kinds) if own is not None)
        for kind in {edges.to for edges in self._dataset._stored.edge_types if edges.timed}:
            yield from self._into(kind, held_out=False)
            yield from self._into(kind, held_out=True)

    def _into(self, kind: int, *, held_out: bool) -> Iterator[Array]:
        """Those of the edges into a vertex type, by position, a run at a time."""
        dataset = self._dataset
        timed = np.array([own.timed for own in dataset._stored.edge_types])
        for piece in dataset._connection.stream(
            "GraphStoreService.ReadTopology",
            selection=dataset._selection(kind),
            with_times=True,
            held_out=held_out,
        ):
            times = joined([piece], "times", "<i8")
            if not timed.all():
                times[~timed[joined([piece], "edge_types", "<i4")]] = TIMELESS
            yield times
