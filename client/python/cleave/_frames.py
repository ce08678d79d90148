"""The tables that an import or an append was given, matched with what the call says of each."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import pyarrow as pa

from cleave._edge_tables import EdgeTable, qualify_clashing_columns
from cleave._embed import TextModel
from cleave._features import ALL_EDGES, Choices, Kinds, Names, choices_by_type
from cleave._keys import (
    TARGETS,
    Keys,
    Named,
    References,
    names_by_type,
    references_by_type,
    types_without_ids,
)
from cleave._protocol import Message
from cleave._table import Table
from cleave._vertex_tables import RemovedVertices, TargetTable, VertexTable
from cleave.errors import InvalidInputError

Sendable = VertexTable | TargetTable | RemovedVertices | EdgeTable
_UNTYPED_EDGES = ("", "", "")


@dataclass(frozen=True)
class Frames:
    """The arguments of `Client.import_dataset` and `Client.append` that are about tables."""

    nodes: Any = None
    edges: Any = None
    targets: Any = None
    remove_nodes: Any = None
    remove_edges: Any = None
    remove_targets: Any = None
    ids: Named | None = None
    generate_ids: bool | Collection[str] = False
    times: Named | None = None
    references: References | None = None
    time_from: Named | None = None
    undirected: bool = False
    features: Names | None = None
    kinds: Kinds | None = None
    ignore: Names | None = None
    text_model: str | None = None
    values: bool = False

    def given(self) -> list[str]:
        """The names of the arguments that are not at their defaults."""
        return [own.name for own in fields(self) if getattr(self, own.name) is not own.default]


def is_table(value: Any) -> bool:
    return isinstance(value, Mapping | pa.Table | pa.RecordBatch) or hasattr(value, "columns")


def _by_type(argument: str, tables: Any, untyped: Any) -> dict[Any, Table]:
    """Tells a dictionary of tables from a table, which may be a dictionary of columns."""
    if tables is None:
        return {}
    if not isinstance(tables, Mapping) or not all(map(is_table, tables.values())):
        return {untyped: Table(tables, argument)}
    for kind in tables:
        if type(kind) is not type(untyped) or (isinstance(kind, tuple) and len(kind) != 3):
            raise InvalidInputError(
                f"{kind!r} is no type; name vertices by text, and edges by (from, name, to)"
            )
    return {
        kind: Table(table, argument if kind == untyped else f"{argument}[{kind!r}]")
        for kind, table in tables.items()
    }


def _has_float_labels(table: Table) -> bool:
    return "label" in table.arrow.column_names and bool(pa.types.is_floating(table.kind("label")))


class Tables:
    """Each attribute has the tables of the argument of that name, by type."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self.nodes = _by_type("nodes", frames.nodes, "")
        self.edges = _by_type("edges", frames.edges, _UNTYPED_EDGES)
        self.targets = _by_type("targets", frames.targets, "")
        self.remove_nodes = _by_type("remove_nodes", frames.remove_nodes, "")
        self.remove_edges = _by_type("remove_edges", frames.remove_edges, _UNTYPED_EDGES)
        self.remove_targets = _by_type("remove_targets", frames.remove_targets, "")
        self.choices = choices_by_type(
            self.nodes, self.edges, frames.features, frames.kinds, frames.ignore
        )
        types = [*self.nodes, *self.remove_nodes, *self.targets, *self.remove_targets]
        others = [*self.edges, *self.remove_edges, ALL_EDGES, TARGETS]
        self._ids = names_by_type("ids", frames.ids, types, others)
        self._times = names_by_type("times", frames.times, self.nodes, others)
        self._without_ids = types_without_ids(frames.generate_ids, self.nodes)
        self._references = references_by_type(frames.references, self.nodes)
        self._time_from = names_by_type("time_from", frames.time_from, self.nodes)

    def keys(self, kind: Any) -> Keys:
        references, time_from = self._references.get(kind, {}), self._time_from.get(kind)
        return Keys(
            self._ids.get(kind),
            self._times.get(kind),
            references,
            time_from,
            kind in self._without_ids,
        )

    def keys_naming(self, kind: str, table: Table, *, of_targets: bool) -> Keys:
        """For targets and removals, whose ids may be called "id" or as those of their type are."""
        own = self._ids.get(kind)
        own = own if own and table.find(own) else None
        if not of_targets:
            return Keys(own)
        return Keys(self._ids.get(TARGETS, own), self._times.get(TARGETS))

    def manifest_entry(self, argument: str, kind: Any, table: Table) -> dict[str, Any]:
        """What an append's dataset.yaml would say of one of these tables."""
        adds_rows = argument in ("nodes", "edges")
        if isinstance(kind, tuple):
            keys, entry = self.keys(kind), dict(zip(("from", "type", "to"), kind, strict=True))
        else:
            of_targets = argument.endswith(TARGETS)
            keys = (
                self.keys(kind)
                if adds_rows
                else self.keys_naming(kind, table, of_targets=of_targets)
            )
            entry = {"type": kind}
        entry |= {
            "columns": {role: own for role, own in (("id", keys.id), ("time", keys.time)) if own},
            "ignore": self.choices[kind].ignore if adds_rows else None,
            "time_from": keys.time_from,
            "generate_ids": keys.generates_ids,
            "remove": argument.startswith("remove_"),
        }
        return {key: value for key, value in entry.items() if value}

    def read(self, stored: Message | None = None, *, from_tensors: bool = False) -> list[Sendable]:
        """In the order that the store takes them. For an append, `stored` is the dataset.

        Labels that come `from_tensors` are no classes if they are floats. In pandas they may be.
        """

        def choices(kind: Any, table: Table) -> Choices:
            values = self._frames.values or (from_tensors and _has_float_labels(table))
            return replace(self.choices[kind], values=values)

        vertices = [
            VertexTable(kind, table, choices(kind, table), self.keys(kind), stored)
            for kind, table in self.nodes.items()
        ]
        undirected = self._frames.undirected
        links = [
            EdgeTable(kind, table, choices(kind, table), self.keys(kind), stored, undirected)
            for kind, table in self.edges.items()
        ]
        if stored is None:
            qualify_clashing_columns(links)
        if self._frames.text_model is not None:
            _embed_text([*vertices, *links], self._frames.text_model)
        removed = [
            RemovedVertices(kind, table, self.keys_naming(kind, table, of_targets=False))
            for kind, table in self.remove_nodes.items()
        ]
        unlinked = [
            EdgeTable(kind, table, None, self.keys(kind), stored)
            for kind, table in self.remove_edges.items()
        ]
        return [*vertices, *removed, *self._read_targets(stored), *unlinked, *links]

    def _read_targets(self, stored: Message | None) -> Iterator[TargetTable]:
        for remove, tables in ((True, self.remove_targets), (False, self.targets)):
            for given, table in tables.items():
                kind = given or self._type_of_targets(stored)
                keys = self.keys_naming(
                    kind if kind in self._ids else given, table, of_targets=True
                )
                yield TargetTable(kind, table, self._frames.values, keys, stored, remove=remove)

    def _type_of_targets(self, stored: Message | None) -> str:
        """For a table that was given without one."""
        if stored is None:
            ends = (end for source, _, to in self.edges for end in (source, to))
            types = sorted({*self.nodes, *ends} - {""})
        else:
            with_targets = [kind for kind in stored.vertex_types if kind.targets]
            types = [kind.name for kind in with_targets or stored.vertex_types]
        if len(types) > 1:
            raise InvalidInputError(
                "the graph has several vertex types, so say which the targets are of, as in "
                f"targets={{{types[0]!r}: table}}"
            )
        return types[0] if types else ""


def _embed_text(tables: list[VertexTable | EdgeTable], model_name: str) -> None:
    """Has that pretrained model turn the columns that are stated to be text into vectors."""
    if not any(table.features.has_text() for table in tables):
        raise InvalidInputError(
            "text_model has no column to embed; name one, as in kinds={'title': 'text'}"
        )
    model = TextModel(model_name)
    for table in tables:
        table.features.embed_text(model)
