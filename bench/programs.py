"""Runs Cleave, and its peers, as a user would."""

import contextlib
import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

START_LIMIT_SECONDS = 120
RUN_LIMIT_SECONDS = 3600
MEMORY_POLL_SECONDS = 0.5


def resident_bytes(root: psutil.Process) -> int:
    """Of a process and its descendants. A library that several have loaded counts for each."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            total += process.memory_info().rss
    return total


def run_measured(command: Sequence[str | Path], variables: Mapping[str, str]) -> tuple[str, int]:
    """Runs a command to its end. Returns its standard output and its peak resident bytes."""
    deadline = time.monotonic() + RUN_LIMIT_SECONDS
    peak = 0
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        root = psutil.Process(process.pid)
        while True:
            peak = max(peak, resident_bytes(root))
            try:
                output, errors = process.communicate(timeout=MEMORY_POLL_SECONDS)
                break
            except subprocess.TimeoutExpired:
                if time.monotonic() > deadline:
                    process.kill()
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command, output, errors)
    return output, peak


class Cleave:
    """The program that CLEAVE_BIN names, keeping its state and results in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._program = os.environ["CLEAVE_BIN"]
        self._folder = folder
        self._variables = {**os.environ, "CLEAVE_HOME": str(folder / "home")}
        self._variables.pop("CLEAVE_SERVER", None)

    def train(self, job: Mapping[str, Any], *flags: str) -> tuple[dict[str, Any], int]:
        """Returns the job's report, and the peak resident bytes of `train` and its daemons."""
        job_file, out = self._folder / "job.yaml", self._folder / "results"
        job_file.write_text(json.dumps(job, ensure_ascii=False))
        command: list[str | Path] = [self._program, "train", job_file, "--out", out, *flags]
        _, peak = run_measured(command, self._variables)
        return json.loads((out / "report.json").read_text()), peak

    @contextlib.contextmanager
    def cluster(self, workers: int) -> Iterator[str]:
        """Yields the address of a running `cleave up`."""
        command = [self._program, "up", "--json", "--listen", "127.0.0.1:0"]
        command += ["--workers", str(workers)]
        log = self._folder / "up.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(
                command, env=self._variables, stdout=subprocess.PIPE, stderr=errors, text=True
            ) as process,
        ):
            try:
                assert process.stdout is not None
                ready, _, _ = select.select([process.stdout], [], [], START_LIMIT_SECONDS)
                if not ready or not (line := process.stdout.readline()):
                    raise SystemExit(f"{log.read_text()}bench: the cluster did not start")
                yield json.loads(line)["address"]
            finally:
                process.terminate()


@contextlib.contextmanager
def fresh_cleave() -> Iterator[Cleave]:
    with tempfile.TemporaryDirectory(prefix="cleave-bench-") as folder:
        yield Cleave(Path(folder))
