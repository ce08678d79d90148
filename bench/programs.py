"""Runs Cleave as a user would."""

import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import processes
from bench.jobs import Job, Report
from bench.processes import Gauge, Run

START_LIMIT_SECONDS = 120
ON_CPU = ("--device", "cpu")
ONE_THREAD = ("--threads", "1")
# Keeps freed buffers in the heap. Faulting fresh ones in otherwise doubles a peer's step.
TUNING = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def required_variable(name: str) -> str:
    if name not in os.environ:
        raise SystemExit(f"bench: {name} is not set; scripts/bench sets it")
    return os.environ[name]


def stock_variables() -> dict[str, str]:
    """The caller's environment, without what would tune a stock system or redirect Cleave."""
    return {k: v for k, v in os.environ.items() if k not in (*TUNING, "CLEAVE_SERVER")}


@dataclass(frozen=True)
class Cluster:
    address: str
    pids: dict[str, int]


class Cleave:
    """The program that CLEAVE_BIN names, keeping its state and results in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home = folder / "home"
        self.results = folder / "results"
        self.inferred = folder / "inferred"
        self._program = required_variable("CLEAVE_BIN")
        # A job's modules get the PyTorch and PyG that the peer has.
        own = {"CLEAVE_HOME": str(self.home), "CLEAVE_PYTHON": sys.executable}
        self._variables = stock_variables() | own

    def train(self, job: Job, *flags: str, gauge: Gauge | None = None) -> tuple[Report, Run]:
        job_file, out = self.folder / "job.yaml", self.results
        job_file.write_text(json.dumps(job, ensure_ascii=False))
        command: list[str | Path] = [self._program, "train", job_file, "--out", out, *flags]
        run = processes.run(command, self._variables, gauge)
        return json.loads((out / "report.json").read_text()), run

    def infer(self, model: Path, *flags: str) -> tuple[Report, Run]:
        command: list[str | Path] = [self._program, "infer", "--model", model, *flags]
        run = processes.run([*command, "--out", self.inferred], self._variables)
        return json.loads((self.inferred / "report.json").read_text()), run

    def timed(self, *arguments: str | Path) -> float:
        return self.measured(*arguments).seconds

    def measured(self, *arguments: str | Path, gauge: Gauge | None = None) -> Run:
        return processes.run([self._program, *arguments], self._variables, gauge)

    def import_dataset(self, path: Path, name: str, *flags: str, gauge: Gauge | None = None) -> Run:
        # A repeat would not be stored, and so would be quicker.
        command: list[str | Path] = [
            self._program,
            "import",
            path,
            "--name",
            name,
            "--again",
            *flags,
        ]
        return processes.run(command, self._variables, gauge)

    def last_job(self, *flags: str) -> str:
        return str(self._answer("jobs", *flags)[-1]["id"])

    def json(self, *arguments: str | Path) -> dict[str, Any]:
        answer: dict[str, Any] = self._answer(*arguments)
        return answer

    def _answer(self, *arguments: str | Path) -> Any:
        command = [self._program, *map(str, arguments), "--json"]
        ran = subprocess.run(
            command, env=self._variables, capture_output=True, text=True, check=True
        )
        return json.loads(ran.stdout)

    @contextlib.contextmanager
    def cluster(self, workers: int, *flags: str) -> Iterator[Cluster]:
        """A running `cleave up`."""
        arguments = ["up", "--json", "--listen", "127.0.0.1:0", "--workers", str(workers), *flags]
        with self.serving("up", *arguments) as said:
            pids = {daemon["name"]: daemon["pid"] for daemon in said["daemons"]}
            yield Cluster(said["address"], pids)

    @contextlib.contextmanager
    def serving(self, name: str, *arguments: str) -> Iterator[dict[str, Any]]:
        """Runs a command that serves until it is stopped. Gives what it says once it is ready."""
        log = self.folder / f"{name}.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(
                [self._program, *arguments],
                env=self._variables,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as process,
        ):
            try:
                assert process.stdout is not None
                ready, _, _ = select.select([process.stdout], [], [], START_LIMIT_SECONDS)
                if not ready or not (line := process.stdout.readline()):
                    raise SystemExit(f"{log.read_text()}bench: {name} did not start")
                yield json.loads(line)
            finally:
                process.terminate()


@contextlib.contextmanager
def fresh_cleave() -> Iterator[Cleave]:
    with tempfile.TemporaryDirectory(prefix="cleave-bench-") as folder:
        yield Cleave(Path(folder))
