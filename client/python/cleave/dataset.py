"""A stored graph."""

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._columns import Array, class_names, joined, to_arrow
from cleave._connection import Connection
from cleave._edges import EdgeNumbering, InEdges, read_edge_features
from cleave._encoders import encoders_of
from cleave._ids import from_stored, read_ids, to_numpy
from cleave._protocol import CHUNK_BYTES, KINDS, LEFT_OUT, SPLITS, Message
from cleave._settings import flatten, to_config
from cleave._warnings import warn
from cleave.errors import InvalidInputError, NotFoundError

_FP16, _BF16 = 1, 2
_PARTS, _POSITIONS = 1, 2


@dataclass(frozen=True)
class Column:
    """A feature column, whose `kind` is number, category, text, timestamp or vector.

    `width` is its share of a stored row of features, in which only numbers and vectors lie.
    `left_out` is "identifier", "empty" or "time" if it is no input of a model. `text_model` names
    the pretrained model that made a vector from text.
    """

    name: str
    kind: str
    width: int
    left_out: str | None = None
    text_model: str | None = None


def _columns(stored: Message) -> list[Column]:
    kinds = {number: name for name, number in KINDS.items()}
    if stored.columns or not stored.feature_width:
        return [
            Column(
                column.name,
                kinds.get(column.kind, "unknown"),
                column.width,
                LEFT_OUT.get(column.left_out),
                column.text_model or None,
            )
            for column in stored.columns
        ]
    # A dataset of format 1 has only names.
    if len(stored.feature_columns) == stored.feature_width:
        return [Column(name, "number", 1) for name in stored.feature_columns]
    return [Column(", ".join(stored.feature_columns), "vector", stored.feature_width)]


def _split_sizes(stored: Message) -> dict[str, int]:
    return {split: getattr(stored.splits, split) for split in SPLITS}


@dataclass(frozen=True)
class VertexType:
    """`feature_width` is that of the rows of `Dataset.features`.

    `split_columns` names its splits if it has several, for `Dataset.with_split`. `timed` says
    whether the vertices have times. With `targets`, which counts those, the labels and splits are
    the targets' and not the vertices'.
    """

    name: str
    count: int
    feature_width: int
    feature_columns: list[str]
    classes: list[int] | list[str]
    value_names: list[str]
    splits: dict[str, int]
    columns: list[Column]
    split_columns: list[str] = field(default_factory=list)
    timed: bool = False
    targets: int = 0

    def _as_labels(self, stored: Array) -> Array:
        """As `Dataset.labels` gives them, from rows of values or else indices into `classes`."""
        if self.value_names:
            # The items of a list are named by their places, and a lone column by its heading.
            is_list = len(self.value_names) > 1 or self.value_names == ["0"]
            return stored if is_list else stored[:, 0]
        classes = self.classes
        plain = all(isinstance(name, int) and name >= 0 for name in classes)
        # -1 and 1 are plainly two classes, but in other company -1 may have meant no label.
        if not plain and isinstance(classes[0], int) and classes != [-1, 1]:
            warn(
                f"the label {classes[0]} is negative, so labels are indices into the classes; "
                "import no label as empty, and quantities with values=True"
            )
        names = np.array([*(classes if plain else range(len(classes))), -1], np.int64)
        labels: Array = names[stored]
        return labels


@dataclass(frozen=True)
class Compaction:
    """What `Client.compact` did. The bytes are those of all versions and their layouts."""

    bytes_before: int
    bytes_after: int
    versions_freed: int
    versions_kept: int
    appends_merged: int


@dataclass(frozen=True)
class _Numbering:
    """Between stable ids and indices."""

    stable: Array  # By index.
    indices: Array  # By stable id; -1 for a vertex that was removed.

    @classmethod
    def of(cls, stable: Array, count: int) -> "_Numbering":
        indices = np.full(count, -1)
        indices[stable] = np.arange(len(stable))
        return cls(stable, indices)

    @functools.cached_property
    def _is_identity(self) -> bool:
        return np.array_equal(self.indices, np.arange(len(self.indices)))

    def indices_of(self, stable: Array) -> Array:
        """int64. Most datasets are in the store's order, which saves a cache miss for each."""
        return stable.astype(np.int64) if self._is_identity else self.indices.take(stable)


