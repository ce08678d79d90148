"""The client of one server, or of private daemons."""

import atexit
import contextlib
import dataclasses
import functools
import itertools
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from cleave import _program
from cleave._columns import list_array
from cleave._connection import Connection, Security
from cleave._features import Kinds, Names
from cleave._from_pyg import is_pyg, tables_of
from cleave._ids import from_stored, read_ids
from cleave._local_store import LocalStore
from cleave._locations import absolute, is_uri
from cleave._modules import Classes, Permit, Permits, modules_of
from cleave._protocol import Message, message
from cleave._settings import flatten, to_config, to_flags, to_yaml
from cleave._tables import EdgeTable, VertexTable, embed_text, read_tables
from cleave.dataset import Compaction, Dataset
from cleave.errors import CleaveError, InvalidInputError, NotFoundError
from cleave.job import Job, OnStep, Step
from cleave.results import Results, prediction_columns

# A job, its results or its id; or the path of saved results, or of a safetensors file.
Model = Job | Results | str | os.PathLike[str]
Stored = TypeVar("Stored")
_PRECISIONS = {"fp32": 0, "fp16": 1, "bf16": 2}
# Private daemons delete these too, should this process be killed.
_UNNAMED = "unnamed-table-"
_MANIFESTS = ("dataset", "meta", "metadata")


def _as_path(value: Any) -> str | None:
    """Text is a path if that exists or is a URI, and otherwise a name."""
    if isinstance(value, os.PathLike) or (
        value and isinstance(value, str) and (is_uri(value) or Path(value).exists())
    ):
        return absolute(value)
    return None


def _job_id(model: Model) -> str:
    if isinstance(model, Job | Results):
        return model.id if isinstance(model, Job) else model.job_id
    return str(model)


