"""Tables of vertices and of targets as the chunks of an import, by the rules for Parquet files."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cleave._columns import from_arrow
from cleave._features import Choices, FeatureColumns
from cleave._generated_ids import GeneratedIds
from cleave._keys import Keys, stored_references
from cleave._labels import Labels, Splits
from cleave._protocol import KINDS, Message, message
from cleave._table import Table
from cleave.errors import InvalidInputError

_OTHER_TIME = (
    "A column called time says when its row came to exist. If this one does not, keep it as a "
    "feature with kinds={'time': 'category'}, drop it with ignore=['time'], or name the column "
    "that does with times="
)
_NO_IDS = ", and if it has none, in generate_ids="


def _stored_type(dataset: Message | None, name: str) -> Message | None:
    """A table without a type stands for a dataset's only one. The store refuses an unknown one."""
    types = [] if dataset is None else dataset.vertex_types
    is_implied = not name and len(types) == 1
    return next((kind for kind in types if is_implied or kind.name == name), None)


def _take_id(table: Table, keys: Keys, advice: str = "") -> str:
    try:
        return table.take(keys.id or "id")
    except InvalidInputError as error:
        if keys.id or table.find("id"):
            raise
        raise InvalidInputError(
            f"{error}; if its ids have another name, say so in ids={advice}"
        ) from None


def _time_column(name: str, *, dated: bool, stated: bool = False) -> Message:
    kind = KINDS["timestamp"]
    return message("Column", name=name, kind=kind, is_time=True, dated=dated, stated=stated)


def _chunks(
    kind: str,
    table: Table,
    id_column: str | None,
    fields: Callable[[Table], Any],
    added_bytes: int = 0,
) -> Iterator[Message]:
    """`fields` gives the rest of the VertexChunk for some rows. It has no ids without a column."""
    names = {} if id_column in (None, "id") else {"id": id_column}
    for first, run in table.runs(added_bytes):
        origin = {"file": run.title, "first_row": first, "column_names": names}
        ids = None if id_column is None else run.ids(id_column)
        common = {"origin": origin, "type": kind, "rows": len(run.arrow), "ids": ids}
        yield message("ImportDatasetRequest", vertices=common | fields(run))


class _ForeignKeys:
    """`stored` has the keys of the type that is appended to, which the call need not name again."""

    def __init__(self, table: Table, keys: Keys, stored: dict[str, str]) -> None:
        # By the table's column: the key's name, and the type that it refers to.
        self.columns = {table.require(name): (name, to) for name, to in keys.references.items()}
        for name, to in stored.items():
            if own := table.find(name):
                self.columns[own] = name, self.columns.get(own, (name, to))[1]
        self._time_from = keys.time_from and table.find(keys.time_from)
        if keys.time_from and self._time_from not in self.columns:
            raise InvalidInputError(
                f"{table.title}: time_from is {keys.time_from!r}; it must be one of the key "
                "columns in references. To read the time from a column of this table, use times="
            )
        if keys.time_from and keys.time:
            raise InvalidInputError(f"{table.title}: has both times and time_from; keep one")

    def references(self, run: Table) -> list[dict[str, Any]]:
        return [
            {
                "column": name,
                "type": to,
                "keys": run.classes(own),
                "gives_time": own == self._time_from,
            }
            for own, (name, to) in self.columns.items()
        ]


def _usual_time(table: Table, choices: Choices, stored: Message | None) -> str | None:
    """The column that is the vertices' time, if the call names none."""
    if stored is None:
        own = table.find("time")
        return own if choices.kinds.get(own or "", "timestamp") == "timestamp" else None
    names = [column.name for column in stored.columns if column.is_time]
    if names and all(column.name.lower() != "time" for column in stored.columns):
        names.append("time")
    return next(filter(None, map(table.find, names)), None)


