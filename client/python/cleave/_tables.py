"""Tables in memory as the chunks of an import, by the rules for Parquet files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cleave._columns import from_arrow
from cleave._protocol import SPLITS, Message, message
from cleave._table import Table, is_list, is_number
from cleave.errors import InvalidInputError

EdgeType = tuple[str, str, str]
MASKS = {f"{split}_mask": number for split, number in SPLITS.items()} | {
    "valid_mask": SPLITS["val"]
}


class VertexTable:
    def __init__(self, kind: str, table: Any, features: Sequence[str] | None, values: bool) -> None:
        self.type = kind
        self._table = table = Table(table, f"nodes[{kind!r}]" if kind else "nodes")
        self._id = table.claim("id", required=True)
        self._label, self._split = table.claim("label"), table.claim("split")
        self._masks = (
            {}
            if self._split
            else {own: split for name, split in MASKS.items() if (own := table.claim(name))}
        )
        self._values = values
        chosen = features is not None
        if features is None:
            lists = [name for name in table.unused if name.strip().lower() == "features"]
            features = lists or [
                name
                for name in table.unused
                if is_number(table.kind(name))
                and not name.startswith(("Unnamed: 0", "__index_level_"))
                and name not in ("index", *MASKS)
            ]
        self._features = [table.claim(str(name), required=True) for name in features]
        if not chosen:
            table.warn_of_unused()
        for name in filter(table.rounds, self._features):
            table.warn(f"{name} has integers over 2^24, which are rounded to float32")

    def warn_of_splits(self, stored: Message) -> None:
        """`stored` is what became of this type."""
        table = self._table
        if stored.split_generated:
            table.warn("has no split, so a seeded one of 80/10/10 was drawn")
        elif self._split or self._masks:
            given = np.count_nonzero(np.frombuffer(self._splits(table), np.uint8))
            if lost := given - sum(getattr(stored.splits, split) for split in SPLITS):
                table.warn(f"{lost} vertices have a split but no label, and so are in no split")

    def _splits(self, rows: Table) -> bytes:
        if self._split:
            return rows.splits(self._split)
        return rows.masked(self._masks) if self._masks else b""

    def ids(self) -> pa.Array:
        return self._table.values(self._id)

    def chunks(self) -> Iterator[Message]:
        widths = {name: self._table.width(name) for name in self._features}
        names = list(widths) if max(widths.values(), default=1) == 1 else [", ".join(widths)]
        value_names = self._value_names()
        for first, run in self._table.runs():
            rows = [run.numbers(name, width) for name, width in widths.items()]
            chunk = message(
                "VertexChunk",
                origin={"file": run.title, "first_row": first},
                type=self.type,
                rows=len(run.arrow),
                ids=from_arrow(run.values(self._id)),
                splits=self._splits(run),
                feature_width=sum(widths.values()),
                features=np.hstack(rows).tobytes() if rows else b"",
                feature_columns=names,
                value_names=value_names,
            )
            if value_names:
                chunk.values = run.numbers(self._label, len(value_names)).tobytes()
            elif self._label:
                chunk.labels.CopyFrom(from_arrow(run.values(self._label)))
            yield message("ImportDatasetRequest", vertices=chunk)

    def _value_names(self) -> list[str]:
        """Empty if the labels are classes."""
        if self._label is None:
            return []
        if is_list(self._table.kind(self._label)):
            return [str(index) for index in range(self._table.width(self._label))]
        floats = pa.types.is_floating(self._table.kind(self._label))
        if self._values or not floats:
            return [self._label] if self._values else []
        labels = self._table.arrow[self._label].cast(pa.float64()).to_numpy()
        return [self._label] if (np.abs(labels - np.trunc(labels)) > 0).any() else []


class EdgeTable:
    def __init__(self, kind: EdgeType, table: Any, undirected: bool) -> None:
        self._common = {"from": kind[0], "type": kind[1], "to": kind[2], "undirected": undirected}
        self._table = table = Table(table, f"edges[{kind!r}]" if any(kind) else "edges")
        self._ends = table.claim("src", required=True), table.claim("dst", required=True)
        self._type = None if kind[1] else table.claim("type")
        self._weight, self._time, self._split = map(table.claim, ("weight", "time", "split"))
        table.warn_of_unused()

    def chunks(self) -> Iterator[Message]:
        for first, run in self._table.runs():
            chunk = message(
                "EdgeChunk",
                origin={"file": run.title, "first_row": first},
                rows=len(run.arrow),
                sources=from_arrow(run.values(self._ends[0])),
                destinations=from_arrow(run.values(self._ends[1])),
                types=from_arrow(run.values(self._type)) if self._type else None,
                weights=run.numbers(self._weight, 1).tobytes() if self._weight else b"",
                times=run.times(self._time) if self._time else b"",
                splits=run.splits(self._split) if self._split else b"",
                **self._common,
            )
            yield message("ImportDatasetRequest", edges=chunk)


def _is_table(value: Any) -> bool:
    return isinstance(value, Mapping | pa.Table | pa.RecordBatch) or hasattr(value, "columns")


def by_type(tables: Any, untyped: Any) -> Mapping[Any, Any]:
    """Tells a dictionary of tables from a table, which may be a dictionary of columns."""
    if tables is None:
        return {}
    if isinstance(tables, Mapping) and all(map(_is_table, tables.values())):
        for kind in tables:
            if type(kind) is not type(untyped) or (isinstance(kind, tuple) and len(kind) != 3):
                raise InvalidInputError(
                    f"{kind!r} is no type; name vertices by text, and edges by (from, name, to)"
                )
        return tables
    return {untyped: tables}
