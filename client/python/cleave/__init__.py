"""Trains graph neural networks on Cleave.

    import cleave

    results = cleave.train("my-graph", model={"type": "gcn"})
    print(results.metrics, results.predictions)

The functions here are the methods of one Client, which is made at the first call.
`cleave.pyg` and `cleave.dgl` feed models of your own.
"""

import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from cleave._version import __version__
from cleave.client import Client
from cleave.dataset import Column, Compaction, Dataset, VertexType
from cleave.errors import (
    CleaveError,
    InvalidInputError,
    JobFailedError,
    NotFoundError,
    UnavailableError,
    VersionError,
)
from cleave.job import Job, Status, Step
from cleave.results import Results

__all__ = [
    "CleaveError", "Client", "Column", "Compaction", "Dataset", "InvalidInputError", "Job",
    "JobFailedError", "NotFoundError", "Results", "Status", "Step", "UnavailableError",
    "VersionError", "VertexType", "__version__", "append", "default_client", "import_dataset",
    "infer", "predict", "recommend", "score", "submit", "sweep", "train",
]  # fmt: skip

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


_default: list[Client] = []
_default_lock = threading.Lock()


def default_client() -> Client:
    """That of CLEAVE_SERVER, or else of private daemons. One that has ended is replaced."""
    with _default_lock:
        if _default and not _default[0].is_open:
            _default.pop().close()
        if not _default:
            _default.append(Client())
        return _default[0]


def _on_default_client(
    method: Callable[Concatenate[Client, _Arguments], _Value],
) -> Callable[_Arguments, _Value]:
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Value:
        return method(default_client(), *arguments, **keywords)

    call.__name__, call.__doc__ = method.__name__, method.__doc__
    return call


import_dataset = _on_default_client(Client.import_dataset)
append = _on_default_client(Client.append)
submit = _on_default_client(Client.submit)
train = _on_default_client(Client.train)
sweep = _on_default_client(Client.sweep)
infer = _on_default_client(Client.infer)
predict = _on_default_client(Client.predict)
score = _on_default_client(Client.score)
recommend = _on_default_client(Client.recommend)
