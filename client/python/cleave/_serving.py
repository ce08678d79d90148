"""What `predict`, `score` and `recommend` share: their ids, their model, and changes to try.

A job's model is asked over gRPC. Only the program reads users' files, so it makes the call if the
model or the changes are in files.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cleave._catalog import read_changes
from cleave._features import refuse_unknown
from cleave._frames import Frames, Tables
from cleave._ids import from_stored, read_ids
from cleave._locations import absolute, as_path
from cleave._protocol import MAX_MESSAGE_BYTES, Message
from cleave._settings import flatten
from cleave._submitting import Model, Submitter, id_of
from cleave._table import Table
from cleave.errors import InvalidInputError

# The path of an append's files, or the keywords that `Client.append` takes for tables.
Changes = str | os.PathLike[str] | Mapping[str, Any]
_CHANGE_KEYS = (
    "nodes", "edges", "targets", "remove_nodes", "remove_edges", "remove_targets", "ids", "times",
    "generate_ids", "time_from", "ignore",
)  # fmt: skip
# The rest of a message is for the ids.
_MOST_CHANGE_BYTES = MAX_MESSAGE_BYTES * 3 // 4


class AskedIds:
    """The ids that a caller lists, as `texts` for the protocol."""

    def __init__(self, ids: Any) -> None:
        if isinstance(ids, str | int | np.integer):
            raise InvalidInputError(f"ids is {ids!r}; it must be a list")
        if not hasattr(ids, "__len__") or isinstance(ids, set | frozenset):
            ids = list(ids)
        if isinstance(ids, list | tuple) and all(isinstance(one, int | str) for one in ids):
            self.texts, self._type = list(map(str, ids)), ""
        else:
            stored, self._type = read_ids(ids)
            self.texts = stored.cast(pa.string()).fill_null("").to_pylist()

    def answered(self, ids: list[Any], *, text: bool = True) -> pa.Array:
        """An answer's ids, in the type that they were asked in. They are integers unless `text`."""
        return from_stored(pa.array(ids if text else list(map(int, ids))), self._type)


def read_pairs(pairs: Table) -> tuple[AskedIds, AskedIds]:
    """A table's src and dst."""
    ends = [pairs.take(end) for end in ("src", "dst")]
    for end in ends:
        if pairs.values(end).null_count:
            raise pairs.bad(end, "has an empty cell")
    return AskedIds(pairs.arrow[ends[0]]), AskedIds(pairs.arrow[ends[1]])


def _write_changes(frames: Frames, folder: Path) -> None:
    """The same append as Parquet files and a manifest."""
    tables = Tables(frames)
    manifest: dict[str, list[dict[str, Any]]] = {"nodes": [], "edges": [], "targets": []}
    for section, entries in manifest.items():
        for argument in (section, f"remove_{section}"):
            for kind, table in getattr(tables, argument).items():
                entry = tables.manifest_entry(argument, kind, table)
                entry["file"] = f"{argument}-{len(entries)}.parquet"
                pq.write_table(table.arrow, folder / entry["file"])
                entries.append(entry)
    listed = {section: entries for section, entries in manifest.items() if entries}
    (folder / "dataset.yaml").write_text(json.dumps(listed, ensure_ascii=False), "utf-8")


class ServedModel:
    """A model, and the graph that one call runs it on."""

    def __init__(
        self,
        submitter: Submitter,
        model: Model,
        dataset: Any,
        changes: Changes | None,
        settings: Mapping[str, Any],
    ) -> None:
        self.connection = submitter.connection
        self._submitter, self._model = submitter, model
        self._classes = submitter.classes()
        self._flat = flatten(self._classes.replace(settings))
        if dataset is not None:
            self._flat["dataset"] = dataset
        self._changes: Frames | str | None = None
        if isinstance(changes, Mapping):
            for key in changes:
                refuse_unknown("changes", key, _CHANGE_KEYS, "keyword of append")
            self._changes = Frames(**changes)
        elif isinstance(changes, str | os.PathLike):
            self._changes = absolute(changes)
        elif changes is not None:
            raise InvalidInputError(
                f"changes is a {type(changes).__name__}; it must be a path, or a dict such as "
                "{'nodes': table, 'edges': table}"
            )
        self.is_in_files = bool(as_path(model)) or isinstance(self._changes, str)

    def request(self) -> dict[str, Any]:
        """A PredictRequest's fields for the model and the graph. Not if `is_in_files`."""
        job_id = id_of(self._model)
        config = self._submitter.config_for_model(self._model, self._flat)
        self._submitter.permit(self._classes, config, job_id)
        changes: list[Message] = []
        if isinstance(self._changes, Frames):
            tables = read_changes(self._changes, self.describe(config.dataset))
            changes += (chunk for table in tables for chunk in table.chunks())
        if sum(chunk.ByteSize() for chunk in changes) > _MOST_CHANGE_BYTES:
            raise InvalidInputError(
                f"the changes take over {_MOST_CHANGE_BYTES >> 20} MiB; append them instead"
            )
        return {"model_job_id": job_id, "config": config, "changes": changes}

    def describe(self, dataset: Message) -> Message:
        return self.connection.call("CatalogService.GetDataset", dataset=dataset).dataset

    def run(
        self,
        command: str,
        flags: Mapping[str, Any],
        *arguments: str,
        may_use_embeddings: bool = False,
    ) -> Any:
        """The program's answer. A flag whose value is None is left out.

        A command that `may_use_embeddings` reads the saved ones, unless the graph is another.
        """
        runs_model = not may_use_embeddings or bool(self._flat) or self._changes is not None
        given = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
        given += [f"--model={as_path(self._model) or id_of(self._model)}"]
        with self._changes_flag() as changes:
            given += [*changes, *self._submitter.flags(self._flat), *arguments]
            if runs_model:
                self._submitter.permit_files(self._classes, "reading files", command, *given)
            return self._submitter.run("reading files", command, *given)

    @contextlib.contextmanager
    def _changes_flag(self) -> Iterator[list[str]]:
        if not isinstance(self._changes, Frames):
            yield [] if self._changes is None else [f"--with={self._changes}"]
            return
        with tempfile.TemporaryDirectory(prefix="cleave-changes-") as folder:
            _write_changes(self._changes, Path(folder))
            yield [f"--with={folder}"]
