"""The protocol's arrays as Arrow's and NumPy's, and back."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cleave._protocol import Message, message

Array = NDArray[Any]
_INTEGER, _TEXT, _UNTYPED = 1, 2, 3


def joined(pieces: list[Message], field: str, dtype: str) -> Array:
    """The array that a stream sends in one field of its messages."""
    return np.frombuffer(bytearray().join(getattr(piece, field) for piece in pieces), dtype)


def to_arrow(column: Message) -> pa.Array:
    missing = np.frombuffer(column.missing, bool) if column.missing else None
    if column.kind == _INTEGER:
        return pa.array(np.frombuffer(column.data, "<i8"), mask=missing)
    offsets = pa.py_buffer(bytes(4) + column.ends)
    texts = pa.StringArray.from_buffers(offsets.size // 4 - 1, offsets, pa.py_buffer(column.data))
    return texts if missing is None else pc.if_else(missing, None, texts)


def from_arrow(values: pa.Array, *, untyped: bool = False) -> Message:
    """`values` is int64 or string. The store takes `untyped` text for integers if all of it is."""
    missing = (
        values.is_null().to_numpy(zero_copy_only=False).tobytes() if values.null_count else b""
    )
    if pa.types.is_integer(values.type):
        data = values.fill_null(0).to_numpy().tobytes()
        return message("ValueColumn", kind=_INTEGER, data=data, missing=missing)
    texts = values.fill_null("")
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, "<i4", len(texts) + 1, 4 * texts.offset)
    return message(
        "ValueColumn",
        kind=_UNTYPED if untyped else _TEXT,
        data=bytes(memoryview(data or b"")[bounds[0] : bounds[-1]]),
        ends=(bounds[1:] - bounds[0]).tobytes(),
        missing=missing,
    )


def list_array(rows: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.reshape(-1)), rows.shape[1])


def class_names(names: list[str], text: bool) -> list[int] | list[str]:
    return list(names) if text else [int(name) for name in names]
