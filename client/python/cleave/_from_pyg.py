"""PyG's Data and HeteroData as tables. PyTorch is not imported."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from cleave._columns import Array, list_array
from cleave._edge_tables import EdgeType
from cleave._protocol import MASKS, SPLITS
from cleave._warnings import warn
from cleave.errors import InvalidInputError

_EDGE_COLUMNS = {"edge_weight": "weight", "edge_type": "type", "edge_time": "time"}
_KNOWN = {"x", "y", "time", "num_nodes", "edge_index", "edge_attr", *MASKS, *_EDGE_COLUMNS}
_EDGE_LABELS = ("edge_label", "edge_y")
# As in edge_train_mask and train_edge_mask.
_EDGE_MASKS = {key: mask for mask in MASKS for key in (f"edge_{mask}", mask.replace("_", "_edge_"))}


def is_pyg(source: Any) -> bool:
    return hasattr(source, "node_stores") and hasattr(source, "edge_stores")


def _array(store: Any, key: str, rows: int | None = None) -> Array:
    value = store[key]
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        # NumPy has no bfloat16. A float64 stays, since float32 would round a time to minutes.
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    array = np.asarray(value)
    if rows is not None and array.shape[:1] != (rows,):
        raise InvalidInputError(f"{key} has the shape {array.shape}; it must have {rows} rows")
    return array[:, 0] if rows is not None and array.shape[1:] == (1,) else array


def _column(store: Any, key: str, rows: int) -> pa.Array:
    array = _array(store, key, rows)
    if array.ndim > 2 or 0 in array.shape[1:]:
        raise InvalidInputError(f"{key} has the shape {array.shape}; it must be (rows, width)")
    return pa.array(array) if array.ndim == 1 else list_array(array)


def _are_signs(labels: Array) -> bool:
    """Whether they are -1 and 1, the two classes of a margin loss."""
    return labels.dtype.kind in "if" and set(np.unique(labels[labels == labels])) == {-1, 1}


def _classes(labels: Array, key: str) -> pa.Array:
    """One negative value among the integers, as -1 or -100, marks the vertices without a class."""
    negative = np.unique(labels[labels < 0])
    # Several are a scale, such as -2 to 2.
    if len(negative) != 1:
        return pa.array(labels)
    if set(np.unique(labels)) == {-1, 0, 1}:
        warn(
            f"{key} is -1, 0 or 1, and -1 is taken for no label; if it is a class, import {key} + 1"
        )
    return pa.array(labels, mask=labels < 0)


def _labels(store: Any, key: str, count: int, values: bool) -> pa.Array:
    labels = _array(store, key, count)
    if labels.ndim == 1 and not values and _are_signs(labels):
        gaps = labels != labels
        return pa.array(np.where(gaps, 0, labels).astype(np.int64), mask=gaps)
    if labels.ndim == 1 and not values and labels.dtype.kind == "i":
        return _classes(labels, key)
    if labels.ndim == 1 and labels.dtype.kind == "f" and len(store[key].shape) == 2:
        return list_array(labels[:, None])
    return _column(store, key, count)


def _vectors(store: Any, key: str, count: int) -> pa.Array:
    rows = _column(store, key, count)
    is_flat = not pa.types.is_fixed_size_list(rows.type)
    return pa.FixedSizeListArray.from_arrays(rows, 1) if is_flat else rows


def _shape(store: Any, key: str) -> tuple[int, ...]:
    return tuple(getattr(store[key], "shape", ()))


def _split_columns(masks: dict[str, Array]) -> dict[str, pa.Array]:
    """From masks with a column for each split. A flat one is for all, as WikiCS's test_mask is."""
    shapes = {mask.shape for mask in masks.values() if mask.ndim > 1}
    if len(shapes) > 1 or len(shape := next(iter(shapes))) > 2:
        raise InvalidInputError(
            f"the masks have the shapes {sorted(shapes)}; they must share one of (rows, splits)"
        )
    numbers = np.zeros(shape, np.int8)
    for key, mask in masks.items():
        if not np.isin(mask, (0, 1)).all():
            raise InvalidInputError(f"{key} must be true or false in each row")
        marked = np.broadcast_to((mask if mask.ndim > 1 else mask[:, None]) == 1, shape)
        if (shared := np.nonzero(marked & (numbers != 0))[1]).size:
            raise InvalidInputError(f"{key} shares a row with another mask in split {shared[0]}")
        numbers[marked] = MASKS[key]
    words = pa.array(["", *SPLITS])
    return {
        f"split{number}": pa.DictionaryArray.from_arrays(column, words)
        for number, column in enumerate(numbers.T)
    }


def _times(store: Any, count: int) -> dict[str, pa.Array]:
    """The column for a store's `time`, if it has one for each of its `count` rows."""
    if "time" not in store:
        return {}
    if (shape := _shape(store, "time")) in ((count,), (count, 1)):
        return {"time": _column(store, "time", count)}
    warn(f"time is not used, as its shape is {shape} and not ({count},)")
    return {}


