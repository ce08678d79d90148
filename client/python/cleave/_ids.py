"""Ids and classes of any type as the store's integers or text, and back. See docs/formats.md."""

import decimal
import re
import uuid
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._arrow_types import is_number, is_uuid, plain_column, to_column, uuid_array
from cleave._columns import Array
from cleave.errors import InvalidInputError

# By a float's width: from 2 to this power, two integers can round to the same float.
_EXACT_BITS = {16: 11, 32: 24, 64: 53}
_DECIMAL = re.compile(r"decimal(32|64|128|256)\((\d+), (-?\d+)\)")


def is_sent_as_digits(kind: pa.DataType) -> bool:
    """Such numbers may not fit an int64, which the store finds out as it does for a text file."""
    return bool(pa.types.is_uint64(kind) or pa.types.is_decimal(kind))


def given_type(kind: pa.DataType) -> str:
    """The protocol's name for a type that ids keep in results; empty for any other."""
    if is_uuid(kind):
        return "uuid"
    return str(kind) if is_sent_as_digits(kind) else ""


def digits(numbers: pa.Array) -> pa.Array:
    """Integers or decimals as exact text, without zeros after the point."""
    texts = numbers.cast(pa.string())
    if not pa.types.is_decimal(numbers.type):
        return texts
    # Arrow writes some with an exponent, such as 0E-9.
    odd = pc.match_substring(texts, "E").fill_null(False)
    written = [format(decimal.Decimal(text), "f") for text in texts.filter(odd).to_pylist()]
    texts = pc.replace_with_mask(texts, odd, pa.array(written, pa.string()))
    return pc.replace_substring_regex(texts, r"\.0*$|(\.\d*[1-9])0+$", r"\1")


def _exact_integers(floats: pa.Array) -> pa.Array:
    numbers = floats.to_numpy(zero_copy_only=False).astype(np.float64)
    # pandas turns integers with gaps into floats with NaNs.
    gaps = np.isnan(numbers)
    numbers[gaps] = 0
    if (fractions := numbers[numbers != np.trunc(numbers)]).size:
        raise ValueError(f"{fractions[0]} is not a whole number")
    bits = _EXACT_BITS[floats.type.bit_width]
    if (large := numbers[np.abs(numbers) >= 2.0**bits]).size:
        raise ValueError(
            f"{large[0]:.0f} may have been rounded, since float{floats.type.bit_width} cannot tell "
            f"integers apart from 2^{bits}; give the column as integers or text from its source "
            "on, as with pandas' dtype='Int64'"
        )
    return pa.array(numbers.astype(np.int64), mask=gaps)


def to_stored(values: pa.Array) -> pa.Array:
    """int64 or string, with null for a gap. Raises ValueError, or one of Arrow's errors."""
    if is_uuid(values.type):
        raw = values.storage.to_pylist()
        return pa.array([one and str(uuid.UUID(bytes=one)) for one in raw], pa.string())
    if is_sent_as_digits(values.type):
        return digits(values)
    if pa.types.is_floating(values.type):
        return _exact_integers(values)
    if is_number(values.type):
        return values.cast(pa.int64())
    texts = values.cast(pa.string())
    return pc.if_else(pc.equal(texts, ""), None, texts)


def from_stored(ids: pa.Array, id_type: str) -> pa.Array:
    """In the type that `given_type` named. One that this client does not know changes nothing."""
    if id_type == "uuid":
        return uuid_array([one and uuid.UUID(one) for one in ids.to_pylist()])
    if id_type == "uint64":
        return ids.cast(pa.uint64())
    if match := _DECIMAL.fullmatch(id_type):
        bits, precision, scale = map(int, match.groups())
        # An older Arrow lacks the two narrowest.
        kind = getattr(pa, f"decimal{bits}", pa.decimal128)(precision, scale)
        return ids.cast(pa.string()).cast(kind)
    return ids


def to_numpy(ids: pa.Array) -> Array:
    """What `from_stored` gives, as a Dataset returns it."""
    if is_uuid(ids.type):
        return np.array(ids.to_pylist(), object)
    return np.asarray(ids.to_numpy(zero_copy_only=False, writable=True))


def read_ids(ids: Any) -> tuple[pa.Array, str]:
    """The ids that a caller lists, as `to_stored` gives them, and their `given_type`."""
    try:
        column = plain_column(to_column(ids.cpu().numpy() if hasattr(ids, "cpu") else ids))
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        return to_stored(column.combine_chunks()), given_type(column.type)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InvalidInputError(f"ids: {error}") from None
