"""Tables in memory as the chunks of an import, by the rules for Parquet files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cleave._arrow_types import is_list, is_text
from cleave._embed import TextModel
from cleave._features import Choices, FeatureColumns, Kinds, Names, choices_by_type
from cleave._protocol import LEFT_OUT, MASKS, SPLITS, Message, message
from cleave._table import Table
from cleave.errors import InvalidInputError

EdgeType = tuple[str, str, str]
_NUMBERED_SPLIT = re.compile(r"split[-_. ]*(\d+)", re.IGNORECASE)
_WHY_LEFT_OUT = {
    "identifier": "it only identifies a row; to use it, give its kind in kinds=",
    "empty": "no row has a value",
}


class _Labels:
    """A table's column "label", if it has one. With `values`, whole labels are quantities."""

    def __init__(self, table: Table, values: bool) -> None:
        self.name = table.claim("label")
        # Empty if the labels are classes.
        self.value_names: list[str] = []
        if self.name and is_list(table.kind(self.name)):
            self.value_names = [str(index) for index in range(table.width(self.name))]
        elif self.name and (values or table.has_fractions(self.name)):
            self.value_names = [self.name]

    def chunk_fields(self, run: Table) -> dict[str, Any]:
        """For a VertexChunk of those rows."""
        if self.name and self.value_names:
            values = run.numbers(self.name, len(self.value_names))
            return {"value_names": self.value_names, "values": values.tobytes()}
        return {"labels": run.classes(self.name)} if self.name else {}


class _Splits:
    """A table's split `columns`, or else its masks."""

    def __init__(self, table: Table, columns: list[str]) -> None:
        self.columns = [table.take(name) for name in columns]
        self._masks = (
            {}
            if columns
            else {own: split for name, split in MASKS.items() if (own := table.claim(name))}
        )

    def first(self, rows: Table) -> bytes:
        """Empty if the table has none."""
        if self.columns:
            return rows.splits(self.columns[0])
        return rows.masked(self._masks) if self._masks else b""


def _split_columns(table: Table, choices: Choices) -> list[str]:
    """The column "split", and then numbered ones such as "split0", in the order of the numbers."""
    chosen = {*choices.kinds, *map(table.find, choices.features or ())}
    numbers = {}
    for name in table.unused:
        match = _NUMBERED_SPLIT.fullmatch(name.strip())
        if match and name not in chosen and is_text(table.kind(name)):
            splits, others = table.count_splits(name)
            # One misspelt cell is then reported, and does not make the column a feature.
            if splits >= others:
                numbers[name] = int(match[1])
    return [*filter(None, [table.find("split")]), *sorted(numbers, key=numbers.__getitem__)]


def _warn_of_left_out(table: Table, own: FeatureColumns, stored: Message) -> None:
    names = {column.name for column in own.columns}
    for column in stored.columns:
        if column.left_out and column.name in names:
            why = _WHY_LEFT_OUT.get(LEFT_OUT.get(column.left_out, ""), "it is of no use")
            table.warn(f"{column.name!r} is left out, as {why}")


class VertexTable:
    """With `values`, whole labels are quantities rather than classes."""

    def __init__(self, kind: str, table: Table, choices: Choices, values: bool) -> None:
        self.type = kind
        self._table = table
        table.ignore(choices.ignore)
        self._id = table.take("id")
        self._labels = _Labels(table, values)
        self._splits = _Splits(table, _split_columns(table, choices))
        self.features = FeatureColumns(table, choices)

    def warn_of_outcome(self, dataset: Message) -> None:
        """`dataset` is what the import stored."""
        table = self._table
        stored = next(kind for kind in dataset.vertex_types if kind.name == self.type)
        _warn_of_left_out(table, self.features, stored)
        if stored.split_generated:
            counts = ", ".join(f"{getattr(stored.splits, split):,} {split}" for split in SPLITS)
            table.warn(f"has no split, so one was drawn from its ids: {counts}")
        elif splits := self._splits.first(table):
            given = np.count_nonzero(np.frombuffer(splits, np.uint8))
            if lost := given - sum(getattr(stored.splits, split) for split in SPLITS):
                table.warn(f"{lost} vertices have a split but no label, and so are in no split")

    def ids(self) -> pa.Array:
        return self._table.values(self._id)

    def chunks(self) -> Iterator[Message]:
        split_names = self._splits.columns if len(self._splits.columns) > 1 else []
        for first, run in self._table.runs(self.features.embedded_bytes()):
            chunk = message(
                "VertexChunk",
                origin={"file": run.title, "first_row": first},
                type=self.type,
                rows=len(run.arrow),
                ids=run.ids(self._id),
                splits=self._splits.first(run),
                split_names=split_names,
                more_splits=map(run.splits, split_names[1:]),
                **self._labels.chunk_fields(run),
                **self.features.chunk_fields(run),
            )
            yield message("ImportDatasetRequest", vertices=chunk)