class VertexTable:
    """For an append, `dataset` is what it changes."""

    def __init__(
        self, kind: str, table: Table, choices: Choices, keys: Keys, dataset: Message | None
    ) -> None:
        stored = _stored_type(dataset, kind)
        self.type = kind if stored is None else stored.name
        self._table = table
        self._appends = dataset is not None
        if stored is not None:
            choices = replace(choices, stored={column.name: column for column in stored.columns})
        table.ignore(choices.ignore)
        inherited = {} if stored is None else stored_references(dataset, self.type)
        self._keys = _ForeignKeys(table, keys, inherited)
        if keys.generates_ids and keys.id:
            raise InvalidInputError(f"{table.title}: has both ids and generate_ids; keep one")
        self._id = None if keys.generates_ids else _take_id(table, keys, _NO_IDS)
        self._generated: list[pa.Array] = []
        # A key may also be the id, in a table that adds to some rows of another.
        table.ignore(list(self._keys.columns))
        self._time = keys.time or (None if keys.time_from else _usual_time(table, choices, stored))
        self._is_time_named = bool(keys.time) or self._appends
        choices = self._take_time(choices, stored)
        self._labels = Labels(table, choices.values, stored.value_names if stored else ())
        self._splits = Splits(table, choices, stored)
        self.features = FeatureColumns(table, choices)

    def ids(self) -> pa.Array:
        """Generated ones are known only once the chunks have been taken."""
        if self._id is None:
            return pa.concat_arrays(self._generated)
        return self._table.values(self._id)

    def chunks(self) -> Iterator[Message]:
        added = self.features.embedded_bytes()
        generator, self._generated = GeneratedIds(), []
        for chunk in _chunks(self.type, self._table, self._id, self._fields, added):
            if self._id is None:
                self._generated.append(generator.of(chunk.vertices))
                chunk.vertices.ids.CopyFrom(from_arrow(self._generated[-1]))
            yield chunk

    def warn_of_outcome(self, dataset: Message) -> None:
        """`dataset` is what was stored."""
        names = {f"{self.type}.{name}": own for own, (name, _) in self._keys.columns.items()}
        for edges in dataset.edge_types:
            own = names.get(edges.name) or names.get(f".{edges.name}")
            if own and edges.key_column and edges.dropped:
                to = dataset.vertex_types[edges.to].name or "vertex"
                self._table.warn(
                    f"{edges.dropped:,} keys in {own!r} name no {to}, and give no edge"
                    + (", counting those stored earlier" if self._appends else "")
                )
        if not self._appends and (stored := _stored_type(dataset, self.type)):
            self.features.warn_of_left_out(stored)
            if not stored.targets:
                self._splits.warn_of_outcome(stored, "vertices")

    def _take_time(self, choices: Choices, stored: Message | None) -> Choices:
        """Returns the choices for the other columns."""
        if self._time is None:
            return choices
        table = self._table
        listed = [
            name for name in choices.features or () if table.find(name) == table.find(self._time)
        ]
        own = self._time = table.take(self._time)
        if choices.kinds.get(own, "timestamp") != "timestamp":
            raise table.bad(own, "is the time, so it can have no other kind than timestamp")
        known = next(
            (column for column in (stored.columns if stored else ()) if column.is_time), None
        )
        self._time_column = _time_column(
            known.name if known else own,
            dated=bool(known and known.dated) or table.has_dates(own),
            stated=own in choices.kinds or bool(listed),
        )
        features = choices.features and [name for name in choices.features if name not in listed]
        kinds = {name: kind for name, kind in choices.kinds.items() if name != own}
        return replace(choices, features=features, kinds=kinds)

    def _fields(self, run: Table) -> dict[str, Any]:
        fields = self.features.chunk_fields(run) | {"references": self._keys.references(run)}
        if self._time:
            fields["columns"] = [*fields["columns"], self._time_column]
            fields["cells"].append(from_arrow(self._times(run, self._time)))
        return fields | self._labels.chunk_fields(run) | self._splits.chunk_fields(run)

    def _times(self, run: Table, name: str) -> pa.Array:
        try:
            return run.seconds(name)
        except InvalidInputError as error:
            if self._is_time_named:
                raise
            raise InvalidInputError(f"{error}. {_OTHER_TIME}") from None


class TargetTable:
    """Its other columns are no features, since they often tell what happened next."""

    def __init__(
        self,
        kind: str,
        table: Table,
        values: bool,
        keys: Keys,
        dataset: Message | None,
        *,
        remove: bool,
    ) -> None:
        stored = _stored_type(dataset, kind)
        self._type, self._table, self._remove = kind, table, remove
        self._appends = dataset is not None
        self._id = _take_id(table, keys)
        self._time = table.take(keys.time or "time")
        self._time_column = _time_column("time", dated=table.has_dates(self._time))
        self._labels = Labels(table, values, stored.value_names if stored else ())
        self._splits = Splits(table, Choices(), stored)
        if not len(table.arrow) and not self._appends:
            raise InvalidInputError(f"{table.title}: has no rows")
        table.warn_of_unused()

    def chunks(self) -> Iterator[Message]:
        chunks = _chunks(self._type, self._table, self._id, self._fields)
        return (chunk for chunk in chunks if chunk.vertices.rows)

    def warn_of_outcome(self, dataset: Message) -> None:
        """`dataset` is what was stored."""
        if not self._appends and (stored := _stored_type(dataset, self._type)):
            self._splits.warn_of_outcome(stored, "targets")

    def _fields(self, run: Table) -> dict[str, Any]:
        cells = [from_arrow(run.times(self._time))]
        fields = {"targets": True, "columns": [self._time_column], "cells": cells}
        if self._remove:
            return fields | {"remove": True}
        return fields | self._labels.chunk_fields(run) | self._splits.chunk_fields(run)


class RemovedVertices:
    """Only its ids are read."""

    def __init__(self, kind: str, table: Table, keys: Keys) -> None:
        self._type, self._table, self._id = kind, table, _take_id(table, keys)

    def chunks(self) -> Iterator[Message]:
        return _chunks(self._type, self._table, self._id, lambda _: {"remove": True})
