"""Starts Cleave's processes, waits on them with deadlines, and ends those it started."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("CLEAVE_BIN", ROOT / "build/cpu/bin/cleave")).absolute()
ANY_PORT = "127.0.0.1:0"
# Only a hang should reach this, on a loaded machine too.
DEADLINE_SECONDS = 90


def wait_until(condition, what, seconds=DEADLINE_SECONDS, longest_pause=0.5):
    """Returns the first true value of `condition()`.

    Most conditions start a process, so it pauses for a fifth of the time that it has waited.
    """
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"waited {seconds} s for {what}"
        time.sleep(min(max(0.05, waited / 5), longest_pause))
    return value


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def environment(home):
    redirecting = ("cleave_server", "https_proxy", "no_proxy")
    inherited = {key: value for key, value in os.environ.items() if key.lower() not in redirecting}
    return inherited | {"CLEAVE_HOME": str(home)}


class Background:
    """`cleave ARGUMENTS` in a process group of its own, as a shell would start it.

    Leaving the context kills it and its descendants, and prints its log for a failed test.
    `prefix` is a command that becomes the rest of its arguments, as nsenter does.
    """

    def __init__(self, home, *arguments, prefix=()):
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self._descendants = set()
        self.frozen = False
        self._title = " ".join(map(str, arguments))
        self.process = subprocess.Popen(
            [*prefix, PROGRAM, *map(str, arguments)],
            env=environment(home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.descendants():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.kill()
        print(f"log of cleave {self._title}:\n{self.log()}")
        self.process.stdout.close()
        self._log.close()

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def announcement(self):
        """The line of JSON that says it is ready."""
        ready, _, _ = select.select([self.process.stdout], [], [], DEADLINE_SECONDS)
        line = self.process.stdout.readline() if ready else ""
        assert line, f"{self.process.args} did not start:\n{self.log()}"
        return json.loads(line)

    def descendants(self):
        """Those it has now and those seen by earlier calls, which may be orphans by now."""
        if self.process.poll() is None:
            self._descendants.update(psutil.Process(self.process.pid).children(recursive=True))
        return self._descendants

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def freeze(self):
        self.frozen = True
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.frozen = False
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.wait()

    def wait(self):
        return self.process.wait(DEADLINE_SECONDS)


def run_tool(*command, stdin=""):
    command = list(map(str, command))
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )


def output_of(*command):
    result = run_tool(*command)
    assert result.returncode == 0, f"{command}:\n{result.stderr}"
    return result.stdout


def run_python(script, home, *arguments, python=sys.executable, variables=None, **options):
    """Runs a script that can import the client and these helpers, and returns what it printed."""
    result = subprocess.run(
        [python, "-c", script, *map(str, arguments)],
        env=python_environment(home) | (variables or {}),
        capture_output=True,
        text=True,
        **{"timeout": DEADLINE_SECONDS} | options,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def python_environment(home):
    path = f"{ROOT / 'client/python'}:{ROOT / 'tests/cluster'}"
    return environment(home) | {
        "CLEAVE_BIN": str(PROGRAM),
        "PYTHONPATH": path,
        "DGLBACKEND": "pytorch",
    }


def lacking(reason):
    """Skips a test for want of a tool, or fails it in CI, which must have them all."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def dgl_python():
    if "CLEAVE_DGL_PYTHON" not in os.environ:
        lacking("set CLEAVE_DGL_PYTHON to a Python that has DGL, as scripts/test does")
    return os.environ["CLEAVE_DGL_PYTHON"]


def grpcurl(address, *arguments, flags=("-plaintext",), prefix=()):
    return output_of(*prefix, "grpcurl", *flags, "-max-time", 20, address, *arguments)