class EdgeTable:
    """`values` is as for a VertexTable."""

    def __init__(
        self, kind: EdgeType, table: Table, choices: Choices, values: bool, undirected: bool
    ) -> None:
        self.type_name = kind[1]
        self._common = {"from": kind[0], "type": kind[1], "to": kind[2], "undirected": undirected}
        self._table = table
        table.ignore(choices.ignore)
        self._ends = table.take("src"), table.take("dst")
        self._type = None if kind[1] else table.claim("type")
        self._id, self._weight, self._time = map(table.claim, ("id", "weight", "time"))
        self._labels = _Labels(table, values)
        if self._labels.name and (width := len(self._labels.value_names)) > 1:
            raise table.bad(
                self._labels.name, f"has lists of {width} values; an edge has one label"
            )
        self._splits = _Splits(table, _split_columns(table, choices))
        if spare := self._splits.columns[1:]:
            table.warn(f"is split by {self._splits.columns[0]!r}, and edges keep no other: {spare}")
        self.features = FeatureColumns(table, choices, of_edges=True)

    def warn_of_outcome(self, dataset: Message) -> None:
        """`dataset` is what the import stored."""
        _warn_of_left_out(self._table, self.features, dataset.edge_features)

    def chunks(self) -> Iterator[Message]:
        for first, run in self._table.runs(self.features.embedded_bytes()):
            chunk = message(
                "EdgeChunk",
                origin={"file": run.title, "first_row": first},
                rows=len(run.arrow),
                sources=run.ids(self._ends[0]),
                destinations=run.ids(self._ends[1]),
                types=run.classes(self._type) if self._type else None,
                weights=run.numbers(self._weight, 1).tobytes() if self._weight else b"",
                times=run.times(self._time) if self._time else b"",
                splits=self._splits.first(run),
                attributes=self._attributes(run),
                **self._common,
            )
            yield message("ImportDatasetRequest", edges=chunk)

    def _attributes(self, run: Table) -> Message | None:
        if not (self._id or self._labels.name or self.features.columns):
            return None
        return message(
            "VertexChunk",
            rows=len(run.arrow),
            ids=self._ids(run, self._id) if self._id else None,
            **self._labels.chunk_fields(run),
            **self.features.chunk_fields(run),
        )

    @staticmethod
    def _ids(run: Table, name: str) -> Message:
        advice = f"Edges need no ids: ignore={{'edges': [{name!r}]}} drops them"
        try:
            ids = run.ids(name)
        except InvalidInputError as error:
            raise InvalidInputError(f"{error}. {advice}") from None
        if ids.missing:
            raise run.bad(name, f"has an empty cell. {advice}")
        return ids


def _qualify_clashing_columns(tables: list[EdgeTable]) -> None:
    """Edge types share columns by name. Those of one name that differ become TYPE.NAME."""
    forms = defaultdict(set)
    for table in tables:
        for column in table.features.columns:
            forms[column.name.lower()].add((column.kind, column.width))
    clashing = {name for name, own in forms.items() if len(own) > 1}
    for table in tables:
        if table.type_name:
            table.features.qualify(clashing, table.type_name)


def embed_text(tables: Sequence[VertexTable | EdgeTable], model_name: str) -> None:
    """Has that pretrained model turn the columns that are stated to be text into vectors."""
    if not any(table.features.has_text() for table in tables):
        raise InvalidInputError(
            "text_model has no column to embed; name one, as in kinds={'title': 'text'}"
        )
    model = TextModel(model_name)
    for table in tables:
        table.features.embed_text(model)


def _is_table(value: Any) -> bool:
    return isinstance(value, Mapping | pa.Table | pa.RecordBatch) or hasattr(value, "columns")


def _by_type(tables: Any, untyped: Any) -> Mapping[Any, Any]:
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


def _has_float_labels(table: Table) -> bool:
    return "label" in table.arrow.column_names and bool(pa.types.is_floating(table.kind("label")))


@dataclass(frozen=True)
class Frames:
    """A call's tables, and what it says of them. See `Client.import_dataset`."""

    nodes: Any = None
    edges: Any = None
    undirected: bool = False
    features: Names | None = None
    kinds: Kinds | None = None
    ignore: Names | None = None
    text_model: str | None = None
    values: bool = False

    def refuse_beside_path(self, precision: str | None) -> None:
        choices = (self.features, self.kinds, self.ignore, self.text_model, precision)
        if self.values or any(given is not None for given in choices):
            raise InvalidInputError(
                "a path's features, kinds, ignore, text_model, values and precision belong in "
                "its dataset.yaml"
            )


def read_tables(frames: Frames, *, from_tensors: bool) -> tuple[list[VertexTable], list[EdgeTable]]:
    """Labels that come `from_tensors` are no classes if they are floats. In pandas they may be."""
    vertex_tables = {
        kind: Table(table, f"nodes[{kind!r}]" if kind else "nodes")
        for kind, table in _by_type(frames.nodes, "").items()
    }
    edge_tables = {
        kind: Table(table, f"edges[{kind!r}]" if any(kind) else "edges")
        for kind, table in _by_type(frames.edges, ("", "", "")).items()
    }
    choices = choices_by_type(
        vertex_tables, edge_tables, frames.features, frames.kinds, frames.ignore
    )

    def has_values(table: Table) -> bool:
        return frames.values or (from_tensors and _has_float_labels(table))

    vertices = [
        VertexTable(kind, table, choices[kind], has_values(table))
        for kind, table in vertex_tables.items()
    ]
    links = [
        EdgeTable(kind, table, choices[kind], has_values(table), frames.undirected)
        for kind, table in edge_tables.items()
    ]
    _qualify_clashing_columns(links)
    if frames.text_model is not None:
        embed_text([*vertices, *links], frames.text_model)
    return vertices, links
