"""The installed `cleave`, which reads and writes users' files and hosts private daemons."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from cleave._connection import Security
from cleave._version import OLDEST_SERVER, __version__, is_older
from cleave.errors import CleaveError, InvalidInputError, VersionError

_WRONG_INPUT = 2
_STOP_SECONDS = 30


def find_program(purpose: str) -> str:
    # A notebook's kernel often runs in an environment that is not on the PATH.
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which(os.environ.get("CLEAVE_BIN") or "cleave", path=folders)
    if program is None:
        raise CleaveError(
            f"{purpose} needs the program 'cleave'; install it, or give its path in CLEAVE_BIN"
        )
    return _checked(str(Path(program).absolute()))


@functools.cache
def _checked(program: str) -> str:
    said = subprocess.run([program, "--version"], stdout=subprocess.PIPE, text=True).stdout
    if not said.startswith("cleave "):
        raise CleaveError(f"{program} does not run as Cleave's program")
    version = said.split()[1]
    if is_older(version, OLDEST_SERVER):
        raise VersionError(
            f"this client is version {__version__}, and {program} is version {version}; "
            f"the client needs {OLDEST_SERVER} or later"
        )
    return program


def _answer(output: str, log: str, status: int | None) -> Any:
    value = json.loads(output) if output else {"error": log.strip() or f"cleave ended ({status})"}
    if "error" in value and status != 0:
        raise (InvalidInputError if status == _WRONG_INPUT else CleaveError)(value["error"])
    return value


def run(server: str, security: Security, purpose: str, command: str, *arguments: str) -> Any:
    """The JSON of a command, whose paths must be absolute. What else it says goes to stderr."""
    # In an empty folder, no dataset's name can be mistaken for a path.
    with (
        tempfile.TemporaryDirectory() as empty,
        subprocess.Popen(
            [find_program(purpose), command, "--json", f"--server={server}", *arguments],
            cwd=empty,
            # A manifest's text_model runs in a Python that has this package.
            env={"CLEAVE_PYTHON": sys.executable} | os.environ | security.variables(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as process,
    ):
        try:
            output, log = process.communicate()
        except BaseException:
            _stop(process)
            raise
    if process.returncode == 0:
        print(log, end="", file=sys.stderr)
    return _answer(output, log, process.returncode)


def _stop(process: "subprocess.Popen[str]") -> None:
    """Lets the program remove its unfinished files, which SIGKILL would leave behind."""
    process.terminate()
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_STOP_SECONDS)
    finally:
        process.kill()


class PrivateCluster:
    """Daemons that end when this process does, however that happens."""

    def __init__(self, flags: list[str], home: Path) -> None:
        self._process = subprocess.Popen(
            [find_program("working without a server"), "up", "--private", "--json", *flags],
            env=os.environ | Security().variables() | {"CLEAVE_HOME": str(home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            # Ctrl-C is for this process, which may well go on.
            start_new_session=True,
        )
        assert self._process.stdout is not None
        try:
            line = self._process.stdout.readline()
            started = line.startswith('{"address"')
            answer = _answer(line, "", 0 if started else self._process.wait())
            self.address: str = answer["address"]
            # With --gated, the private folder through which its workers get modules.
            self.gate = home / answer["gate"] if "gate" in answer else None
        except BaseException:
            self.close()
            raise

    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        # Closing its input would not do, since a forked process may hold that open.
        self._process.communicate("\n")