def _job_of(source: Any, settings: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The job file, if `source` is one, and the dotted keys that go over it."""
    flat = flatten(settings)
    path = Path(source) if isinstance(source, str | os.PathLike) else Path()
    is_job = path.suffix in (".yaml", ".yml") and path.stem not in _MANIFESTS
    if source is not None and not is_job:
        if "dataset" in flat:
            raise InvalidInputError("the dataset is given twice")
        flat["dataset"] = source
    start = flat.get("train.init_from")
    if start is not None:
        flat["train.init_from"] = _as_path(start) or _job_id(start)
    return absolute(source) if is_job else None, flat


def _asked_ids(ids: Any) -> tuple[list[str], str]:
    """As text, with the type that they are to come back in."""
    if not hasattr(ids, "__len__") or isinstance(ids, set | frozenset):
        ids = list(ids)
    if isinstance(ids, list | tuple) and all(isinstance(one, int | str) for one in ids):
        return list(map(str, ids)), ""
    stored, id_type = read_ids(ids)
    return stored.cast(pa.string()).fill_null("").to_pylist(), id_type


class Client:
    """Talks to `server`, by default CLEAVE_SERVER, or else starts the installed `cleave` privately.

    `threads` and `device` are for private workers. It closes when the program ends, at the latest.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        tls_ca: str | os.PathLike[str] = "",
        tls_server_name: str = "",
        token: str = "",
        threads: int = 0,
        device: str | None = None,
    ) -> None:
        address = server or os.environ.get("CLEAVE_SERVER")
        security = Security.of(tls_ca, tls_server_name, token) if address else Security()
        cluster = None
        # Set if another process held it, so that the private daemons have a temporary store.
        self._lasting_store: LocalStore | None = None
        self._stored_twice: set[str] = set()
        self._permits: Permits | None = None
        if not address:
            store = LocalStore()
            flags = ["--gated", f"--threads={threads}", *([f"--device={device}"] if device else [])]
            cluster = _program.PrivateCluster(flags, store.home)
            self._permits = cluster.gate and Permits(cluster.gate, self._has_ended)
            address = cluster.address
            self._lasting_store = None if store.is_held_by(cluster) else store
        self.address = address
        self._connection = Connection(
            address,
            security,
            cluster.is_running if cluster else lambda: True,
            is_local=bool(cluster),
        )
        self._run = functools.partial(_program.run, address, security)
        self._unnamed: list[str] = []
        self._cluster = cluster
        self._process = os.getpid()
        atexit.register(self.close)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Deletes the tables imported without a name, and ends private daemons with their jobs."""
        atexit.unregister(self.close)
        if os.getpid() != self._process:
            return
        while self._unnamed and not self._cluster:
            # One that a server's job still uses stays.
            with contextlib.suppress(CleaveError):
                self._connection.call("CatalogService.DeleteDataset", name=self._unnamed.pop())
        self._connection.close()
        if self._cluster:
            self._cluster.close()
            self._cluster = None

    @property
    def is_open(self) -> bool:
        """False once it is closed, or its private daemons have ended."""
        return self._connection.is_open()

    def import_dataset(
        self,
        source: Any = None,
        *,
        name: str | None = None,
        nodes: Any = None,
        edges: Any = None,
        undirected: bool = False,
        features: Names | None = None,
        kinds: Kinds | None = None,
        ignore: Names | None = None,
        text_model: str | None = None,
        values: bool = False,
        precision: str | None = None,
        format: str | None = None,
        again: bool = False,
    ) -> Dataset:
        """Stores a path, PyG's Data or HeteroData, or tables.

        A known `name` gets a new version, unless its latest has these very rows. That one is then
        returned, with `repeated` set; `again` stores them all the same.

        `nodes` and `edges` are each a table of pandas, Polars or Arrow, or a dict of them by vertex
        type and by (from, name, to). Every column without a role is a feature, unless `features`
        chooses some or `ignore` drops some. `kinds` says which is a "number", "category", "text",
        "timestamp" or "vector", in place of what would be inferred. Those three may be dicts by
        type, in which "edges" stands for every edge type. `text_model` names a pretrained sentence
        model for the columns stated as text. `values` says that whole labels are quantities.
        `format` is for a path.
        """
        if (source is None) == (nodes is None and edges is None):
            raise InvalidInputError("give a source, or else nodes and edges")
        if isinstance(source, str | os.PathLike):
            if values or any(
                given is not None for given in (features, kinds, ignore, text_model, precision)
            ):
                raise InvalidInputError(
                    "a path's features, kinds, ignore, text_model, values and precision belong in "
                    "its dataset.yaml"
                )
            given = {"name": name, "format": format}
            flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
            flags += ["--undirected"] * undirected + ["--again"] * again
            return self._import_files(name, [*flags, absolute(source)])
        if source is not None and not is_pyg(source):
            raise InvalidInputError(
                f"a {type(source).__name__} is no path, Data or HeteroData; "
                "give tables as nodes= and edges="
            )
        if (precision or "fp32") not in _PRECISIONS:
            raise InvalidInputError(f"precision is {precision!r}; it must be fp32, fp16 or bf16")
        if source is not None:
            nodes, edges = tables_of(source, values)
        vertices, links = read_tables(
            nodes,
            edges,
            features,
            kinds,
            ignore,
            undirected=undirected,
            values=values,
            from_tensors=source is not None,
        )
        if text_model is not None:
            embed_text([*vertices, *links], text_model)
        header = {"feature_precision": _PRECISIONS[precision or "fp32"], "again": again}
        return self._import_tables(name, header, vertices, links)

    def dataset(self, name: str, version: int = 0) -> Dataset:
        """By default the latest version."""
        found = self._connection.call(
            "CatalogService.GetDataset", dataset={"name": name, "version": version}
        )
        return Dataset(self._connection, found.dataset, self._delete)

    def datasets(self) -> list[Dataset]:
        """The latest version of each, by name."""
        pages = self._connection.pages("CatalogService.ListDatasets")
        listed = (stored for page in pages for stored in page.datasets)
        return [Dataset(self._connection, stored, self._delete) for stored in listed]

    def compact(self, name: str) -> Compaction:
        """Merges a dataset's appends, and frees every version but the latest and those of jobs."""
        done = self._connection.call("CatalogService.CompactDataset", name=name, patient=True)
        return Compaction(*(getattr(done, field.name) for field in dataclasses.fields(Compaction)))

    def submit(self, source: Any = None, /, **settings: Any) -> Job:
        """Queues a job. `source` is a job file or a dataset; `settings` are a job file's keys.

        A dataset is a Dataset, a name, or what `import_dataset` takes as its source. A module may
        be given as its class, or as a function that builds it.
        """
        classes = self._classes()
        file, flat = _job_of(source, classes.replace(settings))
        if file or _as_path(flat.get("train.init_from")):
            arguments = [file or os.devnull, *self._flags(flat)]
            return self._queue_files(classes, "reading a job's files", "submit", *arguments)
        if flat.get("dataset") is None:
            raise InvalidInputError("give a dataset or a job file")
        return self._queue(classes, self._config(flat))

    def train(
        self,
        source: Any = None,
        /,
        *,
        progress: bool = True,
        on_step: OnStep | None = None,
        **settings: Any,
    ) -> Results:
        """Runs what `submit` would queue, to its end, and calls `on_step` with each Step.

        An interrupt cancels the job, as does an exception from `on_step`.
        """
        return self._finish(self.submit(source, **settings), progress, on_step)

    def sweep(
        self,
        source: Any = None,
        /,
        *,
        vary: Mapping[str, Iterable[Any]] | None = None,
        average: Mapping[str, Iterable[Any]] | None = None,
        seeds: int = 1,
        out: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> dict[str, Any]:
        """Runs what `submit` would queue for every combination, and gives sweep.json's contents.

        `vary` and `average` give values by dotted key. The files are saved only if `out` is given.
        """
        classes = self._classes()
        file, flat = _job_of(source, classes.replace(settings))
        flags = [f"--seeds={seeds}", *([] if out is None else [f"--out={absolute(out)}"])]
        if file is None and not flat.get("name"):
            flags.append("--name=sweep")
        for flag, lists in (("vary", vary), ("average", average)):
            flags += [f"--{flag}={self._list(classes, *item)}" for item in (lists or {}).items()]
        command = ["a sweep", "sweep", file or os.devnull, *flags, *self._flags(flat)]
        self._permit_files(classes, *command)
        found = dict(self._run(*command))
        if out is None:
            del found["out"]
        return found

    def infer(
        self, model: Model, dataset: Any = None, /, *, progress: bool = True, **settings: Any
    ) -> Results:
        """A prediction and an embedding for every vertex, by default of the model's own dataset."""
        classes = self._classes()
        flat = flatten(classes.replace(settings)) | (
            {} if dataset is None else {"dataset": dataset}
        )
        if path := _as_path(model):
            flags = ["--detach", f"--model={path}", *self._flags(flat)]
            queued = self._queue_files(classes, "reading a model", "infer", *flags)
            return self._finish(queued, progress)
        config = self._config_for_model(model, flat)
        config.infer.SetInParent()
        return self._finish(self._queue(classes, config, _job_id(model)), progress)

    def predict(
        self, model: Model, ids: Iterable[Any], dataset: Any = None, /, **settings: Any
    ) -> pa.Table:
        """The rows that `infer` would give up to 1024 ids, in their order."""
        if isinstance(ids, str | int | np.integer):
            raise InvalidInputError(f"ids is {ids!r}; it must be a list")
        wanted, id_type = _asked_ids(ids)
        classes = self._classes()
        flat = flatten(classes.replace(settings)) | (
            {} if dataset is None else {"dataset": dataset}
        )
        if path := _as_path(model):
            flags = [f"--model={path}", *self._flags(flat), "--", *wanted]
            self._permit_files(classes, "reading a model", "predict", *flags)
            answer = self._run("reading a model", "predict", *flags)
            table = pa.Table.from_pylist(answer["predictions"])
            answered = from_stored(table["id"].combine_chunks(), id_type)
            return table.set_column(table.column_names.index("id"), "id", answered)
        config = self._config_for_model(model, flat)
        self._permit(classes, config, _job_id(model))
        response = self._connection.call(
            "PredictionService.Predict",
            ids=wanted,
            model_job_id=_job_id(model),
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

    def job(self, job_id: str) -> Job:
        def download(purpose: str, command: str, *arguments: str) -> Any:
            homes = self._permits.homes_of(job_id) if self._permits else []
            flags = [f"--module-path={home}" for home in homes if Path(home).is_dir()]
            return self._run(purpose, command, *flags, *arguments)

        return Job(job_id, self._connection, download)

    def jobs(self) -> list[Job]:
        """Oldest first."""
        pages = self._connection.pages("CoordinatorService.ListJobs")
        return [self.job(job.id) for page in pages for job in page.jobs]

    def _store(self, name: str | None, send: Callable[[Connection], Stored]) -> Stored:
        """Makes an import. One with a name also goes to the lasting store, if ours is temporary."""
        if name and self._lasting_store:
            with self._lasting_store.connect() as connection:
                send(connection)
            self._stored_twice.add(name)
        return send(self._connection)

    def _delete(self, name: str) -> None:
        self._connection.call("CatalogService.DeleteDataset", name=name, patient=True)
        if self._lasting_store and name in self._stored_twice:
            with self._lasting_store.connect() as connection, contextlib.suppress(NotFoundError):
                connection.call("CatalogService.DeleteDataset", name=name, patient=True)
            self._stored_twice.remove(name)

    def _import_files(self, name: str | None, arguments: list[str]) -> Dataset:
        def send(to: Connection) -> Any:
            return _program.run(to.address, to.security, "importing files", "import", *arguments)

        stored = self._store(name, send)
        dataset = self.dataset(stored["name"], stored["version"])
        dataset.repeated = stored.get("repeated", False)
        return dataset

    def _import_tables(
        self,
        name: str | None,
        header: dict[str, Any],
        vertices: list[VertexTable],
        links: list[EdgeTable],
    ) -> Dataset:
        header = header | {"name": _UNNAMED + uuid.uuid4().hex[:12] if name is None else name}

        def send(to: Connection) -> Message:
            requests = itertools.chain(
                [message("ImportDatasetRequest", header=header)],
                *(table.chunks() for table in vertices),
                *(table.chunks() for table in links),
                [message("ImportDatasetRequest", commit={})],
            )
            return to.upload("CatalogService.ImportDataset", requests)

        response = self._store(name, send)
        stored = response.dataset
        if name is None:
            self._unnamed.append(stored.ref.name)
        tables: list[VertexTable | EdgeTable] = [*vertices, *links]
        for table in tables:
            table.warn_of_outcome(stored)
        orders = {table.type: table.ids() for table in vertices}
        dataset = Dataset(self._connection, stored, self._delete, orders)
        dataset.repeated = response.repeated
        return dataset

    def _resolve(self, dataset: Any) -> Dataset:
        if isinstance(dataset, Dataset):
            return dataset
        if isinstance(dataset, str) and not _as_path(dataset):
            return self.dataset(dataset)
        return self.import_dataset(dataset)

    def _config(self, flat: Mapping[str, Any]) -> Message:
        # The keys come first, so that a wrong one costs no import.
        config = to_config({key: value for key, value in flat.items() if key != "dataset"})
        if flat.get("dataset") is not None:
            dataset = self._resolve(flat["dataset"])
            config.dataset.CopyFrom(message("DatasetRef", **dataset._ref))
            if dataset.split and not config.HasField("split"):
                config.split = dataset.split
        return config

    def _config_for_model(self, model: Model, flat: Mapping[str, Any]) -> Message:
        """By default on the job's own dataset, and never on a later one of its name and version."""
        config = self._config(flat)
        if not config.HasField("dataset"):
            trained = self._connection.call("CoordinatorService.GetJob", job_id=_job_id(model)).job
            config.dataset.CopyFrom(trained.config.dataset)
            config.dataset.created_unix_ms = trained.dataset_created_unix_ms
        return config

    def _flags(self, flat: Mapping[str, Any]) -> list[str]:
        if flat.get("dataset") is None:
            return to_flags({key: value for key, value in flat.items() if key != "dataset"})
        given = flat["dataset"]
        split = {"split": given.split} if isinstance(given, Dataset) and given.split else {}
        return to_flags({**split, **flat, "dataset": self._latest_name(given)})

    def _latest_name(self, given: Any) -> str:
        dataset = self._resolve(given)
        if not self.dataset(dataset.name)._ref.items() <= dataset._ref.items():
            raise InvalidInputError(
                f"with a job or a model in files, {dataset.name!r} must be its latest version"
            )
        return dataset.name

    def _list(self, classes: Classes, key: str, values: Iterable[Any]) -> str:
        """A sweep's KEY=[A, B]."""
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InvalidInputError(f"the values of {key} are {values!r}; they must be a list")
        if key == "dataset":
            values = list(values)
            if any(isinstance(value, Dataset) and value.split for value in values):
                raise InvalidInputError("to vary the split column, vary the key split, not dataset")
            values = [self._latest_name(value) for value in values]
        if key == "train.init_from":
            values = [value and (_as_path(value) or _job_id(value)) for value in values]
        return f"{key}={to_yaml([classes.replace(value, key) for value in values])}"

    def _classes(self) -> Classes:
        return Classes(is_local=self._permits is not None)

    def _has_ended(self, job_id: str) -> bool:
        with contextlib.suppress(NotFoundError):
            return self.job(job_id).status().state not in ("queued", "running")
        return True

    def _permit(self, classes: Classes, config: Message, model_job_id: str) -> list[Permit]:
        """Lets private workers run a job's modules, and any that it inherits from another."""
        if self._permits is None:
            return []
        names = modules_of(config)
        if earlier := model_job_id or config.train.init_from:
            # The request itself is refused with a better message.
            with contextlib.suppress(NotFoundError):
                job = self._connection.call("CoordinatorService.GetJob", job_id=earlier).job
                names += modules_of(job.config)
        return self._permits.renew(earlier, names, classes)

    def _permit_files(
        self, classes: Classes, purpose: str, command: str, *arguments: str
    ) -> list[Permit]:
        """The same for a command whose job is in files, which only the program can read."""
        if self._permits is None:
            return []
        listed = self._run(purpose, command, "--list-modules", *arguments)
        return self._permits.issue(listed["modules"], classes, listed["paths"])

    def _queue_files(self, classes: Classes, *command: str) -> Job:
        permits = self._permit_files(classes, *command)
        return self._queued(self._run(*command)["id"], permits)

    def _queued(self, job_id: str, permits: list[Permit]) -> Job:
        if self._permits:
            self._permits.note(job_id, permits)
        return self.job(job_id)

    def _queue(self, classes: Classes, config: Message, model_job_id: str = "") -> Job:
        permits = self._permit(classes, config, model_job_id)
        request = {"config": config, "model_job_id": model_job_id}
        # The server fits the encoders, and may copy a model, before it answers.
        queued = self._connection.call("CoordinatorService.SubmitJob", patient=True, **request)
        return self._queued(queued.job.id, permits)

    @staticmethod
    def _finish(job: Job, progress: bool, on_step: OnStep | None = None) -> Results:
        def cancel() -> None:
            with contextlib.suppress(CleaveError):
                job.cancel()

        def call_back(step: Step) -> None:
            assert on_step is not None
            try:
                on_step(step)
            except BaseException:
                cancel()
                raise

        try:
            return job.results(progress=progress, on_step=None if on_step is None else call_back)
        except KeyboardInterrupt:
            cancel()
            raise