class Dataset:
    """One version of a stored graph.

    Its arrays have a row for each vertex of a type, in the order of `ids`, and a vertex's index is
    its place there. `vertex_type` may be left out where there is only one. `repeated` says that
    the import which gave it stored nothing, since this version had its rows already.
    """

    def __init__(
        self,
        connection: Connection,
        stored: Message,
        delete: Callable[[str], None],
        orders: Mapping[str, Any] | None = None,
    ) -> None:
        self.name: str = stored.ref.name
        self.version: int = stored.ref.version
        self.repeated = False
        self.split: str | None = None
        self.vertex_types = [
            VertexType(
                kind.name,
                kind.count - kind.removed,
                kind.feature_width,
                list(kind.feature_columns),
                class_names(kind.classes, kind.text_classes),
                list(kind.value_names),
                _split_sizes(kind),
                _columns(kind),
                [split.name for split in kind.split_columns],
                kind.timed,
                kind.targets,
            )
            for kind in stored.vertex_types
        ]
        names = [kind.name for kind in stored.vertex_types]
        # The count of each (from, name, to), held-out edges included.
        self.edge_types: dict[tuple[str, str, str], int] = {
            (names[getattr(kind, "from")], kind.name, names[kind.to]): kind.count
            for kind in stored.edge_types
        }
        # The feature columns of all edge types together.
        self.edge_columns = _columns(stored.edge_features)
        self._connection = connection
        self._delete = delete
        self._stored = stored
        self._ref = {
            "name": self.name,
            "version": self.version,
            "created_unix_ms": stored.created_unix_ms,
        }
        self._orders = dict(orders or {})
        self._numberings: dict[int, _Numbering] = {}
        self._edge_numberings: dict[int, EdgeNumbering] = {}
        self._encoders: Message | None = None

    def __repr__(self) -> str:
        vertices = sum(kind.count for kind in self.vertex_types)
        edges = sum(self.edge_types.values())
        size = f"{vertices:,} vertices, {edges:,} edges"
        return f"<Dataset {self.name!r}, version {self.version}: {size}>"

    @property
    def stored_bytes(self) -> int:
        """What all versions of this name and their layouts take: now, or when it was listed."""
        # Only a listing has it.
        if self._stored.stored_bytes:
            return int(self._stored.stored_bytes)
        self._connection.call("CatalogService.GetDataset", dataset=self._ref)
        pages = self._connection.pages("CatalogService.ListDatasets")
        listed = (one for page in pages for one in page.datasets if one.ref.name == self.name)
        return next((one.stored_bytes for one in listed), 0)

    def in_order(self, ids: Any, vertex_type: str | None = None) -> "Dataset":
        """The same graph, with a type's vertices in the order of `ids`, which has each once."""
        kind = self._type(vertex_type)
        order, _ = read_ids(ids)
        ordered = copy.copy(self)
        ordered._orders = self._orders | {self.vertex_types[kind].name: order}
        ordered._numberings = {}
        ordered._numbering(kind)
        return ordered

    def with_split(self, name: str) -> "Dataset":
        """The same graph, whose masks, loaders and jobs use that one of its split columns."""
        known = sorted({split for kind in self.vertex_types for split in kind.split_columns})
        if name not in known:
            choices = f"it must be one of {known}" if known else "the dataset has only one"
            raise NotFoundError(f"the split column is {name!r}; {choices}")
        view = copy.copy(self)
        view.split = name
        view._ref = self._ref | {"split": name}
        view._stored = self._connection.call("CatalogService.GetDataset", dataset=view._ref).dataset
        view.vertex_types = [
            replace(described, splits=_split_sizes(stored))
            for described, stored in zip(self.vertex_types, view._stored.vertex_types, strict=True)
        ]
        return view

    def encoded(self, model: Any) -> "Dataset":
        """The same graph, whose `features`, `edge_features` and loaders give a model's inputs.

        `model` is Results, or the path of saved results or of a safetensors file. The store applies
        its encoders by column name, and refuses a column that is missing or of another kind. A
        model without encoders takes the features as they are stored.
        """
        view = copy.copy(self)
        view._encoders = encoders_of(getattr(model, "model", model))
        view.vertex_types = [
            replace(described, feature_width=view._ask_width(kind))
            for kind, described in enumerate(self.vertex_types)
        ]
        return view

    def ids(self, vertex_type: str | None = None) -> Array:
        """In the order of the table or the Data that was imported, and otherwise ascending."""
        kind = self._type(vertex_type)
        id_type = self._stored.vertex_types[kind].id_type
        ids = self._read_ids(kind).take(self._numbering(kind).stable)
        return to_numpy(from_stored(ids, id_type))

    def features(self, indices: Any = None, vertex_type: str | None = None) -> Array:
        """float32 rows: of all vertices, or of some.

        They are the numbers and vectors as stored, with NaN for a gap, unless this is `encoded`.
        """
        kind = self._type(vertex_type)
        return self._read_rows(kind, self._stable(kind, indices), values=False)

    def labels(self, vertex_type: str | None = None) -> Array:
        """Classes, with -1 for none; or float32 values, with NaN, in rows if they were lists.

        A class is the label itself if all are integers from 0 up, and otherwise its index in
        `classes`.
        """
        kind = self._type_with_own_labels(vertex_type)
        stable, described = self._numbering(kind).stable, self.vertex_types[kind]
        if described.value_names:
            return described._as_labels(self._read_rows(kind, stable, values=True))
        return described._as_labels(joined(self._read_vertices(kind), "labels", "<i4")[stable])

    def mask(self, split: str, vertex_type: str | None = None) -> Array:
        """Whether each vertex has a label and is in "train", "val" or "test"."""
        if split not in SPLITS:
            raise InvalidInputError(f"the split is {split!r}; it must be train, val or test")
        kind = self._type_with_own_labels(vertex_type)
        splits = joined(self._read_vertices(kind), "splits", "u1")
        mask: Array = splits[self._numbering(kind).stable] == SPLITS[split]
        return mask

    def edge_index(self, edge_type: tuple[str, str, str] | None = None) -> Array:
        """The sources' indices over the destinations', of the edges that carry messages.

        An edge's index is its column here. Edges with ids are in the order of those, and added
        reverses then come last. Others are in the store's order, which the version fixes.
        """
        number, destination = self._edge_type(edge_type)
        source = getattr(self._stored.edge_types[number], "from")
        edges = InEdges(self, destination)
        own = edges.positions(number)
        destinations = np.repeat(self._numbering(destination).indices, edges.degrees)
        return np.stack([self._numbering(source).indices[edges.sources[own]], destinations[own]])

    def edge_ids(self, edge_type: tuple[str, str, str] | None = None) -> Array:
        """The user's id of each edge of `edge_index`. An added reverse has its original's."""
        number, destination = self._edge_type(edge_type)
        edges = InEdges(self, destination)
        if (ids := edges.ids(number, edges.positions(number))) is None:
            raise NotFoundError("these edges have no ids; import them with a column 'id'")
        return to_numpy(ids)

    def edge_features(self, edge_type: tuple[str, str, str] | None = None) -> Array:
        """A float32 row for each edge of `edge_index`.

        It has the numbers and vectors of `edge_columns`, with NaN for a gap, unless this is
        `encoded`.
        """
        number, destination = self._edge_type(edge_type)
        edges = InEdges(self, destination)
        rows = read_edge_features(self, destination, len(edges.sources))
        return rows.take(edges.positions(number), axis=0)

    def partition(
        self, parts: int, method: str = "multilevel", **settings: Any
    ) -> Array | dict[str, Array]:
        """Each vertex's part; by type where there are several. `settings` are a job's keys."""
        chosen = {"parallel.partitioner": method, "parallel.workers": parts}
        return self._layout(flatten(settings) | chosen, _PARTS)

    def order(self, method: str = "rabbit", **settings: Any) -> Array | dict[str, Array]:
        """Each vertex's position from 0, as `partition` gives parts. Its argsort lists them."""
        chosen = {"parallel.partitioner": "hash", "parallel.order": method}
        return self._layout(flatten(settings) | chosen, _POSITIONS)

    def delete(self) -> None:
        """Frees every version of this name."""
        self._connection.call("CatalogService.GetDataset", dataset=self._ref)
        self._delete(self.name)

    def _layout(self, flat: Mapping[str, Any], rows: int) -> Array | dict[str, Array]:
        config = to_config({**flat, "dataset": self._ref})
        pieces = [
            piece.rows
            for piece in self._connection.stream(
                "LayoutService.MakeLayout", config=config, rows=rows
            )
            if piece.HasField("rows")
        ]
        arrays = {}
        for kind, described in enumerate(self.vertex_types):
            own = [
                piece
                for piece in pieces
                if len(self.vertex_types) == 1 or piece.vertex_type == described.name
            ]
            ids = self._read_ids(kind).take(self._numbering(kind).stable)
            listed = pa.chunked_array(
                [to_arrow(piece.ids).cast(ids.type) for piece in own], ids.type
            )
            places = pc.index_in(ids, listed).to_numpy()
            arrays[described.name] = joined(own, "values", "<i4")[places].astype(np.int64)
        if rows == _POSITIONS and any(kind.removed for kind in self._stored.vertex_types):
            taken = np.sort(np.concatenate(list(arrays.values())))
            arrays = {name: np.searchsorted(taken, own) for name, own in arrays.items()}
        return arrays if len(arrays) > 1 else arrays[self.vertex_types[0].name]

    def _type(self, name: str | None) -> int:
        names = [kind.name for kind in self.vertex_types]
        if name is None and len(names) == 1:
            return 0
        if name is None or name not in names:
            raise NotFoundError(f"the vertex type is {name!r}; it must be one of {names}")
        return names.index(name)

    def _type_with_own_labels(self, name: str | None) -> int:
        kind = self._type(name)
        if self.vertex_types[kind].targets:
            raise InvalidInputError(
                "these vertices have no labels or splits of their own; their targets have those"
            )
        return kind

    def _edge_type(self, name: tuple[str, str, str] | None) -> tuple[int, int]:
        """Its number, and that of its destinations' type."""
        types = list(self.edge_types)
        if name not in types and (name is not None or len(types) != 1):
            raise NotFoundError(f"the edge type is {name!r}; it must be one of {types}")
        number = 0 if name is None else types.index(name)
        return number, self._stored.edge_types[number].to

    def _edge_numbering(self, kind: int) -> EdgeNumbering:
        if kind not in self._edge_numberings:
            self._edge_numberings[kind] = EdgeNumbering.read(self, kind)
        return self._edge_numberings[kind]

    def _numbering(self, kind: int) -> _Numbering:
        if kind not in self._numberings:
            count = self._stored.vertex_types[kind].count
            self._numberings[kind] = _Numbering.of(self._find_order(kind), count)
        return self._numberings[kind]

    def _find_order(self, kind: int) -> Array:
        stored = self._stored.vertex_types[kind]
        live = np.arange(stored.count)
        if stored.removed:
            live = np.delete(live, joined(self._read_vertices(kind), "removed", "<i8"))
        wanted = self._orders.get(stored.name)
        # Stable ids are in the order of the ids, but for appends and numbers stored as text.
        numbers = stored.id_type if stored.text_ids and stored.id_type != "uuid" else ""
        if wanted is None and not self._stored.appends and not numbers:
            return live
        ids = self._read_ids(kind).take(live)
        if wanted is None:
            return live[np.asarray(pc.sort_indices(from_stored(ids, numbers)), np.int64)]
        try:
            places = pc.index_in(wanted.cast(ids.type), ids)
        except pa.ArrowException as error:
            raise InvalidInputError(f"the order's ids are not the dataset's: {error}") from None
        if places.null_count or not len(places) == len(pc.unique(places)) == len(live):
            raise InvalidInputError(f"an order must have each of the {len(live):,} ids once")
        return live[np.asarray(places, np.int64)]

    def _stable(self, kind: int, indices: Any) -> Array:
        stable = self._numbering(kind).stable
        if indices is None:
            return stable
        indices = np.asarray(indices)
        if indices.size and (
            indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= len(stable)
        ):
            raise InvalidInputError(f"indices must be integers from 0 to {len(stable) - 1}")
        return stable[np.asarray(indices, np.int64).reshape(-1)]

    def _selection(self, kind: int) -> dict[str, Any]:
        return {"layout": {"dataset": self._ref, "parts": 1}, "vertex_type": kind}

    def _read(self, method: str, **fields: Any) -> list[Message]:
        return self._connection.retry(
            lambda: list(self._connection.stream(f"GraphStoreService.{method}", **fields))
        )

    def _read_vertices(self, kind: int) -> list[Message]:
        return self._read("ReadVertices", dataset=self._ref, vertex_type=kind)

    def _read_ids(self, kind: int) -> pa.Array:
        pieces = self._read("ReadIds", dataset=self._ref, vertex_type=kind)
        arrow = pa.large_string() if self._stored.vertex_types[kind].text_ids else pa.int64()
        return pa.chunked_array(
            [to_arrow(piece.ids).cast(arrow) for piece in pieces], arrow
        ).combine_chunks()

    def _ask_width(self, kind: int) -> int:
        stored = self._stored.vertex_types[kind]
        if self._encoders is None:
            return int(stored.feature_width)
        # An empty list would ask for every vertex.
        first = np.zeros(min(1, stored.count), "<i8").tobytes()
        pieces = self._read(
            "ReadFeatures", selection=self._selection(kind), vertices=first, encoders=self._encoders
        )
        return int(pieces[0].width)

    def _read_rows(self, kind: int, stable: Array, *, values: bool) -> Array:
        stored = self._stored.vertex_types[kind]
        encoders = None if values else self._encoders
        width = len(stored.value_names) if values else self.vertex_types[kind].feature_width
        precision = 0 if values or encoders is not None else stored.feature_precision
        distinct, places = np.unique(stable, return_inverse=True)
        rows = np.empty((len(distinct), width), np.float32)
        run = max(1, 32 * CHUNK_BYTES // (4 * width + 8))
        for first in range(0, len(distinct) if width else 0, run):
            wanted = distinct[first : first + run].astype("<i8").tobytes()
            pieces = self._read(
                "ReadFeatures",
                selection=self._selection(kind),
                values=values,
                vertices=wanted,
                encoders=encoders,
            )
            read = joined(pieces, "features", {_FP16: "<f2", _BF16: "<u2"}.get(precision, "<f4"))
            if precision == _BF16:
                read = (read.astype("<u4") << 16).view("<f4")
            rows[first : first + run] = read.reshape(-1, width)
        return rows if np.array_equal(distinct, stable) else rows.take(places, axis=0)
