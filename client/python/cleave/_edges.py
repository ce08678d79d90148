"""A dataset's edges, between the store's order and that of `Dataset.edge_index`.

The store sends the edges that carry messages into one vertex type together, by destination and
whatever their own types. An edge's *position* is its place in that stream. Its *index* is its
column in `Dataset.edge_index` for its type, which the loaders give as `e_id` or `dgl.EID`.
"""

import io
import itertools
import math
import tempfile
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._columns import Array, joined, to_arrow
from cleave._ids import from_stored
from cleave._protocol import Message, message

if TYPE_CHECKING:
    from cleave.dataset import Dataset


def _id_source(stored: Message, edge_type: int) -> Message | None:
    """The type whose ids these edges have: their own, or that of which they are added reverses."""
    own = stored.edge_types[edge_type]
    originals = [
        one for one in stored.edge_types if own.reverses_added and f"rev_{one.name}" == own.name
    ]
    return next((one for one in [own, *originals] if one.has_ids), None)


class InEdges:
    """The edges that carry messages into one vertex type. The arrays are by position."""

    def __init__(self, dataset: "Dataset", vertex_type: int) -> None:
        self._dataset = dataset
        self._selection = dataset._selection(vertex_type)
        has_ids = any(kind.has_ids for kind in dataset._stored.edge_types)
        pieces = dataset._read("ReadTopology", selection=self._selection, with_labels=has_ids)
        self.degrees = joined(pieces, "edge_counts", "<i8")  # By stable id.
        self.sources = joined(pieces, "sources", "<i8")
        self._types = joined(pieces, "edge_types", "<i4")
        self._added = joined(pieces, "added", "u1")
        self._ids: pa.ChunkedArray | None = None

    def positions(self, edge_type: int) -> Array:
        """Those of one type's edges, by index."""
        own = np.arange(len(self.sources))
        if len(self._types):
            own = own[self._types == edge_type]
        if (ids := self.ids(edge_type, own)) is None:
            return own
        # Arrow sorts UUIDs only as their bytes.
        keys = pa.table({"added": self._added[own], "id": getattr(ids, "storage", ids)})
        # The sort is stable, so edges that share an id stay in the store's order.
        order = pc.sort_indices(keys, [("added", "ascending"), ("id", "ascending")])
        return own[np.asarray(order, np.int64)]

    def ids(self, edge_type: int, positions: Array) -> pa.Array | None:
        """The user's ids of some edges of that type, if it has any."""
        source = _id_source(self._dataset._stored, edge_type)
        if source is None:
            return None
        if self._ids is None:
            self._ids = self._dataset._connection.retry(self._read_ids)
        ids = self._ids.take(positions).combine_chunks()
        # All are sent as text if any type's are.
        kind = pa.large_string() if source.rows.text_ids else pa.int64()
        return from_stored(ids.cast(kind), source.rows.id_type)

    def _read_ids(self) -> pa.ChunkedArray:
        # Encoders without columns leave the features out.
        pieces = self._dataset._connection.stream(
            "GraphStoreService.ReadEdgeFeatures",
            selection=self._selection,
            encoders=message("Encoders"),
            with_ids=True,
        )
        chunks = [to_arrow(piece.ids) for piece in pieces if piece.ids.kind]
        is_text = any(pa.types.is_string(chunk.type) for chunk in chunks)
        kind = pa.large_string() if is_text else pa.int64()
        return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)


@dataclass(frozen=True)
class EdgeNumbering:
    """Between the positions and the indices of the edges into one vertex type."""

    starts: Array  # By stable id, the position of a vertex's first in-edge.
    indices: Array  # By position.
    positions: dict[int, Array]  # By edge type, and then by index.

    @classmethod
    def read(cls, dataset: "Dataset", vertex_type: int) -> "EdgeNumbering":
        edges = InEdges(dataset, vertex_type)
        count = len(edges.sources)
        dtype = np.int32 if count <= np.iinfo(np.int32).max else np.int64
        positions = {
            number: edges.positions(number).astype(dtype)
            for number, kind in enumerate(dataset._stored.edge_types)
            if kind.to == vertex_type
        }
        indices = np.empty(count, dtype)
        for own in positions.values():
            indices[own] = np.arange(len(own))
        return cls(edges.degrees.cumsum() - edges.degrees, indices, positions)

    def find(self, destinations: Array, places: Array) -> Array:
        """The indices of the edges that have those places among those stable ids' in-edges."""
        return self.indices.take(self.starts.take(destinations) + places).astype(np.int64)


def has_edge_features(dataset: "Dataset") -> bool:
    """Whether the rows of `read_edge_features` have any values."""
    if dataset._encoders is None:
        return bool(dataset._stored.edge_features.feature_width)
    return bool(dataset._encoders.edge_features.columns)


def read_edge_features(
    dataset: "Dataset", vertex_type: int, count: int, most_bytes: float = math.inf
) -> Array:
    """Rows by position, for the `count` edges into a vertex type.

    If they take more than `most_bytes`, they are mapped from a temporary file.
    """
    if not has_edge_features(dataset):
        return np.empty((count, 0), np.float32)

    def read() -> Array:
        pieces = dataset._connection.stream(
            "GraphStoreService.ReadEdgeFeatures",
            selection=dataset._selection(vertex_type),
            encoders=dataset._encoders,
        )
        first = next(pieces)
        shape = count, first.width
        parts = (piece.features for piece in itertools.chain([first], pieces))
        if 4 * math.prod(shape) <= max(0, most_bytes):
            memory = io.BytesIO()
            memory.writelines(parts)
            return np.frombuffer(memory.getbuffer(), "<f4").reshape(shape)
        # The mapping keeps the file's data after it is closed.
        with tempfile.TemporaryFile() as file:
            file.writelines(parts)
            file.flush()
            return np.memmap(file, "<f4", "r", shape=shape)

    return dataset._connection.retry(read)
