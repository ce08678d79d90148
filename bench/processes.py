"""Runs a command, and measures its time and memory."""

import contextlib
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

POLL_SECONDS = 0.02
MIB, GIB = 2**20, 2**30

# Reads a number of bytes, given a process's id.
Gauge = Callable[[int], int]


def proc_bytes(pid: int, file: str, field: str) -> int:
    """Raises ProcessLookupError or FileNotFoundError if the process has ended."""
    text = Path(f"/proc/{pid}/{file}").read_text()
    if not (found := re.search(rf"^{field}:\s+(\d+) kB$", text, re.MULTILINE)):
        raise ProcessLookupError(f"process {pid} has no {field}")
    return 1024 * int(found[1])


def resident(pid: int) -> int:
    return proc_bytes(pid, "status", "VmRSS")


def high_water_mark(pid: int) -> int:
    """The kernel's record of the most that was resident, which misses no peak."""
    return proc_bytes(pid, "status", "VmHWM")


def summed_pss(pid: int) -> int:
    """Of a process and its descendants. Walks their page tables, so it is not for timed runs."""
    total = 0
    for member in [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]:
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            total += proc_bytes(member, "smaps_rollup", "Pss")
    return total


@dataclass
class Peak:
    bytes: int = 0


@contextlib.contextmanager
def watching(pid: int, gauge: Gauge) -> Iterator[Peak]:
    """Keeps the gauge's highest reading while the block runs."""
    peak, done = Peak(), threading.Event()

    def poll() -> None:
        while True:
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
                peak.bytes = max(peak.bytes, gauge(pid))
            if done.wait(POLL_SECONDS):
                return

    with ThreadPoolExecutor(1) as pool:
        polling = pool.submit(poll)
        try:
            yield peak
        finally:
            done.set()
    # A gauge that broke halfway must not pass for a low peak.
    polling.result()
    if peak.bytes == 0:
        raise SystemExit(f"bench: could not read the memory of process {pid}")


@dataclass(frozen=True)
class Run:
    seconds: float
    # The gauge's highest reading, or 0 without one.
    peak_bytes: int


def run(
    command: Sequence[str | Path], variables: Mapping[str, str], gauge: Gauge | None = None
) -> Run:
    """Runs a command to its end, reading the gauge all the while."""
    started = time.monotonic()
    with (
        subprocess.Popen(
            command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process,
        watching(process.pid, gauge) if gauge else contextlib.nullcontext(Peak()) as peak,
    ):
        _, errors = process.communicate()
        seconds = time.monotonic() - started
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command, stderr=errors)
    return Run(seconds, peak.bytes)
