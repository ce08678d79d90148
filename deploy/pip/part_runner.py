"""Runs the commands of one part of cleave-gpu-test, within one time limit and into one log."""

import contextlib
import ctypes
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

# After Ctrl-C's signal, pytest needs a moment to print the failures that it has seen.
GRACE_SECONDS = 20
PR_SET_CHILD_SUBREAPER = 36


class PartFailedError(Exception):
    pass


class PartRunner:
    def __init__(self, log: Path, seconds: float) -> None:
        self._log = log
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        log.write_text("")
        # Orphans become this process's children, so that it can end them.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def say(self, line: str) -> None:
        self._record([f"{line}\n".encode()])

    def run(
        self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None
    ) -> bool:
        """Returns whether the command succeeded. Nothing that it started outlives it."""
        self.say(f"$ {shlex.join(map(str, command))}")
        process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert process.stdout is not None
        # Not by lines, so that the log names a test that hangs.
        output = process.stdout.fileno()
        chunks = iter(lambda: os.read(output, 1 << 16), b"")
        recorder = threading.Thread(target=self._record, args=[chunks])
        recorder.start()
        try:
            return process.wait(self._deadline - time.monotonic()) == 0
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            raise PartFailedError(f"it reached its limit of {self._seconds:g} s") from None
        finally:
            process.kill()
            process.wait()
            end_orphans()
            recorder.join()
            process.stdout.close()

    def _record(self, chunks: Iterable[bytes]) -> None:
        with self._log.open("ab", buffering=0) as log:
            for chunk in chunks:
                log.write(chunk)
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()


def children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            # The fields are: pid (name) state parent ...
            _state, parent, *_ = stat.read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def end_orphans() -> None:
    """Daemons that a failed test left behind would hold the GPU during the later parts."""
    while orphans := children():
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
        for pid in orphans:
            os.waitpid(pid, 0)
