"""Tables of edges as the chunks of an import, by the rules for Parquet files."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from cleave._features import Choices, FeatureColumns
from cleave._keys import Keys
from cleave._labels import Labels, Splits
from cleave._protocol import Message, message
from cleave._table import Table
from cleave.errors import InvalidInputError

EdgeType = tuple[str, str, str]


def _stored_columns(dataset: Message, type_name: str) -> dict[str, Message]:
    """By the names that a table of that type has for them. The type's own come first."""
    columns, prefix = dataset.edge_features.columns, f"{type_name}."
    own = [column for column in columns if type_name and column.name.startswith(prefix)]
    named = {column.name.removeprefix(prefix): column for column in own}
    return named | {column.name: column for column in columns if column.name not in named}


def _unstored_roles(stored: list[Message]) -> list[str]:
    """Those of "id" and "label" that none of these edge types has, and an append cannot add."""
    has_ids = any(edges.has_ids for edges in stored)
    has_rows = any(edges.HasField("rows") for edges in stored)
    return ["id"] * (not has_ids) + ["label"] * (not has_rows)


class EdgeTable:
    """For an append, `dataset` is what it changes. Without `choices`, the edges are removed."""

    def __init__(
        self,
        kind: EdgeType,
        table: Table,
        choices: Choices | None,
        keys: Keys,
        dataset: Message | None,
        undirected: bool = False,
    ) -> None:
        self.type_name = kind[1]
        self._table = table
        self._appends = dataset is not None
        self._common = {"from": kind[0], "type": kind[1], "to": kind[2]}
        self._flags = {"undirected": undirected, "remove": choices is None}
        table.ignore(choices.ignore if choices else ())
        self._ends = table.take("src"), table.take("dst")
        self._type = None if kind[1] else table.claim("type")
        self._time = table.take(keys.time) if keys.time else table.claim("time")
        value_names = self._conform(dataset, keys) if dataset else []
        self._id = table.take(keys.id) if keys.id else table.claim("id")
        if choices is None:
            table.warn_of_unused()
            table.ignore(table.unused)
        choices = choices or Choices()
        if dataset is not None:
            choices = replace(choices, stored=_stored_columns(dataset, self.type_name))
        self._weight = table.claim("weight")
        self._labels = Labels(table, choices.values, value_names)
        if (width := len(self._labels.value_names)) > 1:
            problem = f"has lists of {width} values; an edge has one label"
            raise table.bad(self._labels.columns[0], problem)
        self._splits = Splits(table, choices)
        if spare := self._splits.columns[1:]:
            table.warn(f"is split by {self._splits.columns[0]!r}, and edges keep no other: {spare}")
        self.features = FeatureColumns(table, choices, of_edges=True)

    def warn_of_outcome(self, dataset: Message) -> None:
        """`dataset` is what was stored."""
        if not self._appends:
            self.features.warn_of_left_out(dataset.edge_features)

    def _conform(self, dataset: Message, keys: Keys) -> list[str]:
        """Leaves out the roles that the stored edges lack. Returns their `value_names`."""
        table = self._table
        stored = [edges for edges in dataset.edge_types if self.type_name in ("", edges.name)]
        for role in _unstored_roles(stored):
            if (own := table.find(role)) and not (role == "id" and keys.id):
                table.ignore([own])
                table.warn(f"{own!r} is not used, since the dataset's edges have no {role}s")
        labelled = [edges.rows for edges in stored if edges.rows.labelled]
        return list(labelled[0].value_names) if len(labelled) == 1 else []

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
                times=run.times(self._time).to_numpy().tobytes() if self._time else b"",
                splits=self._splits.first(run),
                attributes=self._attributes(run),
                **self._common,
                **self._flags,
            )
            yield message("ImportDatasetRequest", edges=chunk)

    def _attributes(self, run: Table) -> Message | None:
        if not (self._id or self._labels.columns or self.features.columns):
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


def qualify_clashing_columns(tables: list[EdgeTable]) -> None:
    """Edge types share columns by name. Those of one name that differ become TYPE.NAME."""
    forms = defaultdict(set)
    for table in tables:
        for column in table.features.columns:
            forms[column.name.lower()].add((column.kind, column.width))
    clashing = {name for name, own in forms.items() if len(own) > 1}
    for table in tables:
        if table.type_name:
            table.features.qualify(clashing, table.type_name)
