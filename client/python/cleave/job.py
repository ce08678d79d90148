"""A submitted job."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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


def _status(job: Message) -> Status:
    progress = job.progress
    val, test = (
        getattr(progress, name) if progress.HasField(name) else None
        for name in ("val_score", "test_score")
    )
    return Status(
        _STATES[job.state], job.activity, progress.step, progress.total_steps, progress.epoch,
        progress.loss, job.config.eval.metric, val, test, job.recoveries, job.error,
        tuple(job.choices),
    )  # fmt: skip


def _show(bar: Any, status: Status) -> None:
    words = [f"loss {status.loss:.4f}"] if status.epoch else [status.activity]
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

    def watch(self, *, progress: bool = True) -> Status:
        """Waits for its end under a progress bar. Raises JobFailedError unless it succeeds."""
        with tqdm(desc=self.id, unit="step", disable=not progress) as bar:
            for count, status in enumerate(self.updates()):
                if progress and count == 0 and status.choices:
                    tqdm.write("\n".join(status.choices), file=sys.stderr)
                if progress:
                    _show(bar, status)
        if status.state == "cancelled":
            raise JobFailedError(f"job {self.id} was cancelled")
        if status.state != "succeeded":
            raise JobFailedError(f"job {self.id} failed: {status.error}")
        return status

    def results(self, *, progress: bool = False) -> Results:
        """Waits as `watch` does, and downloads them. The report's warnings become Python's."""
        self.watch(progress=progress)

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

    def _call(self, method: str) -> Message:
        return self._connection.call(f"CoordinatorService.{method}", job_id=self.id)
