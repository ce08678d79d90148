"""One table in memory, and its columns as the protocol takes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._arrow_types import (
    is_list,
    is_number,
    is_spark_vector,
    is_text,
    is_time,
    is_uuid,
    plain_column,
    spark_vectors_as_lists,
    to_column,
)
from cleave._columns import Array, from_arrow
from cleave._dates import parse_dates, to_times
from cleave._ids import digits, given_type, is_sent_as_digits, to_stored
from cleave._protocol import CHUNK_BYTES, SPLITS, Message
from cleave._warnings import warn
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
# In text that holds numbers, vectors or timestamps.
_GAPS = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"])
_FIRST_LOOK_ROWS = 100


def _without_dumped_nulls(texts: pa.Array) -> pa.Array:
    """MySQL and PostgreSQL dump a null as this."""
    is_null = pc.equal(texts, "\\N")
    return pc.if_else(is_null, None, texts) if is_null.true_count else texts


def _floats_as_text(floats: pa.Array) -> pa.Array:
    """pandas turns integers with gaps into floats, and 7.0 must stay the category 7."""
    numbers = floats.to_numpy(zero_copy_only=False)
    whole = (np.abs(numbers) < 2**53) & (numbers == np.trunc(numbers))
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64))
    others = pa.array(numbers, mask=np.isnan(numbers))
    return pc.if_else(whole, integers.cast(pa.string()), others.cast(pa.string()))


def _from_series(series: Any) -> pa.Array:
    # Such as the intervals of pandas.cut, which have no plain type in Arrow.
    if series.dtype.name == "category" and series.cat.categories.dtype.name.startswith(
        ("interval", "period")
    ):
        series = series.cat.rename_categories(str)
    return to_column(series)


def _to_table(table: Any, unconverted: dict[str, str]) -> pa.Table:
    """A DataFrame's column that Arrow refuses is left empty, with the reason in `unconverted`."""
    if isinstance(table, Mapping):
        return pa.table({str(name): to_column(values) for name, values in table.items()})
    if not hasattr(table, "reset_index"):
        return table if isinstance(table, pa.Table) else pa.table(table)
    named = [name for name in table.index.names if name is not None and name not in table]
    names, columns = [], []
    for name, series in (table.reset_index(named) if named else table).items():
        names.append(str(name))
        try:
            columns.append(_from_series(series))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            unconverted[str(name)] = str(error)
            columns.append(pa.nulls(len(series)))
    return pa.table(columns, names)