def _vertices(store: Any, values: bool, edges_keys: Collection[str] = ()) -> pa.Table:
    count = store.num_nodes or 0
    columns = {"id": pa.array(np.arange(count))}
    if "x" in store:
        columns["features"] = _vectors(store, "x", count)
    if "y" in store:
        columns["label"] = _labels(store, "y", count, values)
    if "time" not in edges_keys:
        columns |= _times(store, count)
    masks = {
        key: _array(store, key, count) for key in MASKS if key in store and key not in edges_keys
    }
    if any(mask.ndim > 1 for mask in masks.values()):
        return pa.table(columns | _split_columns(masks))
    return pa.table(columns | masks)


class _Edges:
    """One edge store. That of a Data, unlike a HeteroData's, has the vertices' attributes too."""

    def __init__(self, store: Any, *, has_vertices: bool) -> None:
        if "edge_index" not in store:
            raise InvalidInputError(
                "the graph has no edge_index; a sparse adjacency must become one"
            )
        self._store = store
        self.ends = _array(store, "edge_index")
        if self.ends.ndim != 2 or len(self.ends) != 2:
            raise InvalidInputError(
                f"edge_index has the shape {self.ends.shape}; it must be (2, edges)"
            )
        self._count: int = self.ends.shape[1]
        self._width = self._find_width()
        keys = [key for key in (*_EDGE_LABELS, *(() if has_vertices else ("y",))) if key in store]
        self.names_labels = bool(keys)
        self.label = next(filter(self._labels_edge_index, keys), None)
        # From each mask's key to its name in a table.
        self.masks = {key: mask for key, mask in _EDGE_MASKS.items() if key in store} or {
            key: key for key in MASKS if key in store and (not has_vertices or self._owns(key))
        }
        # As in PyG, a Data's time is its vertices' if they are as many as the edges.
        self.has_time = "time" in store and (
            not has_vertices
            or (store.num_nodes != self._count and _shape(store, "time")[:1] == (self._count,))
        )

    def table(self, values: bool) -> pa.Table:
        store, count = self._store, self._count
        columns = {"src": self.ends[0], "dst": self.ends[1]} | {
            name: _column(store, key, count) for key, name in _EDGE_COLUMNS.items() if key in store
        }
        if self.has_time and "time" in columns:
            warn("the edges' time is not used, as they have an edge_time")
        elif self.has_time:
            columns |= _times(store, count)
        for key, mask in self.masks.items():
            columns[mask] = _array(store, key, count)
            if columns[mask].ndim != 1:
                raise InvalidInputError(
                    f"the edges' {key} holds several splits; choose one, as in {key}[:, 0]"
                )
        if self._width:
            columns["features"] = _vectors(store, "edge_attr", count)
        if self.label:
            columns["label"] = _labels(store, self.label, count, values)
        # Ids take space, so a bare edge_index gets none.
        if self._width or self.label:
            columns["id"] = np.arange(count)
        return pa.table(columns)

    def _find_width(self) -> int:
        """That of edge_attr, or 0 if there is none to use."""
        if "edge_attr" not in self._store:
            return 0
        shape = _shape(self._store, "edge_attr")
        if shape[:1] == (self._count,) and len(shape) <= 2:
            return math.prod(shape[1:])
        warn(f"edge_attr is not used, as its shape is {shape} and not ({self._count}, width)")
        return 0

    def _labels_edge_index(self, key: str) -> bool:
        # Such labels can be as many as the edges, and yet be those of other pairs.
        if f"{key}_index" in self._store:
            warn(
                f"{key} is not used, as it labels the pairs of {key}_index and not the edges of "
                "edge_index; import the graph as it was before RandomLinkSplit"
            )
            return False
        shape = _shape(self._store, key)
        if shape in ((self._count,), (self._count, 1)):
            return True
        warn(f"{key} is not used, as its shape is {shape} and not ({self._count},)")
        return False

    def _owns(self, mask: str) -> bool:
        """Whether a Data's mask, such as train_mask, is for its edges and not for its vertices."""
        if _shape(self._store, mask)[:1] != (self._count,):
            return False
        return self._count != self._store.num_nodes or bool(self.label and "y" not in self._store)


def _drop_mirrored_labels(edges: dict[EdgeType, _Edges]) -> None:
    """ToUndirected copies labels to the type rev_T, where they would give away those of T."""
    for (source, name, destination), own in edges.items():
        mirror = edges.get((destination, f"rev_{name}", source))
        if mirror and own.names_labels and np.array_equal(mirror.ends, own.ends[::-1]):
            mirror.label = None


def tables_of(data: Any, values: bool) -> tuple[dict[str, pa.Table], dict[EdgeType, pa.Table]]:
    """A vertex's id is its index, and an edge's is its column in edge_index.

    With `values`, labels are quantities, whatever their type.
    """
    if unused := sorted(set(data.keys()) - {*_KNOWN, *_EDGE_LABELS, *_EDGE_MASKS}):
        warn(f"attributes not used: {unused}")
    if not hasattr(data, "node_items"):
        only = _Edges(data.edge_stores[0], has_vertices=True)
        vertices = _vertices(data.node_stores[0], values, [*only.masks, *["time"] * only.has_time])
        return {"": vertices}, {("", "", ""): only.table(values)}
    edges = {tuple(kind): _Edges(store, has_vertices=False) for kind, store in data.edge_items()}
    _drop_mirrored_labels(edges)
    return (
        {kind: _vertices(store, values) for kind, store in data.node_items()},
        {kind: own.table(values) for kind, own in edges.items()},
    )
