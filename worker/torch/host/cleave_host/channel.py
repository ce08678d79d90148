"""The line to the worker: requests and replies, each a line of JSON on one socket."""

import json
import os
import select
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Message = dict[str, Any]

SOCKET = 3
# A job's error holds 2,000 bytes, and the end of a traceback says the most.
MOST_TRACEBACK_BYTES = 1700


class RefusalError(Exception):
    """The job cannot run as it stands. Its message says all that a traceback would."""


class Channel:
    def __init__(self) -> None:
        # The worker's other descriptors follow those that are meant for this process.
        os.closerange(int(sys.argv[1]), os.sysconf("SC_OPEN_MAX"))
        self._reader = os.fdopen(SOCKET, "rb")
        self._writer = os.fdopen(SOCKET, "wb", closefd=False)
        threading.Thread(target=_exit_with_worker, daemon=True).start()

    def receive(self) -> Message:
        line = self._reader.readline()
        if not line:
            os._exit(0)
        message: Message = json.loads(line)
        return message

    def send(self, message: Message) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")
        self._writer.flush()


def _exit_with_worker() -> None:
    """Ends this process when the worker dies, even in the middle of a module that hangs."""
    hangup = select.poll()
    hangup.register(SOCKET, select.POLLHUP)
    hangup.poll()
    os._exit(0)


@contextmanager
def report_failures(channel: Channel) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        text = _describe(error).encode(errors="backslashreplace")
        channel.send({"error": text[-MOST_TRACEBACK_BYTES:].decode(errors="ignore")})


def _describe(error: BaseException) -> str:
    if isinstance(error, RefusalError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        return (
            f"the job names a PyTorch module, and {sys.executable} has no PyTorch; install it "
            "there, or name another Python with --python or CLEAVE_PYTHON"
        )
    report = traceback.TracebackException.from_exception(error)
    plumbing = (
        "cleave_host",
        "/proc/self/fd/",
        "<frozen ",
        "contextlib.py",
        "nn/modules/module.py",
    )
    report.stack[:] = [
        frame for frame in report.stack if not any(name in frame.filename for name in plumbing)
    ]
    return "a module raised an exception\n" + "".join(report.format(chain=False)).rstrip()
