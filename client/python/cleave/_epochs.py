"""A loader's passes over its seeds."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

Batch = TypeVar("Batch")
_SHORT_EPOCH_BATCHES = 32


class Epochs(Generic[Batch]):
    """Draws short epochs as one stream, so that none begins with a wait for the sampler.

    `batches` is a BatchSampler of PyTorch's, and `draw` gives a result for each of its lists.
    """

    def __init__(
        self,
        batches: Any,
        draw: Callable[[Iterable[list[int]]], Iterator[Batch]],
        *,
        may_run_ahead: bool,
    ) -> None:
        self._batches = batches
        self._draw = draw
        self._runs_ahead = may_run_ahead and 0 < len(batches) < _SHORT_EPOCH_BATCHES
        self._next_epochs: Iterator[Batch] | None = None

    def __iter__(self) -> Iterator[Batch]:
        if not self._runs_ahead:
            yield from self._draw(self._batches)
            return
        stream, self._next_epochs = self._next_epochs, None
        stream = stream or self._draw(
            itertools.chain.from_iterable(itertools.repeat(self._batches))
        )
        yield from itertools.islice(stream, len(self._batches) - 1)
        last = next(stream)
        # An epoch that is broken off takes its stream with it.
        self._next_epochs = stream
        yield last
