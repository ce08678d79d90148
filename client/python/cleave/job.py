"""A submitted job."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tqdm.auto import tqdm

from cleave._connection import Connection
from cleave._protocol import Message
from cleave._warnings import warn
from cleave.errors import JobFailedError
from cleave.results import Results

_STATES = ("unknown", "queued", "running", "succeeded", "failed", "cancelled")
_OUTAGE_SECONDS = 600


@dataclass(frozen=True)
class Status:
    """`state` is queued, running, succeeded, failed or cancelled. Inference counts vertices.

    `choices` has sentences on what the server chose for the keys that the job left out.
    """

    state: str
    activity: str
    step: int
    total_steps: int
    epoch: int
    loss: float
    metric: str
    val_score: float | None
    test_score: float | None
    recoveries: int
    error: str
    choices: tuple[str, ...]
    name: str


@dataclass(frozen=True)
class Step:
    """A training step, from 1. `val_score` is in the job's metric, if a validation followed."""

    step: int
    loss: float
    seconds: float
    val_score: float | None


OnStep = Callable[[Step], object]


def _status(job: Message) -> Status:
    progress = job.progress
    val, test = (
        getattr(progress, name) if progress.HasField(name) else None
        for name in ("val_score", "test_score")
    )
    return Status(
        _STATES[job.state], job.activity, progress.step, progress.total_steps, progress.epoch,
        progress.loss, job.config.eval.metric, val, test, job.recoveries, job.error,
        tuple(job.choices), job.config.name,
    )  # fmt: skip


def _show(bar: Any, status: Status) -> None:
    words = [f"loss {status.loss:.4f}"] if status.epoch or status.loss else [status.activity]
    if status.val_score is not None:
        words.append(f"val {status.metric} {status.val_score:.4f}")
    bar.total = status.total_steps or None
    bar.set_postfix_str(", ".join(words), refresh=status.step == bar.n)
    bar.update(status.step - bar.n)


class Job:
    def __init__(self, job_id: str, connection: Connection, run: Callable[..., Any]) -> None:
        self.id = job_id
        self._connection = connection
        self._run = run

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def status(self) -> Status:
        return _status(self._call("GetJob").job)

    def updates(self) -> Iterator[Status]:
        """The job now and as it changes, to its end. Waits out an outage of ten minutes."""

        def watch() -> Iterator[Message]:
            return self._connection.stream("CoordinatorService.WatchJob", job_id=self.id)

        status = None
        while status is None or status.state in ("queued", "running"):
            for update in self._connection.through_outages(watch, _OUTAGE_SECONDS):
                yield (status := _status(update.job))

    def steps(self, after: int = 0) -> Iterator[Step]:
        """Each training step beyond the first `after`, once and in order, to the job's end.

        It may be called at any time, and goes on through recoveries and an outage of ten minutes.
        """

        def watch() -> Iterator[Message]:
            method = "CoordinatorService.WatchSteps"
            return self._connection.stream(method, job_id=self.id, after=after)

        for response in self._connection.through_outages(watch, _OUTAGE_SECONDS):
            for step in response.steps:
                after = step.step
                score = step.val_score if step.HasField("val_score") else None
                yield Step(step.step, step.loss, step.seconds, score)

    def watch(self, *, progress: bool = True, on_step: OnStep | None = None) -> Status:
        """Waits for its end under a progress bar. Raises JobFailedError unless it succeeds.

        `on_step` is called with each of `steps()`, in this thread.
        """
        with tqdm(desc=self.id, unit="step", disable=not progress) as bar:
            for count, status in enumerate(self._updates_with_steps(on_step)):
                if progress and count == 0 and status.choices:
                    tqdm.write("\n".join(status.choices), file=sys.stderr)
                if progress:
                    _show(bar, status)
        if status.state == "cancelled":
            raise JobFailedError(f"job {self.id} was cancelled")
        if status.state != "succeeded":
            raise JobFailedError(f"job {self.id} failed: {status.error}")
        return status

    def results(self, *, progress: bool = False, on_step: OnStep | None = None) -> Results:
        """Waits as `watch` does, and downloads them. The report's warnings become Python's."""
        self.watch(progress=progress, on_step=on_step)

        def download() -> Results:
            return Results(
                self.id,
                self._connection.stream("CatalogService.DownloadResults", job_id=self.id),
                lambda folder: self._run(
                    "saving results", "download", f"--out={folder}", "--", self.id
                ),
            )

        results = self._connection.retry(download, _OUTAGE_SECONDS)
        for sentence in results.warnings:
            warn(f"job {self.id}: {sentence}")
        return results

    def cancel(self) -> None:
        self._call("CancelJob")

    def resume(self) -> None:
        """Queues a cancelled or failed job again, to go on from its checkpoint."""
        self._call("ResumeJob")

    def delete(self) -> None:
        """Forgets a job that has ended, and frees its results."""
        self._call("DeleteJob")

    def _updates_with_steps(self, on_step: OnStep | None) -> Iterator[Status]:
        if on_step is not None:
            yield (status := next(self.updates()))
            for step in self.steps():
                on_step(step)
                score = status.val_score if step.val_score is None else step.val_score
                status = replace(status, step=step.step, loss=step.loss, val_score=score)
                yield status
        yield from self.updates()

    def _call(self, method: str) -> Message:
        return self._connection.call(f"CoordinatorService.{method}", job_id=self.id)
