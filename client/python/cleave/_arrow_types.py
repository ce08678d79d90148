"""Arrow's many layouts of one kind of value, reduced to the few that its functions all take."""

import uuid
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._columns import Array

_SPARK_FIELDS = ["type", "size", "indices", "values"]
_SPARK_SPARSE = 0
# As for files. A sparse vector's size takes no space, so it could claim any.
_WIDEST_VECTOR = 1 << 20


def is_number(kind: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def is_uuid(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", "") == "arrow.uuid"


def is_spark_vector(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind)) and [field.name for field in kind] == _SPARK_FIELDS


def uuid_array(values: list[uuid.UUID | None]) -> pa.Array:
    """Text before Arrow 18, which brought the type."""
    if not hasattr(pa, "uuid"):
        return pa.array([value and str(value) for value in values], pa.string())
    return pa.array([value and value.bytes for value in values], pa.uuid())


def to_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Also takes Python's UUIDs, and integers that only fit a uint64."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    # Read item by item, a Polars series would lose its type.
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "reset_index"):
        return pa.chunked_array(values)
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, OverflowError):
        given = [value for value in values if value is not None]
        if all(isinstance(value, uuid.UUID) for value in given):
            return uuid_array(list(values))
        if all(isinstance(value, int) and 0 <= value < 1 << 64 for value in given):
            return pa.array(values, pa.uint64())
        raise


def _plain_array(array: pa.Array) -> pa.Array:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType) and not is_uuid(kind):
        return _plain_array(array.storage)
    if pa.types.is_run_end_encoded(kind):
        return _plain_array(pc.run_end_decode(array))
    if pa.types.is_dictionary(kind):
        values = _plain_array(array.dictionary)
        # Only text and numbers gain from a dictionary: it saves space, or marks a category.
        if is_text(values.type) or is_number(values.type):
            return pa.DictionaryArray.from_arrays(array.indices, values, safe=False)
        return values.take(array.indices)
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        # Arrow's own cast takes the views to be in order, which they need not be.
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        return pa.LargeListArray.from_arrays(offsets, array.flatten(), mask=array.is_null())
    if pa.types.is_string_view(kind):
        return array.cast(pa.large_string())
    return array.cast(pa.large_binary()) if pa.types.is_binary_view(kind) else array


def plain_column(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Without views, run-end encoding, or an extension type other than UUID."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return pa.chunked_array(map(_plain_array, chunks or [pa.nulls(0, column.type)]))


def _lengths(lists: pa.Array) -> Array:
    lengths: Array = pc.list_value_length(lists).fill_null(0).to_numpy()
    return lengths


def spark_vectors_as_lists(vectors: pa.StructArray) -> pa.Array:
    """Raises ValueError for a sparse vector whose parts disagree."""
    forms, sizes, indices, values = (plain_column(part).chunk(0) for part in vectors.flatten())
    sparse = pc.equal(forms, _SPARK_SPARSE).fill_null(False).to_numpy(zero_copy_only=False)
    counts = _lengths(values)
    widths = np.where(sparse, sizes.fill_null(-1).to_numpy(), counts)
    if ((widths < 0) | (widths > _WIDEST_VECTOR)).any():
        raise ValueError(f"a sparse vector's size must be from 0 to {_WIDEST_VECTOR:,}")
    if (sparse & (_lengths(indices) != counts)).any():
        raise ValueError("a sparse vector has not as many indices as values")
    rows = np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    places[sparse[rows]] = indices.filter(sparse).flatten().fill_null(-1).to_numpy()
    if ((places < 0) | (places >= widths[rows])).any():
        raise ValueError("a sparse vector has an index beyond its size")
    offsets = np.concatenate([[0], np.cumsum(widths, dtype=np.int64)])
    dense = np.zeros(offsets[-1], np.float32)
    numbers = values.flatten().cast(pa.float32(), safe=False)
    dense[offsets[rows] + places] = numbers.to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(offsets, dense, mask=vectors.is_null())
