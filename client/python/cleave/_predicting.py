"""A model's answers for a few vertices."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cleave._columns import list_array
from cleave._ids import from_stored, read_ids
from cleave._locations import as_path
from cleave._settings import flatten
from cleave._submitting import Model, Submitter, id_of
from cleave.errors import InvalidInputError
from cleave.results import prediction_columns


def _asked_ids(ids: Any) -> tuple[list[str], str]:
    """As text, with the type that they are to come back in."""
    if not hasattr(ids, "__len__") or isinstance(ids, set | frozenset):
        ids = list(ids)
    if isinstance(ids, list | tuple) and all(isinstance(one, int | str) for one in ids):
        return list(map(str, ids)), ""
    stored, id_type = read_ids(ids)
    return stored.cast(pa.string()).fill_null("").to_pylist(), id_type


def predict(
    submitter: Submitter,
    model: Model,
    ids: Iterable[Any],
    dataset: Any,
    settings: Mapping[str, Any],
) -> pa.Table:
    if isinstance(ids, str | int | np.integer):
        raise InvalidInputError(f"ids is {ids!r}; it must be a list")
    wanted, id_type = _asked_ids(ids)
    classes = submitter.classes()
    flat = flatten(classes.replace(settings)) | ({} if dataset is None else {"dataset": dataset})
    if path := as_path(model):
        flags = [f"--model={path}", *submitter.flags(flat), "--", *wanted]
        submitter.permit_files(classes, "reading a model", "predict", *flags)
        answer = submitter.run("reading a model", "predict", *flags)
        table = pa.Table.from_pylist(answer["predictions"])
        answered = from_stored(table["id"].combine_chunks(), id_type)
        return table.set_column(table.column_names.index("id"), "id", answered)
    config = submitter.config_for_model(model, flat)
    submitter.permit(classes, config, id_of(model))
    response = submitter.connection.call(
        "PredictionService.Predict",
        ids=wanted,
        model_job_id=id_of(model),
        config=config,
        patient=True,
    )
    rows = response.predictions
    answered = pa.array([row.id if response.text_ids else int(row.id) for row in rows])
    columns = {"id": from_stored(answered, id_type)}
    columns |= prediction_columns(
        np.array([row.logits for row in rows], np.float32), response.classes
    )
    if rows[0].embedding:
        columns["embedding"] = list_array(np.array([row.embedding for row in rows], np.float32))
    return pa.table(columns)
