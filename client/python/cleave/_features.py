"""Which columns of a table are features, and of what kind, by the rules for Parquet."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._arrow_types import is_list, is_number, is_text, is_time, is_uuid
from cleave._columns import Array, from_arrow
from cleave._dates import parse_dates
from cleave._embed import TextModel
from cleave._protocol import KINDS, LEFT_OUT, MASKS, Message, message
from cleave._table import Table
from cleave.errors import InvalidInputError

Names = Sequence[str] | Mapping[Any, Sequence[str]]
Kinds = Mapping[str, str] | Mapping[Any, Mapping[str, str]]
# By vertex type, and by (from, name, to).
Tables = Mapping[Any, Table]
ALL_EDGES = "edges"
_EDGE_ROLES = {"src", "dst", "type", "weight", "time", "id", "label", "split", *MASKS}
_ITEM = r"(?i:[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan)"
_ITEMS = rf"\s*({_ITEM}((\s*[,;]\s*|\s+){_ITEM})*)?\s*"
# The brackets must match, since an interval such as "(0, 5]" is a category.
_LIST = rf"^(\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}})$"
_LOCAL_DATE = r"^\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?$"
_KIND_NAMES = {number: name for name, number in KINDS.items()}
_WHY_LEFT_OUT = {
    "identifier": "it only identifies a row; to use it, give its kind in kinds=",
    "empty": "no row has a value",
}


@dataclass(frozen=True)
class Choices:
    """What the user has said of one table's columns. Without `features`, all are.

    With `values`, whole labels are quantities. For an append, `stored` has the dataset's columns,
    by the names that the table may have for them.
    """

    features: list[str] | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    values: bool = False
    stored: Mapping[str, Message] | None = None


def _listed(names: Any, argument: str) -> list[str]:
    if isinstance(names, str):
        return [names]
    if isinstance(names, Mapping) or not hasattr(names, "__iter__"):
        raise InvalidInputError(f"{argument} is {names!r}; it must be a list of columns")
    return [str(name) for name in names]


def _checked_kinds(kinds: Any) -> dict[str, str]:
    if not isinstance(kinds, Mapping):
        raise InvalidInputError(f"kinds is {kinds!r}; it must be a dict from column to kind")
    for name, kind in kinds.items():
        if not isinstance(kind, str) or kind not in KINDS:
            raise InvalidInputError(
                f"the kind of {name!r} is {kind!r}; it must be one of {', '.join(KINDS)}"
            )
    return {str(name): kind for name, kind in kinds.items()}


def refuse_unknown(argument: str, name: Any, known: Collection[str], what: str) -> None:
    if name not in known:
        nearest = difflib.get_close_matches(str(name), known, n=1)
        advice = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise InvalidInputError(f"{argument} names {name!r}, which is no {what}{advice}")


def _check_columns(argument: str, names: Collection[str], tables: Collection[Table]) -> None:
    for name in names:
        if not any(table.find(name) for table in tables):
            known = [own for table in tables for own in table.unused]
            refuse_unknown(argument, name, known, "column")


def _checked(argument: str, value: Any, among: Collection[Table]) -> Collection[str]:
    names = _checked_kinds(value) if argument == "kinds" else _listed(value, argument)
    _check_columns(argument, names, among)
    return names


def _for_all_types(argument: str, given: Any, vertices: Tables, edges: Tables) -> dict[Any, Any]:
    if argument == "features":
        return dict.fromkeys(vertices, _checked(argument, given, vertices.values()))
    names = _checked(argument, given, [*vertices.values(), *edges.values()])
    # To ignore the vertices' "weight" is not to ignore the edges' weights.
    for_edges = [
        name
        for name in names
        if name.lower() not in _EDGE_ROLES or not any(one.find(name) for one in vertices.values())
    ]
    own = {name: names[name] for name in for_edges} if isinstance(names, dict) else for_edges
    return dict.fromkeys(vertices, names) | dict.fromkeys(edges, own)


def _for_each_type(
    argument: str, given: Any, is_by_type: bool, vertices: Tables, edges: Tables
) -> dict[Any, Any]:
    if not is_by_type:
        return {} if given is None else _for_all_types(argument, given, vertices, edges)
    tables, chosen = {**vertices, **edges}, {}
    for kind, value in given.items():
        if kind in tables:
            chosen[kind] = _checked(argument, value, [tables[kind]])
        elif kind == ALL_EDGES:
            chosen = dict.fromkeys(edges, _checked(argument, value, edges.values())) | chosen
        elif isinstance(kind, tuple):
            refuse_unknown(argument, kind, list(map(str, edges)), "edge type")
        else:
            refuse_unknown(argument, kind, [*vertices, ALL_EDGES], "vertex type")
    return chosen


def choices_by_type(
    vertices: Tables,
    edges: Tables,
    features: Names | None,
    kinds: Kinds | None,
    ignore: Names | None,
) -> dict[Any, Choices]:
    """Each argument is a dict by type, in which "edges" stands for every edge type, or is for all.

    In that case, a name in `kinds` or `ignore` need be a column of only one table, and `features`
    is only for vertices.
    """
    nested = isinstance(kinds, Mapping) and any(isinstance(own, Mapping) for own in kinds.values())
    chosen = _for_each_type("features", features, isinstance(features, Mapping), vertices, edges)
    stated = _for_each_type("kinds", kinds, nested, vertices, edges)
    ignored = _for_each_type("ignore", ignore, isinstance(ignore, Mapping), vertices, edges)
    return {
        kind: Choices(
            chosen.get(kind),
            {own: of for name, of in stated.get(kind, {}).items() if (own := table.find(name))},
            [own for name in ignored.get(kind, ()) if (own := table.find(name))],
        )
        for kind, table in {**vertices, **edges}.items()
    }


def _is_bookkeeping(name: str) -> bool:
    """The row numbers that pandas writes unasked, and masks beside a split."""
    return name.startswith(("Unnamed: 0", "__index_level_")) or name in ("index", *MASKS)


def _is_edge_bookkeeping(table: Table, name: str) -> bool:
    """Types and splits that have no role, and columns without a name of their own."""
    return (
        name.lower() in ("type", "relationshiptype", ":type", "_type")
        or not name.strip("_-.?")
        or name.startswith("Unnamed: ")
        or table.holds_only_splits(name)
    )


def _is_matrix(name: str) -> bool:
    """A column called "features" is meant as a vector, so a fault in it is an error."""
    return name.strip().lower() == "features"


def _kind_of_text(table: Table, name: str) -> str:
    """The store may yet find that a category is text, or only identifies a row."""
    if table.holds_only(name, lambda texts: parse_dates(texts).is_valid()):
        return "timestamp"
    if table.holds_only(name, lambda texts: pc.match_substring_regex(texts, _LIST)):
        return "vector" if len(table.widths(name)) == 1 else "category"
    if table.holds_only(name, lambda texts: pc.match_substring_regex(texts, _LOCAL_DATE)):
        table.warn(
            f"{name!r} is not read as timestamps, since its dates could have the day or the month "
            "first; convert it, as with pandas.to_datetime"
        )
    return "category"


def _inferred_kind(table: Table, name: str) -> str:
    kind = table.kind(name)
    if is_list(kind) or _is_matrix(name):
        return "vector"
    if is_number(kind):
        return "category" if table.is_categorical(name) else "number"
    if is_text(kind):
        return _kind_of_text(table, name)
    return "timestamp" if is_time(kind) else "category"


def _problem(table: Table, name: str, stated: str | None) -> str | None:
    """Why a column can be no feature, or none of the stated kind."""
    kind = table.kind(name)
    if name in table.unconverted:
        return f"is not a column that Arrow takes ({table.unconverted[name]})"
    if pa.types.is_null(kind) or table.is_empty(name):
        return None
    if is_number(kind) or is_text(kind) or is_uuid(kind):
        return None
    if not is_time(kind) and not (is_list(kind) and is_number(kind.value_type)):
        return f"has the type {kind}, which is no kind of feature"
    if stated in (("number", "vector") if is_time(kind) else KINDS.keys() - {"vector"}):
        return f"has the type {kind}, so it can be no {stated}"
    widths = table.widths(name) if is_list(kind) else []
    return f"has lists of {widths[-1]} and of {widths[0]} values" if len(widths) > 1 else None


def _describe(table: Table, name: str, stated: str | None, listed: bool) -> Message:
    # Without a value it has no kind or width to find. The store lets it stand for any.
    if table.is_empty(name) and stated in (None, "vector"):
        return message("Column", name=name, kind=KINDS["category"])
    kind = stated or _inferred_kind(table, name)
    width = table.widths(name)[-1] if kind == "vector" else int(kind == "number")
    if width and table.rounds(name):
        table.warn(f"{name} has integers over 2^24, which are rounded to float32")
    # Text that is only listed is wanted, but the store must still tell it from a category.
    is_settled = is_number(table.kind(name)) if kind == "category" else listed
    return message(
        "Column", name=name, kind=KINDS[kind], width=width, stated=bool(stated) or is_settled
    )


def _describe_as(table: Table, name: str, stored: Message) -> Message:
    """An append's column is read as the kind that the dataset gave it."""
    # The kind of an empty column was a guess. If it was wrong, the store says so.
    is_guess = LEFT_OUT.get(stored.left_out) == "empty" and not table.is_empty(name)
    kind = None if is_guess else "text" if stored.text_model else _KIND_NAMES[stored.kind]
    if problem := _problem(table, name, kind):
        raise table.bad(name, problem)
    if stored.text_model or table.is_empty(name):
        column = message("Column", kind=stored.kind, width=stored.width)
    else:
        column = _describe(table, name, kind, listed=False)
    column.name, column.text_model, column.stated = stored.name, stored.text_model, stored.stated
    return column


