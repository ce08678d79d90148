"""Which columns of a call's tables are ids, times and foreign keys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from cleave._features import ALL_EDGES, refuse_unknown
from cleave._protocol import Message
from cleave.errors import InvalidInputError

# One column for every vertex table, or a dict by type.
Named = str | Mapping[Any, str]
# From a key column to the vertex type that it refers to, or a dict of those by vertex type.
References = Mapping[str, str] | Mapping[str, Mapping[str, str]]
TARGETS = "targets"


@dataclass(frozen=True)
class Keys:
    """What the user has said of one table. Without `id` or `time`, those have their usual names."""

    id: str | None = None
    time: str | None = None
    references: Mapping[str, str] = field(default_factory=dict)
    time_from: str | None = None
    generates_ids: bool = False


def names_by_type(
    argument: str, given: Named | None, vertex_types: Collection[str], others: Collection[Any] = ()
) -> dict[Any, str]:
    """`others` are the further keys that a dict may have: edge types, "edges" and "targets"."""
    if given is None or isinstance(given, str):
        return {} if given is None else dict.fromkeys(vertex_types, given)
    if not isinstance(given, Mapping) or not all(isinstance(one, str) for one in given.values()):
        raise InvalidInputError(
            f"{argument} is {given!r}; it must be a column's name, or a dict of those by type"
        )
    known = [*vertex_types, *others]
    for kind in given:
        if kind not in known:
            refuse_unknown(argument, kind, list(map(str, known)), "type of these tables")
    edge_types = [kind for kind in others if isinstance(kind, tuple)]
    shared = dict.fromkeys(edge_types, given[ALL_EDGES]) if ALL_EDGES in given else {}
    return shared | dict(given)


def types_without_ids(given: bool | Collection[str], types: Collection[str]) -> list[str]:
    """The vertex types that `generate_ids` names. True stands for the only one."""
    if given is False or (given is True and len(types) == 1):
        return list(types) * given
    if not isinstance(given, Collection) or isinstance(given, Mapping):
        raise InvalidInputError(
            f"generate_ids is {given!r}; it must list vertex types, or be True if nodes has one"
        )
    named = [given] if isinstance(given, str) else list(given)
    for kind in named:
        refuse_unknown("generate_ids", kind, types, "type among nodes")
    return named


def references_by_type(given: References | None, types: Collection[str]) -> dict[str, Any]:
    def is_flat(keys: Any) -> bool:
        return isinstance(keys, Mapping) and all(isinstance(to, str) for to in keys.values())

    if not given:
        return {}
    if is_flat(given) and len(types) == 1:
        return dict.fromkeys(types, given)
    if not isinstance(given, Mapping) or not all(map(is_flat, given.values())):
        raise InvalidInputError(
            f"references is {given!r}; for each vertex type it must map key columns to the types "
            "that they refer to, as in {'order': {'customer_id': 'customer'}}"
        )
    for kind in given:
        refuse_unknown("references", kind, types, "type among nodes")
    return dict(given)


def stored_references(dataset: Message, vertex_type: str) -> dict[str, str]:
    """The type that each of a stored type's key columns refers to."""
    names = [kind.name for kind in dataset.vertex_types]
    return {
        edges.key_column: names[edges.to]
        for edges in dataset.edge_types
        if edges.key_column
        and names[getattr(edges, "from")] == vertex_type
        # Not its reverse, which may join the same types.
        and edges.name in (f"{vertex_type}.{edges.key_column}", edges.key_column)
    }
