"""The program that a client's private workers start in place of Python.

Any user of the machine can submit a job to them. This lets through only the modules for which the
client has written a permit in its private folder, and then becomes the Python that they name. It
runs as a script, with the arguments FOLDER, then those for Python.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

_WORKER_SOCKET = 3
# PYTHONPATH could not hold a folder with a colon in its name.
_START = """
import sys
sys.path[:] = filter(None, sys.path)
import json, runpy
sys.path[:0] = json.loads(sys.argv[1])
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def permit_file(folder: Path, name: str) -> Path:
    return folder / f"{hashlib.sha256(name.encode()).hexdigest()}.json"


def _refuse(reason: str) -> None:
    """Answers the worker's first request with an error, which fails the job."""
    with os.fdopen(_WORKER_SOCKET, "rb") as requests:
        requests.readline()
        os.write(_WORKER_SOCKET, json.dumps({"error": reason}).encode() + b"\n")


def main() -> None:
    folder, arguments = Path(sys.argv[1]), sys.argv[2:]
    permits = []
    for name in os.environ["CLEAVE_JOB_MODULES"].split(","):
        if not permit_file(folder, name).exists():
            _refuse(f"these workers allow only their own Python client's modules, not {name}")
            return
        permits.append(json.loads(permit_file(folder, name).read_text()))
    homes = [permit["home"] for permit in permits if permit["home"]]
    paths = homes + [path for permit in permits for path in permit["paths"]]
    python = permits[0]["python"]
    try:
        os.execvp(python, [python, "-c", _START, json.dumps([*dict.fromkeys(paths)]), *arguments])
    except OSError as error:
        _refuse(f"the job names a PyTorch module, and the worker cannot run '{python}': {error}")


if __name__ == "__main__":
    main()
