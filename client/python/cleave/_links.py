"""A link model's scores of pairs, and its recommendations for some sources."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cleave._columns import Array
from cleave._ids import from_stored
from cleave._protocol import Message
from cleave._serving import AskedIds, ServedModel, read_pairs
from cleave._table import Table
from cleave.errors import InvalidInputError

# The limits of one call, in links.proto.
_MOST_PAIRS = 65536
_MOST_SOURCES = 1024
_MOST_RECOMMENDATIONS = 262144
_ROWS = {"src": pa.null(), "dst": pa.null(), "score": pa.float32(), "rank": pa.int32()}
NO_RECOMMENDATIONS = pa.schema(_ROWS).empty_table()


def _score_by_program(served: ServedModel, pairs: dict[str, Any], flags: dict[str, Any]) -> Array:
    with tempfile.TemporaryDirectory(prefix="cleave-pairs-") as folder:
        given, out = Path(folder, "pairs.parquet"), Path(folder, "scores.parquet")
        pq.write_table(pa.table(pairs), given)
        served.run("score", flags | {"out": out}, str(given), may_use_embeddings=True)
        return np.asarray(pq.read_table(out)["score"], np.float32)


def _score_by_server(served: ServedModel, pairs: dict[str, Any], from_type: str | None) -> Array:
    request = served.request()
    scores = np.empty(len(pairs["src"]), np.float32)
    names, numbers = np.unique(pairs["type"], return_inverse=True)
    for number, name in enumerate(names):
        own = np.flatnonzero(numbers == number)
        for rows in np.split(own, range(_MOST_PAIRS, len(own), _MOST_PAIRS)):
            scores[rows] = served.connection.call(
                "LinkService.Score",
                sources=request | {"ids": [pairs["src"][row] for row in rows]},
                destinations=[pairs["dst"][row] for row in rows],
                type=str(name),
                from_type=from_type,
                patient=True,
            ).scores
    return scores


def score(served: ServedModel, given: Any, kind: str | None, from_type: str | None) -> pa.Table:
    """The arguments are those of `Client.score`."""
    table = Table(given, "pairs")
    names = {role: table.find(role) for role in ("src", "dst", *([] if kind else ["type"]))}
    sources, destinations = read_pairs(table)
    pairs = {"src": sources.texts, "dst": destinations.texts}
    if column := names.get("type"):
        pairs["type"] = table.texts(column).to_pylist()
    if not len(table.arrow):
        scores = np.empty(0, np.float32)
    elif served.is_in_files:
        scores = _score_by_program(served, pairs, {"type": kind, "from": from_type})
    else:
        pairs.setdefault("type", [kind or ""] * len(table.arrow))
        scores = _score_by_server(served, pairs, from_type)
    own = {role: table.arrow[name] for role, name in names.items() if name}
    return pa.table(own | {"score": scores})


def _recommend_by_program(served: ServedModel, ids: AskedIds, asked: dict[str, Any]) -> pa.Table:
    flags = {"top": asked["top"], "type": asked["type"], "from": asked["from_type"]}
    with tempfile.TemporaryDirectory(prefix="cleave-pairs-") as folder:
        flags["out"] = out = Path(folder, "scores.parquet")
        arguments = [*["--with-known"] * asked["with_known"], "--", *ids.texts]
        served.run("recommend", flags, *arguments, may_use_embeddings=True)
        return pq.read_table(out, columns=["src", "dst", "score"])


def _destination_id_type(dataset: Message, name: str, from_type: str | None) -> str:
    types = dataset.vertex_types
    fitting = {
        types[edges.to].id_type
        for edges in dataset.edge_types
        if edges.name == name and from_type in (None, types[getattr(edges, "from")].name)
    }
    return fitting.pop() if len(fitting) == 1 else ""


def _recommend_by_server(served: ServedModel, ids: AskedIds, asked: dict[str, Any]) -> pa.Table:
    request, found = served.request(), []
    step = max(1, min(_MOST_SOURCES, _MOST_RECOMMENDATIONS // asked["top"]))
    for first in range(0, len(ids.texts), step):
        sources = request | {"ids": ids.texts[first : first + step]}
        response = served.connection.call(
            "LinkService.Recommend", sources=sources, patient=True, **asked
        )
        found += response.recommendations
    dataset = served.describe(request["config"].dataset)
    destinations = pa.array([one for own in found for one in own.destinations], pa.string())
    destinations = destinations if response.text_destinations else destinations.cast(pa.int64())
    id_type = _destination_id_type(dataset, response.type, asked["from_type"])
    source_ids = [own.source for own in found for _ in own.destinations]
    return pa.table(
        {
            "src": ids.answered(source_ids, text=response.text_sources),
            "dst": from_stored(destinations, id_type),
            "score": pa.array([one for own in found for one in own.scores], pa.float32()),
        }
    )


def recommend(served: ServedModel, given: Any, asked: dict[str, Any]) -> pa.Table:
    """`asked` has the keys of a RecommendConfig."""
    if not isinstance(asked["top"], int | np.integer) or asked["top"] < 1:
        raise InvalidInputError(f"top is {asked['top']!r}; it must be a whole number from 1")
    ids = AskedIds(given)
    ids.texts = list(dict.fromkeys(ids.texts))
    if not ids.texts:
        return NO_RECOMMENDATIONS
    ask = _recommend_by_program if served.is_in_files else _recommend_by_server
    table = ask(served, ids, asked)
    # Each source's rows lie together, the best first.
    _, firsts, groups = np.unique(
        AskedIds(table["src"]).texts, return_index=True, return_inverse=True
    )
    ranks = np.arange(1, len(table) + 1) - firsts[groups]
    return table.append_column("rank", pa.array(ranks, pa.int32()))
