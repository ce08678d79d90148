"""PyG's Data and HeteroData as tables. PyTorch is not imported."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from cleave._columns import Array, list_array
from cleave._tables import MASKS, EdgeType
from cleave.errors import InvalidInputError

_EDGE_COLUMNS = {"edge_weight": "weight", "edge_type": "type", "edge_time": "time"}
_KNOWN = {"x", "y", "num_nodes", "edge_index", *MASKS, *_EDGE_COLUMNS}


def is_pyg(source: Any) -> bool:
    return hasattr(source, "node_stores") and hasattr(source, "edge_stores")


def _array(store: Any, key: str, rows: int | None = None) -> Array:
    value = store[key]
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        # NumPy has no bfloat16, and Arrow casts no float16.
        value = value.float() if value.is_floating_point() else value
    array = np.asarray(value)
    if rows is not None and array.shape[:1] != (rows,):
        raise InvalidInputError(f"{key} has the shape {array.shape}; it must have {rows} rows")
    return array[:, 0] if rows is not None and array.shape[1:] == (1,) else array


def _column(store: Any, key: str, rows: int) -> pa.Array:
    array = _array(store, key, rows)
    if array.ndim > 2 or 0 in array.shape[1:]:
        raise InvalidInputError(f"{key} has the shape {array.shape}; it must be (rows, width)")
    return pa.array(array) if array.ndim == 1 else list_array(array)


def _vertices(store: Any) -> pa.Table:
    count = store.num_nodes or 0
    columns = {"id": pa.array(np.arange(count))}
    if "x" in store:
        columns["features"] = _column(store, "x", count)
    if "y" in store:
        labels = _array(store, "y", count)
        if labels.ndim == 1 and labels.dtype.kind == "i":
            # A negative class is the usual mark of a vertex without one.
            columns["label"] = pa.array(labels, mask=labels < 0)
        elif labels.ndim == 1 and labels.dtype.kind == "f" and len(store["y"].shape) == 2:
            columns["label"] = list_array(labels[:, None])
        else:
            columns["label"] = _column(store, "y", count)
    for key in filter(store.__contains__, MASKS):
        if _array(store, key, count).ndim != 1:
            raise InvalidInputError(f"{key} holds several splits; choose one, as in {key}[:, 0]")
        columns[key] = _column(store, key, count)
    return pa.table(columns)


def _edges(store: Any) -> pa.Table:
    if "edge_index" not in store:
        raise InvalidInputError("the graph has no edge_index; a sparse adjacency must become one")
    ends = _array(store, "edge_index")
    if ends.ndim != 2 or len(ends) != 2:
        raise InvalidInputError(f"edge_index has the shape {ends.shape}; it must be (2, edges)")
    columns = {
        name: _column(store, key, ends.shape[1])
        for key, name in _EDGE_COLUMNS.items()
        if key in store
    }
    return pa.table({"src": ends[0], "dst": ends[1], **columns})


def has_float_labels(table: pa.Table) -> bool:
    """In PyTorch, unlike pandas, those are never classes."""
    return "label" in table.column_names and bool(pa.types.is_floating(table["label"].type))


def tables_of(data: Any) -> tuple[dict[str, pa.Table], dict[EdgeType, pa.Table]]:
    """A vertex's id is its index."""
    if unused := sorted(set(data.keys()) - _KNOWN):
        warnings.warn(f"attributes not used: {unused}", stacklevel=4)
    if not hasattr(data, "node_items"):
        return {"": _vertices(data.node_stores[0])}, {("", "", ""): _edges(data.edge_stores[0])}
    return (
        {kind: _vertices(store) for kind, store in data.node_items()},
        {tuple(kind): _edges(store) for kind, store in data.edge_items()},
    )