class Table:
    """A user's table, whose conversions name the column and the row that they fail at."""

    def __init__(self, table: Any, title: str) -> None:
        self.title = title
        self.unconverted: dict[str, str] = {}
        try:
            given = _to_table(table, self.unconverted)
            self.arrow = pa.table(list(map(plain_column, given.columns)), given.column_names)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InvalidInputError(f"{title}: is not a table that Arrow takes: {error}") from None
        self.unused: list[str] = list(self.arrow.column_names)
        if len(set(self.unused)) < len(self.unused):
            raise InvalidInputError(f"{title}: has several columns of one name")

    def find(self, name: str) -> str | None:
        """The unused column of that name, in any case unless one matches exactly."""
        if name in self.unused:
            return name
        matches = [own for own in self.unused if own.strip().lower() == name.lower()]
        if len(matches) > 1:
            raise InvalidInputError(f"{self.title}: has several columns called {name!r}")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (own := self.find(name)) is None:
            raise InvalidInputError(
                f"{self.title}: has no column {name!r}, only {self.unused[:12]}"
            )
        if own in self.unconverted:
            raise self.bad(own, f"is not a column that Arrow takes ({self.unconverted[own]})")
        return own

    def take(self, name: str) -> str:
        """Marks what `find` must find as used."""
        self.unused.remove(own := self.require(name))
        self.expand_vectors(own)
        return own

    def expand_vectors(self, name: str) -> None:
        """Turns Spark's vectors into lists. That takes memory, so only used columns get it."""
        if is_spark_vector(self.kind(name)):
            lists = self._convert(name, spark_vectors_as_lists, self._plain(name))
            self.arrow = self.arrow.set_column(self.arrow.column_names.index(name), name, lists)

    def claim(self, name: str) -> str | None:
        """As `take`, for a column that may be absent."""
        return self.take(name) if self.find(name) else None

    def ignore(self, names: Sequence[str]) -> None:
        """Those columns will have no role, and be no features."""
        self.unused = [own for own in self.unused if own not in names]

    def kind(self, name: str) -> pa.DataType:
        kind = self.arrow[name].type
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def is_categorical(self, name: str) -> bool:
        return bool(pa.types.is_dictionary(self.arrow[name].type))

    def is_empty(self, name: str) -> bool:
        """Whether it has rows, and a value in none of them."""
        column = self.arrow[name]
        if len(column) in (0, column.null_count):
            return len(column) > 0
        if is_list(column.type):
            return not pc.max(pc.list_value_length(column)).as_py()
        return bool(pc.all(pc.is_null(column, nan_is_null=True)).as_py())

    def holds_only(self, name: str, matches: Callable[[pa.Array], pa.Array]) -> bool:
        """Whether its text has a value, and `matches` is true of each but the gaps."""
        found = False
        column = self.arrow[name]
        # Most other text shows itself in the first few rows.
        for chunk in [*column.slice(0, _FIRST_LOOK_ROWS).chunks, *column.chunks]:
            texts = pc.unique(self._without_gaps(name, chunk)).drop_null()
            if not pc.all(matches(texts), min_count=0).as_py():
                return False
            found |= len(texts) > 0
        return found

    def runs(self, added_row_bytes: int = 0) -> Iterator[tuple[int, "Table"]]:
        """Each run's first row, from 0 as its users count. There is one even without rows."""
        row_bytes = self.arrow.nbytes // max(1, len(self.arrow)) + 8 * self.arrow.num_columns
        row_bytes += added_row_bytes + sum(map(self._decoded_bytes, self.arrow.column_names))
        size = max(1, CHUNK_BYTES // max(8, row_bytes))
        for first in range(0, max(1, len(self.arrow)), size):
            yield first, Table(self.arrow.slice(first, size), self.title)

    def values(self, name: str) -> pa.Array:
        """Ids, labels or types: int64 or string."""
        return self._convert(name, to_stored, self._plain(name))

    def classes(self, name: str) -> Message:
        """Labels or types."""
        return from_arrow(self.values(name), untyped=is_sent_as_digits(self.kind(name)))

    def ids(self, name: str) -> Message:
        column = self.classes(name)
        column.given_type = given_type(self.kind(name))
        return column

    def has_fractions(self, name: str) -> bool:
        kind = self.kind(name)
        if pa.types.is_decimal(kind):
            return bool(pc.any(pc.match_substring(digits(self._plain(name)), ".")).as_py())
        if not pa.types.is_floating(kind):
            return False
        numbers = self._plain(name).to_numpy(zero_copy_only=False)
        return bool((np.abs(numbers) > np.trunc(np.abs(numbers))).any())

    def texts(self, name: str) -> pa.Array:
        """Categories or text, which is empty for a gap."""
        column = self._plain(name)
        if self.is_empty(name):
            return pa.repeat("", len(column))
        if pa.types.is_boolean(column.type):
            column = column.cast(pa.int8())
        elif is_time(column.type):
            column = self.seconds(name)
        elif is_uuid(column.type) or pa.types.is_decimal(column.type):
            column = self.values(name)
        elif pa.types.is_floating(column.type):
            column = _floats_as_text(column.cast(pa.float64(), safe=False))
        return self._cast(name, column, pa.string()).fill_null("")

    def seconds(self, name: str) -> pa.Array:
        """int64 seconds since 1970, which are null for a gap."""
        column = self._plain(name)
        if self.is_empty(name):
            return pa.nulls(len(column), pa.int64())
        if is_text(column.type):
            column = self._without_gaps(name, column)
        return self._convert(name, to_times, column)

    def numbers(self, name: str, width: int, *, lists: bool = False) -> Array:
        """float32 rows, with NaN where there is no value. With `lists`, text may hold those."""
        column = self._lists(name) if lists else self._plain(name)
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

    def widths(self, name: str) -> list[int]:
        """The distinct lengths of a vector column's values, ascending. Gaps have none."""
        column = self.arrow[name]
        if not is_list(column.type) and not is_list((column := self._lists(name)).type):
            return [1]
        lengths = pc.unique(pc.list_value_length(column)).to_pylist()
        return sorted(filter(None, lengths)) or [1]

    def count_splits(self, name: str) -> tuple[int, int]:
        """How many cells of a text column name a split, and how many hold anything else."""
        counts = pc.value_counts(self._without_gaps(name, self.arrow[name]).drop_null())
        is_split = pc.is_in(pc.utf8_lower(counts.field("values")), pa.array(list(_SPLITS)))
        splits = pc.sum(counts.field("counts").filter(is_split), min_count=0).as_py()
        return splits, pc.sum(counts.field("counts"), min_count=0).as_py() - splits

    def holds_only_splits(self, name: str) -> bool:
        """Whether it is text that names training in some row, and nothing but splits in any."""

        def holds_only(words: list[str]) -> bool:
            return self.holds_only(name, lambda own: pc.is_in(pc.utf8_lower(own), pa.array(words)))

        others = [word for word, split in _SPLITS.items() if split != SPLITS["train"]]
        return is_text(self.kind(name)) and holds_only(list(_SPLITS)) and not holds_only(others)

    def splits(self, name: str) -> bytes:
        words = pc.utf8_lower(
            pc.utf8_trim_whitespace(self._cast(name, self._plain(name), pa.string()))
        )
        encoded = words.fill_null("").dictionary_encode()
        for word in encoded.dictionary.to_pylist():
            if word not in _SPLITS:
                raise self.bad(name, f"{word!r} is not a split; use train, val, test or nothing")
        numbers = np.array([_SPLITS[word] for word in encoded.dictionary.to_pylist()], np.uint8)
        return bytes(numbers[encoded.indices.to_numpy()])

    def times(self, name: str) -> pa.Array:
        """As `seconds`, without gaps."""
        times = self.seconds(name)
        if times.null_count:
            raise self.bad(name, "has an empty cell")
        return times

    def has_dates(self, name: str) -> bool:
        """Whether any of its times is a date, and not a plain number."""
        if not is_text(self.kind(name)):
            return is_time(self.kind(name))
        texts = pc.unique(self._without_gaps(name, self._plain(name)))
        return bool(parse_dates(texts).null_count < len(texts))

    def masked(self, masks: Mapping[str, int]) -> bytes:
        """The splits that columns of true and false give."""
        splits = np.zeros(len(self.arrow), np.uint8)
        for name, split in masks.items():
            marks = self.numbers(name, 1)[:, 0]
            if not np.isin(marks, (0, 1)).all():
                raise self.bad(name, "must be true or false in each row")
            if splits[marks == 1].any():
                raise self.bad(name, "shares a row with another mask")
            splits[marks == 1] = split
        return splits.tobytes()

    def rounds(self, name: str) -> bool:
        """Whether it holds integers that float32 cannot tell apart."""
        column = self.arrow[name]
        items = pc.list_flatten(column) if is_list(column.type) else column
        extremes = pc.min_max(items).as_py().values() if pa.types.is_integer(items.type) else ()
        return any(abs(extreme or 0) > 1 << 24 for extreme in extremes)

    def warn(self, text: str) -> None:
        warn(f"{self.title}: {text}")

    def warn_of_unused(self) -> None:
        if self.unused:
            self.warn(f"not used: {self.unused}")

    def bad(self, name: str, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.title}, column {name}: {problem}")

    def _plain(self, name: str) -> pa.Array:
        """In one piece, and without a dictionary."""
        kind = self.kind(name)
        if not is_text(kind):
            return self._cast(name, self.arrow[name], kind)
        return _without_dumped_nulls(self._cast(name, self.arrow[name], pa.large_string()))

    def _decoded_bytes(self, name: str) -> int:
        """At most what a row gains when its dictionary's text is written out."""
        if not self.is_categorical(name) or not is_text(self.kind(name)):
            return 0
        dictionaries = (chunk.dictionary for chunk in self.arrow[name].chunks)
        return max((pc.max(pc.binary_length(one)).as_py() or 0 for one in dictionaries), default=0)

    def _without_gaps(self, name: str, texts: pa.Array) -> pa.Array:
        """Trimmed, and null where a word stands for no value."""
        texts = pc.utf8_trim_whitespace(
            _without_dumped_nulls(self._cast(name, texts, pa.large_string()))
        )
        return pc.if_else(pc.is_in(pc.utf8_lower(texts), _GAPS), None, texts)

    def _lists(self, name: str) -> pa.Array:
        """Splits text such as "[1, 2]" or "1 2" into lists. Other columns stay as they are."""
        column = self._plain(name)
        if not is_text(column.type):
            return column
        texts = self._without_gaps(name, pc.utf8_trim(column, "[](){} \t\r\n"))
        return pc.split_pattern_regex(texts, r"\s*[,;]\s*|\s+")

    def _floats(self, name: str, column: pa.Array) -> Array:
        if is_text(column.type):
            column = self._without_gaps(name, column)
        floats: Array = self._cast(name, column, pa.float32(), safe=False).to_numpy(
            zero_copy_only=False
        )
        return floats

    def _convert(self, name: str, rule: Callable[[Any], pa.Array], column: pa.Array) -> pa.Array:
        try:
            return rule(column)
        except (pa.ArrowException, ValueError) as error:
            raise self.bad(name, str(error)) from None

    def _cast(self, name: str, column: Any, kind: pa.DataType, *, safe: bool = True) -> pa.Array:
        try:
            cast = column.cast(kind, safe=safe)
        except pa.ArrowException as error:
            raise self.bad(name, str(error)) from None
        return cast.combine_chunks() if isinstance(cast, pa.ChunkedArray) else cast
