"""How a call's arguments become a job: its config or its flags, its permits, and its submission."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cleave import _program
from cleave._catalog import Catalog
from cleave._connection import Connection
from cleave._locations import absolute, as_path
from cleave._modules import Classes, Permit, Permits, modules_of
from cleave._protocol import Message, message
from cleave._settings import flatten, to_config, to_flags, to_yaml
from cleave.dataset import Dataset
from cleave.errors import CleaveError, InvalidInputError, NotFoundError
from cleave.job import Job, OnStep, Step
from cleave.results import Results

# A job, its results or its id; or the path of saved results, or of a safetensors file.
Model = Job | Results | str | os.PathLike[str]
_MANIFESTS = ("dataset", "meta", "metadata")


def id_of(model: Model) -> str:
    if isinstance(model, Job | Results):
        return model.id if isinstance(model, Job) else model.job_id
    return str(model)


def job_of(source: Any, settings: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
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
        flat["train.init_from"] = as_path(start) or id_of(start)
    return absolute(source) if is_job else None, flat


def finish(job: Job, progress: bool, on_step: OnStep | None = None) -> Results:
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


class Submitter:
    """Only private workers have a `gate`.

    A `flat` argument has a job's settings by dotted key.
    """

    def __init__(self, connection: Connection, catalog: Catalog, gate: Path | None) -> None:
        self.connection = connection
        self._catalog = catalog
        self._permits = Permits(gate, self._has_ended) if gate else None

    def run(self, purpose: str, command: str, *arguments: str) -> Any:
        """The JSON of one of the program's commands, on this server."""
        to = self.connection
        return _program.run(to.address, to.security, purpose, command, *arguments)

    def job(self, job_id: str) -> Job:
        def download(purpose: str, command: str, *arguments: str) -> Any:
            homes = self._permits.homes_of(job_id) if self._permits else []
            flags = [f"--module-path={home}" for home in homes if Path(home).is_dir()]
            return self.run(purpose, command, *flags, *arguments)

        return Job(job_id, self.connection, download)

    def config(self, flat: Mapping[str, Any]) -> Message:
        # The keys come first, so that a wrong one costs no import.
        config = to_config({key: value for key, value in flat.items() if key != "dataset"})
        if flat.get("dataset") is not None:
            dataset = self._resolve(flat["dataset"])
            config.dataset.CopyFrom(message("DatasetRef", **dataset._ref))
            if dataset.split and not config.HasField("split"):
                config.split = dataset.split
        return config

    def config_for_model(self, model: Model, flat: Mapping[str, Any]) -> Message:
        """By default on the job's own dataset, and never on a later one of its name and version."""
        config = self.config(flat)
        if not config.HasField("dataset"):
            trained = self.connection.call("CoordinatorService.GetJob", job_id=id_of(model)).job
            config.dataset.CopyFrom(trained.config.dataset)
            config.dataset.created_unix_ms = trained.dataset_created_unix_ms
        return config

    def flags(self, flat: Mapping[str, Any]) -> list[str]:
        if flat.get("dataset") is None:
            return to_flags({key: value for key, value in flat.items() if key != "dataset"})
        given = flat["dataset"]
        split = {"split": given.split} if isinstance(given, Dataset) and given.split else {}
        return to_flags({**split, **flat, "dataset": self._latest_name(given)})

    def _resolve(self, dataset: Any) -> Dataset:
        if isinstance(dataset, Dataset):
            return dataset
        if isinstance(dataset, str) and not as_path(dataset):
            return self._catalog.dataset(dataset)
        return self._catalog.import_dataset(dataset)

    def _latest_name(self, given: Any) -> str:
        dataset = self._resolve(given)
        latest = self._catalog.dataset(dataset.name)
        if not latest._ref.items() <= dataset._ref.items():
            raise InvalidInputError(
                f"with a job or a model in files, {dataset.name!r} must be its latest version"
            )
        return dataset.name

    def sweep_list(self, classes: Classes, key: str, values: Iterable[Any]) -> str:
        """A sweep's KEY=[A, B]."""
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InvalidInputError(f"the values of {key} are {values!r}; they must be a list")
        if key == "dataset":
            values = list(values)
            if any(isinstance(value, Dataset) and value.split for value in values):
                raise InvalidInputError("to vary the split column, vary the key split, not dataset")
            values = [self._latest_name(value) for value in values]
        if key == "train.init_from":
            values = [value and (as_path(value) or id_of(value)) for value in values]
        return f"{key}={to_yaml([classes.replace(value, key) for value in values])}"

    def classes(self) -> Classes:
        return Classes(is_local=self._permits is not None)

    def _has_ended(self, job_id: str) -> bool:
        with contextlib.suppress(NotFoundError):
            return self.job(job_id).status().state not in ("queued", "running")
        return True

    def permit(self, classes: Classes, config: Message, model_job_id: str) -> list[Permit]:
        """Lets private workers run a job's modules, and any that it inherits from another."""
        if self._permits is None:
            return []
        names = modules_of(config)
        if earlier := model_job_id or config.train.init_from:
            # The request itself is refused with a better message.
            with contextlib.suppress(NotFoundError):
                job = self.connection.call("CoordinatorService.GetJob", job_id=earlier).job
                names += modules_of(job.config)
        return self._permits.renew(earlier, names, classes)

    def permit_files(
        self, classes: Classes, purpose: str, command: str, *arguments: str
    ) -> list[Permit]:
        """The same for a command whose job is in files, which only the program can read."""
        if self._permits is None:
            return []
        listed = self.run(purpose, command, "--list-modules", *arguments)
        return self._permits.issue(listed["modules"], classes, listed["paths"])

    def queue_files(self, classes: Classes, *command: str) -> Job:
        permits = self.permit_files(classes, *command)
        return self._queued(self.run(*command)["id"], permits)

    def _queued(self, job_id: str, permits: list[Permit]) -> Job:
        if self._permits:
            self._permits.note(job_id, permits)
        return self.job(job_id)

    def queue(self, classes: Classes, config: Message, model_job_id: str = "") -> Job:
        permits = self.permit(classes, config, model_job_id)
        request = {"config": config, "model_job_id": model_job_id}
        # The server fits the encoders, and may copy a model, before it answers.
        queued = self.connection.call("CoordinatorService.SubmitJob", patient=True, **request)
        return self._queued(queued.job.id, permits)
