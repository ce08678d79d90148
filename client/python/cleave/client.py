"""The client of one server, or of private daemons."""

import atexit
import dataclasses
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa

from cleave import _links, _predicting, _program
from cleave._catalog import Catalog
from cleave._connection import Connection, Security
from cleave._features import Kinds, Names
from cleave._frames import Frames
from cleave._keys import Named, References
from cleave._local_store import LocalStore
from cleave._locations import absolute, as_path
from cleave._serving import Changes, ServedModel
from cleave._settings import flatten
from cleave._submitting import Model, Submitter, finish, id_of, job_of
from cleave.dataset import Compaction, Dataset
from cleave.errors import InvalidInputError
from cleave.job import Job, OnStep
from cleave.results import Results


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
        cluster = lasting_store = None
        if not address:
            store = LocalStore()
            flags = ["--gated", f"--threads={threads}", *([f"--device={device}"] if device else [])]
            cluster = _program.PrivateCluster(flags, store.home)
            address = cluster.address
            lasting_store = None if store.is_held_by(cluster) else store
        self.address = address
        self._connection = Connection(
            address,
            security,
            cluster.is_running if cluster else lambda: True,
            is_local=bool(cluster),
        )
        self._catalog = Catalog(self._connection, lasting_store)
        self._submitter = Submitter(
            self._connection, self._catalog, cluster.gate if cluster else None
        )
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
        if not self._cluster:
            self._catalog.delete_unnamed()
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
        targets: Any = None,
        ids: Named | None = None,
        generate_ids: bool | Collection[str] = False,
        times: Named | None = None,
        references: References | None = None,
        time_from: Named | None = None,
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

        `ids` and `times` name those columns by type, if they are not "id" and "time". `references`
        makes edges of foreign keys, as in {"order": {"customer_id": "customer"}}, and `time_from`
        names a key whose vertex gives its time to the row. `targets` is a table of id, time, label
        and split, or {type: table}. `generate_ids` lists the types whose tables have no ids, or is
        True for the only one.
        """
        if (source is None) == (nodes is None and edges is None):
            raise InvalidInputError("give a source, or else nodes and edges")
        frames = Frames(
            nodes, edges, targets, ids=ids, times=times, references=references, time_from=time_from,
            undirected=undirected, features=features, kinds=kinds, ignore=ignore,
            text_model=text_model, values=values, generate_ids=generate_ids,
        )  # fmt: skip
        return self._catalog.import_dataset(
            source, frames, name=name, precision=precision, format=format, again=again
        )

    def append(
        self,
        dataset: Dataset | str,
        source: str | os.PathLike[str] | None = None,
        /,
        *,
        nodes: Any = None,
        edges: Any = None,
        targets: Any = None,
        remove_nodes: Any = None,
        remove_edges: Any = None,
        remove_targets: Any = None,
        ids: Named | None = None,
        generate_ids: bool | Collection[str] = False,
        times: Named | None = None,
        time_from: Named | None = None,
        ignore: Names | None = None,
        again: bool = False,
    ) -> Dataset:
        """Changes a dataset's latest version, and returns the new one.

        The changes are a path, or tables as for `import_dataset`. The dataset says which columns
        are keys and times, and of what kind the others are. Changes that have been appended already
        give a dataset with `repeated` set; `again` stores them all the same.
        """
        frames = Frames(
            nodes, edges, targets, remove_nodes, remove_edges, remove_targets,
            ids=ids, times=times, time_from=time_from, ignore=ignore, generate_ids=generate_ids,
        )  # fmt: skip
        name = dataset.name if isinstance(dataset, Dataset) else dataset
        return self._catalog.append(name, source, frames, again=again)

    def dataset(self, name: str, version: int = 0) -> Dataset:
        """By default the latest version."""
        return self._catalog.dataset(name, version)

    def datasets(self) -> list[Dataset]:
        """The latest version of each, by name."""
        return self._catalog.datasets()

    def compact(self, name: str) -> Compaction:
        """Merges a dataset's appends, and frees every version but the latest and those of jobs."""
        done = self._connection.call("CatalogService.CompactDataset", name=name, patient=True)
        return Compaction(*(getattr(done, field.name) for field in dataclasses.fields(Compaction)))

    def submit(self, source: Any = None, /, **settings: Any) -> Job:
        """Queues a job. `source` is a job file or a dataset; `settings` are a job file's keys.

        A dataset is a Dataset, a name, or what `import_dataset` takes as its source. A module may
        be given as its class, or as a function that builds it.
        """
        classes = self._submitter.classes()
        file, flat = job_of(source, classes.replace(settings))
        if file or as_path(flat.get("train.init_from")):
            arguments = [file or os.devnull, *self._submitter.flags(flat)]
            return self._submitter.queue_files(
                classes, "reading a job's files", "submit", *arguments
            )
        if flat.get("dataset") is None:
            raise InvalidInputError("give a dataset or a job file")
        return self._submitter.queue(classes, self._submitter.config(flat))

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
        return finish(self.submit(source, **settings), progress, on_step)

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
        classes = self._submitter.classes()
        file, flat = job_of(source, classes.replace(settings))
        flags = [f"--seeds={seeds}", *([] if out is None else [f"--out={absolute(out)}"])]
        if file is None and not flat.get("name"):
            flags.append("--name=sweep")
        for flag, lists in (("vary", vary), ("average", average)):
            flags += [
                f"--{flag}={self._submitter.sweep_list(classes, *item)}"
                for item in (lists or {}).items()
            ]
        command = ["a sweep", "sweep", file or os.devnull, *flags, *self._submitter.flags(flat)]
        self._submitter.permit_files(classes, *command)
        found = dict(self._submitter.run(*command))
        if out is None:
            del found["out"]
        return found

    def infer(
        self, model: Model, dataset: Any = None, /, *, progress: bool = True, **settings: Any
    ) -> Results:
        """A prediction and an embedding for every vertex, by default of the model's own dataset."""
        classes = self._submitter.classes()
        flat = flatten(classes.replace(settings)) | (
            {} if dataset is None else {"dataset": dataset}
        )
        if path := as_path(model):
            flags = ["--detach", f"--model={path}", *self._submitter.flags(flat)]
            queued = self._submitter.queue_files(classes, "reading a model", "infer", *flags)
            return finish(queued, progress)
        config = self._submitter.config_for_model(model, flat)
        config.infer.SetInParent()
        return finish(self._submitter.queue(classes, config, id_of(model)), progress)

    def predict(
        self,
        model: Model,
        ids: Any,
        dataset: Any = None,
        /,
        *,
        type: str | None = None,
        times: Any = None,
        changes: Changes | None = None,
        **settings: Any,
    ) -> pa.Table:
        """The rows that `infer` would give up to 1024 ids, in their order.

        For an edge task, `ids` is a table with src and dst. For a link model, `type` is the ids'
        vertex type. A temporal model predicts at `times`: one, or one for each id. With `changes`,
        the answer is as if those had been appended, and nothing is stored. They are a path, or a
        dict of the keywords of `append`.
        """
        served = ServedModel(self._submitter, model, dataset, changes, settings)
        return _predicting.predict(served, ids, type, times)

    def score(
        self,
        model: Model,
        pairs: Any,
        dataset: Any = None,
        /,
        *,
        type: str | None = None,
        from_type: str | None = None,
        changes: Changes | None = None,
        **settings: Any,
    ) -> pa.Table:
        """A link model's src, dst and score for each row of a table with src and dst, in its order.

        `type` names the edge type if several were predicted, unless the table has that column.
        `from_type` names its sources' type if need be. For `changes`, see `predict`.
        """
        served = ServedModel(self._submitter, model, dataset, changes, settings)
        return _links.score(served, pairs, type, from_type)

    def recommend(
        self,
        model: Model,
        ids: Iterable[Any] | None = None,
        dataset: Any = None,
        /,
        *,
        top: int = 10,
        type: str | None = None,
        from_type: str | None = None,
        with_known: bool = False,
        changes: Changes | None = None,
        progress: bool = True,
        **settings: Any,
    ) -> pa.Table:
        """A link model's `top` destinations for each id, as rows of src, dst, score and rank.

        Without `ids`, a job finds them for every source. Destinations that a source has an edge to
        are left out, unless `with_known`. The other keywords are as in `score`.
        """
        asked = {"top": top, "type": type, "from_type": from_type, "with_known": with_known}
        if ids is not None:
            served = ServedModel(self._submitter, model, dataset, changes, settings)
            return _links.recommend(served, ids, asked)
        if changes is not None:
            raise InvalidInputError("changes need ids; to recommend for all sources, append them")
        stated = {key: value for key, value in asked.items() if value is not None}
        settings["infer"] = {**settings.get("infer", {}), "recommend": stated}
        found = self.infer(model, dataset, progress=progress, **settings).recommendations
        return _links.NO_RECOMMENDATIONS if found is None else found

    def job(self, job_id: str) -> Job:
        return self._submitter.job(job_id)

    def jobs(self) -> list[Job]:
        """Oldest first."""
        pages = self._connection.pages("CoordinatorService.ListJobs")
        return [self.job(job.id) for page in pages for job in page.jobs]
