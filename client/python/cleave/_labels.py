"""A table's labels and splits, by the rules for Parquet files."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cleave._arrow_types import is_list, is_text
from cleave._features import Choices
from cleave._protocol import MASKS, SPLITS, Message
from cleave._table import Table

_NUMBERED_SPLIT = re.compile(r"split[-_. ]*(\d+)", re.IGNORECASE)


class Labels:
    """A table's column "label", if it has one. With `values`, whole labels are quantities.

    For an append, `stored` has the dataset's `value_names`, which may also be columns of the table.
    """

    def __init__(self, table: Table, values: bool, stored: Sequence[str] = ()) -> None:
        label = table.claim("label")
        self.columns = [label] if label else []
        # Empty if the labels are classes.
        self.value_names: list[str] = []
        if label and is_list(table.kind(label)):
            self.value_names = [str(index) for index in range(table.width(label))]
        elif label and (values or stored or table.has_fractions(label)):
            self.value_names = [label]
        elif not label and any(map(table.find, stored)):
            self.value_names = self.columns = list(map(table.take, stored))
        if len(self.value_names) == len(stored):
            self.value_names = list(stored)

    def chunk_fields(self, run: Table) -> dict[str, Any]:
        """For a VertexChunk of those rows."""
        if not self.value_names:
            return {"labels": run.classes(self.columns[0])} if self.columns else {}
        width = len(self.value_names) // len(self.columns)
        values = np.hstack([run.numbers(name, width) for name in self.columns])
        return {"value_names": self.value_names, "values": values.tobytes()}


class Splits:
    """A table's split `columns`, or else its masks. `stored` is the type that it is appended to."""

    def __init__(self, table: Table, choices: Choices, stored: Message | None = None) -> None:
        self._table = table
        self.columns = [table.take(name) for name in _split_columns(table, choices)]
        self._masks = (
            {}
            if self.columns
            else {own: split for name, split in MASKS.items() if (own := table.claim(name))}
        )
        # An append finds a dataset's several splits by name, even if it has only one of them.
        has_several = len(self.columns) > 1 or (stored is not None and stored.split_columns)
        is_lone = [name.lower() for name in self.columns] == ["split"]
        self._names = self.columns if has_several and not is_lone else []

    def first(self, rows: Table) -> bytes:
        """Empty if the table has none."""
        if self.columns:
            return rows.splits(self.columns[0])
        return rows.masked(self._masks) if self._masks else b""

    def chunk_fields(self, run: Table) -> dict[str, Any]:
        """For a VertexChunk of those rows."""
        more = map(run.splits, self._names[1:])
        return {"splits": self.first(run), "split_names": self._names, "more_splits": more}

    def warn_of_outcome(self, stored: Message, rows: str) -> None:
        """`stored` is the vertex type as it was imported, and `rows` says what was split."""
        table = self._table
        if stored.split_generated:
            counts = ", ".join(f"{getattr(stored.splits, split):,} {split}" for split in SPLITS)
            how = (
                "the latest were held out" if stored.split_by_time else "one was drawn from its ids"
            )
            table.warn(f"has no split, so {how}: {counts}")
        elif splits := self.first(table):
            given = np.count_nonzero(np.frombuffer(splits, np.uint8))
            if lost := given - sum(getattr(stored.splits, split) for split in SPLITS):
                table.warn(f"{lost} {rows} have a split but no label, and so are in no split")


def _split_columns(table: Table, choices: Choices) -> list[str]:
    """The column "split", and then numbered ones such as "split0", in the order of the numbers."""
    chosen = {*choices.kinds, *map(table.find, choices.features or ())}
    chosen |= set(map(table.find, choices.stored or ()))
    numbers = {}
    for name in table.unused:
        match = _NUMBERED_SPLIT.fullmatch(name.strip())
        if match and name not in chosen and is_text(table.kind(name)):
            splits, others = table.count_splits(name)
            # One misspelt cell is then reported, and does not make the column a feature.
            if splits >= others:
                numbers[name] = int(match[1])
    return [*filter(None, [table.find("split")]), *sorted(numbers, key=numbers.__getitem__)]