class FeatureColumns:
    """Takes the columns of `table` that no role has claimed."""

    def __init__(self, table: Table, choices: Choices, *, of_edges: bool = False) -> None:
        self._table = table
        self._of_edges = of_edges
        self._own_names: dict[str, str] = {}  # The table's, for columns stored under another.
        self._models: dict[str, TextModel] = {}
        self.columns: list[Message] = []
        names = self._names(choices)
        for name in choices.kinds:
            if name not in names and name not in choices.ignore:
                why = "has a role" if name not in table.unused else "is not among the features"
                raise table.bad(name, f"{why}, so it can have no kind")
        stored = {name.lower(): column for name, column in (choices.stored or {}).items()}
        for name in names:
            table.expand_vectors(name)
            if known := (choices.stored or {}).get(name) or stored.get(name.lower()):
                self._own_names[known.name] = name
                self.columns.append(_describe_as(table, name, known))
            else:
                self._add_new(name, choices)
        if choices.features is None:
            table.warn_of_unused()

    def warn_of_left_out(self, stored: Message) -> None:
        """`stored` describes the imported rows."""
        names = {column.name for column in self.columns}
        for column in stored.columns:
            if column.left_out and column.name in names:
                why = _WHY_LEFT_OUT.get(LEFT_OUT.get(column.left_out, ""), "it is of no use")
                self._table.warn(f"{column.name!r} is left out, as {why}")

    def has_text(self) -> bool:
        return any(column.kind == KINDS["text"] for column in self.columns)

    def embed_text(self, model: TextModel) -> None:
        """Turns the columns that are stated to be text into vectors."""
        self._models[model.name] = model
        for column in self.columns:
            if column.kind == KINDS["text"]:
                column.kind, column.width = KINDS["vector"], model.width
                column.text_model = model.name

    def qualify(self, names: Collection[str], prefix: str) -> None:
        """Stores those columns, whose names are given in lower case, as PREFIX.NAME."""
        for column in self.columns:
            if column.name.lower() in names:
                self._own_names[f"{prefix}.{column.name}"] = column.name
                column.name = f"{prefix}.{column.name}"

    def embedded_bytes(self) -> int:
        """What a row gains on its way to the store."""
        return sum(4 * column.width for column in self.columns if column.text_model)

    def chunk_fields(self, run: Table) -> dict[str, Any]:
        """For a VertexChunk of those rows."""
        rows = [self._numbers(run, column) for column in self.columns if column.width]
        return {
            "columns": self.columns,
            "feature_width": sum(column.width for column in self.columns),
            "features": np.hstack(rows).tobytes() if rows else b"",
            "cells": [self._cells(run, column) for column in self.columns if not column.width],
        }

    def _add_new(self, name: str, choices: Choices) -> None:
        table, stated, listed = self._table, choices.kinds.get(name), choices.features is not None
        if problem := _problem(table, name, stated):
            if stated or listed or _is_matrix(name):
                raise table.bad(name, problem)
            table.warn(f"{name!r} is left out, as it {problem}")
            return
        column = _describe(table, name, stated, listed)
        # In an append, numbers may be a renamed column, which the store refuses, or may stand for
        # the dataset's one matrix.
        if choices.stored is None or (column.width and (choices.stored or not self._of_edges)):
            self.columns.append(column)
        else:
            table.warn(f"{name!r} is not used, since an append adds no column to its dataset")

    def _names(self, choices: Choices) -> list[str]:
        table = self._table
        if choices.features is not None:
            # A list of features leaves out every other column, but not the time.
            if {name.lower() for name in choices.ignore} - {"time"}:
                raise InvalidInputError(f"{table.title}: has both features and ignore; keep one")
            return [table.take(name) for name in choices.features]
        names = [
            name
            for name in table.unused
            if name in choices.kinds
            or not (_is_bookkeeping(name) or (self._of_edges and _is_edge_bookkeeping(table, name)))
        ]
        taken = set(names)
        table.unused = [name for name in table.unused if name not in taken]
        return names

    def _numbers(self, run: Table, column: Message) -> Array:
        name = self._own_names.get(column.name, column.name)
        if column.text_model:
            if column.text_model not in self._models:
                self._models[column.text_model] = TextModel(column.text_model)
            return self._models[column.text_model].embed(run.texts(name).to_pylist())
        if column.width > 1 and run.is_empty(name):
            return np.full((len(run.arrow), column.width), np.nan, np.float32)
        return run.numbers(name, column.width, lists=column.kind == KINDS["vector"])

    def _cells(self, run: Table, column: Message) -> Message:
        name = self._own_names.get(column.name, column.name)
        is_timestamp = column.kind == KINDS["timestamp"]
        return from_arrow(run.seconds(name) if is_timestamp else run.texts(name))
