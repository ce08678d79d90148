"""One table in memory, and its columns as the protocol takes them."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._columns import Array
from cleave._protocol import CHUNK_BYTES, SPLITS
from cleave.errors import InvalidInputError

_SPLITS = SPLITS | {
    "": 0,
    "na": 0,
    "n/a": 0,
    "nan": 0,
    "null": 0,
    "none": 0,
    "training": 1,
    "valid": 2,
    "validation": 2,
    "dev": 2,
    "testing": 3,
}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_number(kind: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _to_table(table: Any) -> pa.Table:
    if hasattr(table, "reset_index"):
        named = [name for name in table.index.names if name is not None and name not in table]
        table = table.reset_index(named) if named else table
        return pa.Table.from_pandas(table.rename(columns=str), preserve_index=False)
    return table if isinstance(table, pa.Table) else pa.table(table)


class Table:
    """A user's table, whose conversions name the column and the row that they fail at."""

    def __init__(self, table: Any, title: str) -> None:
        self.title = title
        try:
            self.arrow = _to_table(table)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InvalidInputError(f"{title}: is not a table that Arrow takes: {error}") from None
        self.unused: list[str] = list(self.arrow.column_names)
        if len(set(self.unused)) < len(self.unused):
            raise InvalidInputError(f"{title}: has several columns of one name")

    def claim(self, name: str, *, required: bool = False) -> str | None:
        """The column of that name, in any case unless one matches exactly."""
        matches = [own for own in self.unused if own == name] or [
            own for own in self.unused if own.strip().lower() == name.lower()
        ]
        if len(matches) > 1:
            raise InvalidInputError(f"{self.title}: has several columns called {name!r}")
        if matches:
            self.unused.remove(matches[0])
            return matches[0]
        if required:
            raise InvalidInputError(
                f"{self.title}: has no column {name!r}, only {self.unused[:12]}"
            )
        return None

    def kind(self, name: str) -> pa.DataType:
        kind = self.arrow[name].type
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def runs(self) -> Iterator[tuple[int, "Table"]]:
        """Each run's first row, from 0 as its users count. There is one even without rows."""
        row_bytes = self.arrow.nbytes // max(1, len(self.arrow)) + 8 * self.arrow.num_columns
        size = max(1, CHUNK_BYTES // max(8, row_bytes))
        for first in range(0, max(1, len(self.arrow)), size):
            yield first, Table(self.arrow.slice(first, size), self.title)

    def values(self, name: str) -> pa.Array:
        """Ids, labels or types: int64 or string."""
        column = self.arrow[name]
        if not is_number(self.kind(name)):
            text = self._cast(name, column, pa.string())
            return pc.if_else(pc.equal(text, ""), None, text)
        if pa.types.is_floating(column.type):
            # pandas turns integers with gaps into floats with NaNs.
            column = pc.if_else(pc.is_nan(column), None, column)
        return self._cast(name, column, pa.int64())

    def numbers(self, name: str, width: int) -> Array:
        """float32 rows, with NaN where there is no value."""
        column = self.arrow[name].combine_chunks()
        if not is_list(column.type):
            return self._floats(name, column).reshape(-1, 1)
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        present = lengths > 0
        if (lengths[present] != width).any():
            raise self.bad(
                name,
                f"has lists of {width} and of {lengths[present & (lengths != width)][0]} values",
            )
        rows = np.full((len(column), width), np.nan, np.float32)
        rows[present] = self._floats(name, column.flatten()).reshape(-1, width)
        return rows

    def width(self, name: str) -> int:
        if is_number(self.kind(name)):
            return 1
        if not is_list(self.kind(name)):
            raise self.bad(
                name, f"has the type {self.kind(name)}; it must hold numbers or lists of them"
            )
        return int(pc.max(pc.list_value_length(self.arrow[name])).as_py() or 1)

    def splits(self, name: str) -> bytes:
        words = pc.utf8_lower(
            pc.utf8_trim_whitespace(self._cast(name, self.arrow[name], pa.string()))
        )
        encoded = words.fill_null("").dictionary_encode()
        for word in encoded.dictionary.to_pylist():
            if word not in _SPLITS:
                raise self.bad(name, f"{word!r} is not a split; use train, val, test or nothing")
        numbers = np.array([_SPLITS[word] for word in encoded.dictionary.to_pylist()], np.uint8)
        return bytes(numbers[encoded.indices.to_numpy()])

    def times(self, name: str) -> bytes:
        column, ticks = self.arrow[name], 1
        if column.null_count:
            raise self.bad(name, "has an empty cell")
        if not is_number(column.type) and not pa.types.is_timestamp(column.type):
            column = self._cast(name, column, pa.timestamp("us"))
        if pa.types.is_timestamp(column.type):
            ticks = _TICKS_PER_SECOND[column.type.unit]
        return bytes((self._cast(name, column, pa.int64()).to_numpy() // ticks).tobytes())

    def masked(self, masks: Mapping[str, int]) -> bytes:
        """The splits that columns of true and false give."""
        splits = np.zeros(len(self.arrow), np.uint8)
        for name, split in masks.items():
            marks = self.numbers(name, 1)[:, 0]
            if not np.isin(marks, (0, 1)).all():
                raise self.bad(name, "must be true or false in each row")
            if splits[marks == 1].any():
                raise self.bad(name, "shares a vertex with another mask")
            splits[marks == 1] = split
        return splits.tobytes()

    def rounds(self, name: str) -> bool:
        """Whether it holds integers that float32 cannot tell apart."""
        column = self.arrow[name]
        items = pc.list_flatten(column) if is_list(column.type) else column
        extremes = pc.min_max(items).as_py().values() if pa.types.is_integer(items.type) else ()
        return any(abs(extreme or 0) > 1 << 24 for extreme in extremes)

    def warn(self, text: str) -> None:
        warnings.warn(f"{self.title}: {text}", stacklevel=4)

    def warn_of_unused(self) -> None:
        if self.unused:
            self.warn(f"not used: {self.unused}")

    def bad(self, name: str, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.title}, column {name}: {problem}")

    def _floats(self, name: str, column: pa.Array) -> Array:
        floats: Array = self._cast(name, column, pa.float32(), safe=False).to_numpy(
            zero_copy_only=False
        )
        return floats

    def _cast(self, name: str, column: Any, kind: pa.DataType, *, safe: bool = True) -> pa.Array:
        try:
            cast = column.cast(kind, safe=safe)
        except pa.ArrowException as error:
            raise self.bad(name, str(error)) from None
        return cast.combine_chunks() if isinstance(cast, pa.ChunkedArray) else cast
