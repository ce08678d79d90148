"""What a job has computed."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cleave._columns import Array, class_names, list_array, to_arrow
from cleave._encoders import decode_targets, encoders_of
from cleave._ids import from_stored
from cleave._locations import Location, absolute, is_uri
from cleave._protocol import Message
from cleave.dataset import Dataset
from cleave.errors import InvalidInputError

_LABELS, _VALUES, _EMBEDDINGS, _RECOMMENDATIONS = 1, 2, 3, 4
_SCORED_VERTEX = np.dtype([("score", "<f4"), ("vertex", "<i4")])


def _probabilities(logits: Array, outputs: Message) -> Array:
    """A sigmoid for each of several labels, and otherwise a softmax over the classes."""
    wide = logits.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        if outputs.kind == _LABELS:
            return np.asarray(1 / (1 + np.exp(-wide)), np.float32)
        # Rounded where the program rounds, so that the saved file has the same values.
        greatest = wide.max(axis=1, keepdims=True)
        powers = np.where(wide == greatest, 1, np.exp(wide - greatest)).astype(np.float32)
        return np.asarray(powers / powers.sum(axis=1, keepdims=True, dtype=np.float64), np.float32)


def prediction_columns(logits: Array, outputs: Message) -> dict[str, pa.Array]:
    if outputs.kind == _EMBEDDINGS:
        return {}
    if outputs.kind == _VALUES:
        return {
            "prediction": pa.array(logits[:, 0]) if logits.shape[1] == 1 else list_array(logits)
        }
    if outputs.kind == _LABELS:
        offsets = np.concatenate([[0], (logits > 0).sum(axis=1).cumsum()]).astype(np.int32)
        names = pa.array(list(outputs.names)).take(np.nonzero(logits > 0)[1])
        predicted = pa.ListArray.from_arrays(offsets, names)
    else:
        predicted = pa.array(class_names(outputs.names, outputs.text)).take(logits.argmax(axis=1))
    return {
        "prediction": predicted,
        "logits": list_array(logits),
        "probabilities": list_array(_probabilities(logits, outputs)),
    }


def _ids(column: Message, sharing: Sequence[Message]) -> pa.Array:
    """As the user gave them. `sharing` describes the types whose ids are in this column."""
    ids = to_arrow(column)
    if any(kind.text_ids for kind in sharing):
        ids = ids.cast(pa.string())
    id_types = {kind.id_type for kind in sharing}
    return from_stored(ids, id_types.pop()) if len(id_types) == 1 else ids


def time_array(times: Any, *, dated: bool) -> pa.Array:
    """Seconds since 1970 become dates again if the user gave dates."""
    return pa.array(times, pa.int64()).cast(pa.timestamp("s") if dated else pa.int64())


def _vertex_names(chunk: Message, dataset: Message) -> dict[str, pa.Array]:
    types = dataset.vertex_types
    own = types[chunk.vertex_type]
    # Embeddings of every type share one column of ids.
    names = {"id": _ids(chunk.ids, types if dataset.outputs.kind == _EMBEDDINGS else [own])}
    if len(types) > 1:
        names["type"] = pa.repeat(own.name, chunk.rows)
    if chunk.times:
        names["time"] = time_array(np.frombuffer(chunk.times, "<i8"), dated=own.dated_targets)
    return names


def _edge_names(chunk: Message, dataset: Message) -> dict[str, pa.Array]:
    edges = dataset.edge_types[dataset.outputs.edge_type]
    names = {
        "src": _ids(chunk.sources, [dataset.vertex_types[getattr(edges, "from")]]),
        "dst": _ids(chunk.destinations, [dataset.vertex_types[edges.to]]),
    }
    if chunk.HasField("ids"):
        names["id"] = _ids(chunk.ids, [edges.rows])
    return names


def _recommendations(chunk: Message, dataset: Message, candidates: pa.Array) -> pa.Table:
    best = np.frombuffer(chunk.embeddings, _SCORED_VERTEX).reshape(chunk.rows, -1)
    rows, places = np.nonzero(best["vertex"] >= 0)
    best = best[rows, places]
    return pa.table(
        {
            "src": _ids(chunk.ids, [dataset.vertex_types[dataset.outputs.vertex_type]]).take(rows),
            "dst": candidates.take(np.ascontiguousarray(best["vertex"])),
            "score": np.ascontiguousarray(best["score"]),
            "rank": (places + 1).astype(np.int32),
        }
    )


class Results:
    """A succeeded job's results, in memory. The tables have the columns of the saved files."""

    def __init__(
        self, job_id: str, pieces: Iterable[Message], download: Callable[[str], object]
    ) -> None:
        self.job_id = job_id
        self._download = download
        self._predictions: list[pa.Table] = []
        self._embeddings: list[pa.Table] = []
        self._recommendations: list[pa.Table] = []
        model, report = bytearray(), bytearray()
        candidates: list[pa.Array] = []
        for piece in pieces:
            model += piece.model
            report += piece.report
            if piece.HasField("dataset"):
                dataset = piece.dataset
            elif piece.HasField("candidates"):
                destinations = dataset.vertex_types[dataset.outputs.destination_type]
                candidates.append(_ids(piece.candidates, [destinations]))
            elif piece.predictions.rows and dataset.outputs.kind == _RECOMMENDATIONS:
                if len(candidates) > 1:
                    candidates = [pa.concat_arrays(candidates)]
                self._recommendations.append(
                    _recommendations(piece.predictions, dataset, *candidates)
                )
            elif piece.predictions.rows:
                self._add(piece.predictions, dataset)
        # The bytes of model.safetensors, and the contents of report.json.
        self.model = bytes(model)
        self.report: dict[str, Any] = json.loads(report)

    def __repr__(self) -> str:
        return f"<Results of {self.job_id}: {self.metrics}>"

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """By split and then by name, as in metrics["test"]["accuracy"]."""
        return dict(self.report["metrics"])

    @property
    def baselines(self) -> dict[str, dict[str, dict[str, float]]]:
        """Trivial predictors' metrics, as in baselines["majority"]["test"]["accuracy"]."""
        return dict(self.report.get("baselines", {}))

    @property
    def warnings(self) -> list[str]:
        """Sentences on what looks wrong with the data or the model."""
        return list(self.report.get("warnings", []))

    @property
    def steps(self) -> pa.Table:
        schema = pa.schema({"loss": pa.float64(), "seconds": pa.float64()})
        return pa.Table.from_pylist(self.report["steps"], schema)

    @property
    def predictions(self) -> pa.Table | None:
        return pa.concat_tables(self._predictions) if self._predictions else None

    @property
    def embeddings(self) -> pa.Table | None:
        return pa.concat_tables(self._embeddings) if self._embeddings else None

    @property
    def recommendations(self) -> pa.Table | None:
        """Only from a job with `infer.recommend`."""
        return pa.concat_tables(self._recommendations) if self._recommendations else None

    def encode(self, dataset: Dataset, vertex_type: str | None = None) -> Array:
        """This model's float32 inputs for a dataset's vertices, in the dataset's order."""
        if not isinstance(dataset, Dataset):
            raise InvalidInputError("this takes a Dataset, which cleave.import_dataset makes")
        return dataset.encoded(self.model).features(None, vertex_type)

    def decode(self, outputs: Any) -> Array:
        """What this regression model's weights compute elsewhere, in its targets' own units."""
        return decode_targets(encoders_of(self.model), outputs)

    def save(self, folder: Location) -> Path | str:
        """Writes the files that `cleave download` does, while the client is open.

        `folder` is a path, or a URI such as s3://bucket/results. A file in the way is replaced only
        if Cleave wrote it; any other is refused.
        """
        place = absolute(folder)
        self._download(place)
        return place if is_uri(place) else Path(folder)

    def _add(self, chunk: Message, dataset: Message) -> None:
        types, outputs = dataset.vertex_types, dataset.outputs
        # Results stored without their outputs are of the first type's classes.
        if not dataset.HasField("outputs"):
            outputs.names.extend(types[0].classes)
            outputs.text = types[0].text_classes
        of_edges = outputs.HasField("edge_type")
        names = _edge_names(chunk, dataset) if of_edges else _vertex_names(chunk, dataset)
        logits = np.frombuffer(chunk.logits, "<f4").reshape(chunk.rows, -1)
        if predicted := prediction_columns(logits, outputs):
            self._predictions.append(pa.table(names | predicted))
        if chunk.embeddings and not of_edges:
            rows = np.frombuffer(chunk.embeddings, "<f4").reshape(chunk.rows, -1)
            self._embeddings.append(pa.table(names | {"embedding": list_array(rows)}))
