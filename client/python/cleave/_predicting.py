"""A model's answers for a few vertices or edges."""

from typing import Any

import numpy as np
import pyarrow as pa

from cleave._columns import list_array
from cleave._frames import is_table
from cleave._serving import AskedIds, ServedModel, read_pairs
from cleave._table import Table
from cleave.errors import InvalidInputError
from cleave.results import prediction_columns, time_array

_Columns = dict[str, pa.Array]


def _read_times(times: Any, count: int) -> tuple[list[int], bool]:
    """One for each id, and whether they were dates."""
    if times is None:
        return [], False
    is_one = isinstance(times, str) or not hasattr(times, "__len__")
    # Arrow takes NumPy's dates in an array, but not in a list.
    one = np.array([times]) if isinstance(times, np.generic) else [times]
    table = Table({"time": one if is_one else times}, "times")
    seconds = table.times("time").to_pylist()
    if not is_one and len(seconds) != count:
        raise InvalidInputError(f"there are {len(seconds)} times for {count} ids")
    return seconds * count if is_one else seconds, table.has_dates("time")


def _ask_program(
    served: ServedModel, asked: dict[str, AskedIds], vertex_type: str | None, times: list[int]
) -> _Columns:
    ids = [one for row in zip(*(own.texts for own in asked.values()), strict=True) for one in row]
    arguments = [*(f"--at={time}" for time in times), "--", *ids]
    rows = served.run("predict", {"type": vertex_type}, *arguments)["predictions"]
    if ("src" in rows[0]) != ("src" in asked):
        wanted = "a table with src and dst" if "src" in rows[0] else "a list"
        raise InvalidInputError(f"for this model's task, ids must be {wanted}")
    table = pa.Table.from_pylist(rows)
    names = {name: own.answered(table[name].to_pylist()) for name, own in asked.items()}
    # A link model has only embeddings, and an edge has none.
    lists = [name for name in ("logits", "probabilities", "embedding") if rows[0].get(name)]
    others = ["time"] * ("time" in rows[0]) + ["prediction"] * ("logits" in lists) + lists
    return names | {name: table[name].combine_chunks() for name in others}


def _ask_server(
    served: ServedModel, asked: dict[str, AskedIds], vertex_type: str | None, times: list[int]
) -> _Columns:
    (name, ids), destinations = next(iter(asked.items())), asked.get("dst")
    response = served.connection.call(
        "PredictionService.Predict",
        ids=ids.texts,
        destinations=destinations.texts if destinations else [],
        times=times,
        vertex_type=vertex_type,
        patient=True,
        **served.request(),
    )
    rows = response.predictions
    columns = {name: ids.answered([row.id for row in rows], text=response.text_ids)}
    if destinations:
        answered = [row.destination for row in rows]
        columns["dst"] = destinations.answered(answered, text=response.text_destinations)
    if rows[0].HasField("time"):
        columns["time"] = [row.time for row in rows]
    logits = np.array([row.logits for row in rows], np.float32)
    columns |= prediction_columns(logits, response.classes)
    if rows[0].embedding:
        columns["embedding"] = list_array(np.array([row.embedding for row in rows], np.float32))
    return columns


def predict(served: ServedModel, ids: Any, vertex_type: str | None, times: Any) -> pa.Table:
    """The arguments are those of `Client.predict`."""
    if is_table(ids):
        asked = dict(zip(("src", "dst"), read_pairs(Table(ids, "ids")), strict=True))
    else:
        asked = {"id": AskedIds(ids)}
    seconds, dated = _read_times(times, len(next(iter(asked.values())).texts))
    ask = _ask_program if served.is_in_files else _ask_server
    columns = ask(served, asked, vertex_type, seconds)
    if "time" in columns:
        columns["time"] = time_array(columns["time"], dated=dated)
    return pa.table(columns)
