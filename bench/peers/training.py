"""The training loop that all peers share. A peer supplies the batches and the convolutions."""

import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TextIO

import torch
from torch.nn import functional

from bench.jobs import STAGES, Job, Report


@dataclass(frozen=True)
class Vertices:
    features: torch.Tensor
    labels: torch.Tensor
    # The training vertices.
    targets: torch.Tensor


@dataclass(frozen=True)
class Batch:
    inputs: torch.Tensor
    targets: torch.Tensor
    # One for each layer, from the input layer on, in the library's own type.
    blocks: list[Any]
    edges: int


# Yields one epoch's batches.
Loader = Callable[[], Iterator[Batch]]


class Convolutions(Protocol):
    def make(self, inputs: int, outputs: int, last: bool) -> torch.nn.Module: ...

    def apply(
        self, layer: torch.nn.Module, block: Any, rows: torch.Tensor, last: bool
    ) -> torch.Tensor: ...


class Stopwatch:
    def __init__(self) -> None:
        self.stages = dict.fromkeys(STAGES, 0.0)
        self.last = time.monotonic()

    def end(self, stage: str) -> None:
        now = time.monotonic()
        self.stages[stage] += now - self.last
        self.last = now


class Trainer:
    def __init__(
        self, job: Job, vertices: Vertices, convolutions: Convolutions, bf16: bool
    ) -> None:
        model, device = job["model"], vertices.features.device
        hidden = [model["hidden"]] * (model["layers"] - 1)
        widths = [vertices.features.shape[1], *hidden, int(vertices.labels.max()) + 1]
        self.layers = torch.nn.ModuleList(
            convolutions.make(inputs, outputs, last=index == len(hidden))
            for index, (inputs, outputs) in enumerate(itertools.pairwise(widths))
        ).to(device)
        self._optimizer = torch.optim.Adam(
            self.layers.parameters(), lr=job["train"]["lr"], fused=device.type == "cuda"
        )
        self._precision = torch.autocast(device.type, torch.bfloat16, enabled=bf16)
        self._vertices, self._convolutions = vertices, convolutions
        self._dropout = model["dropout"]

    def step(self, batch: Batch, watch: Stopwatch) -> torch.Tensor:
        """Returns the loss where it is, since reading it would make the host wait for a GPU."""
        rows = self._vertices.features.index_select(0, batch.inputs)
        labels = self._vertices.labels[batch.targets]
        watch.end("loading")
        with self._precision:
            for layer, block in zip(self.layers, batch.blocks, strict=True):
                last = layer is self.layers[-1]
                rows = self._convolutions.apply(layer, block, rows, last)
                if not last:
                    rows = functional.dropout(rows.relu_(), self._dropout)
            loss = functional.cross_entropy(rows, labels)
        watch.end("forward")
        loss.backward()
        watch.end("backward")
        self._optimizer.step()
        self._optimizer.zero_grad()
        watch.end("update")
        return loss.detach()


def train(
    job: Job,
    vertices: Vertices,
    loader: Loader,
    convolutions: Convolutions,
    steps: int,
    bf16: bool = False,
) -> Report:
    """Trains on the first `steps` batches.

    The job's other batches are only sampled, so that the counters of a slow peer cover the same
    batches as Cleave's, an epoch's short last one included.
    """
    trainer = Trainer(job, vertices, convolutions, bf16)
    epochs = (batch for _ in range(job["train"]["epochs"]) for batch in loader())
    batches = itertools.islice(epochs, job["train"]["max_steps"])
    counters = {"sampled_edges": 0, "feature_rows_loaded": 0}

    def count(batch: Batch) -> None:
        counters["sampled_edges"] += batch.edges
        counters["feature_rows_loaded"] += len(batch.inputs)

    watch = Stopwatch()
    losses, ends = [], [watch.last]
    for batch in itertools.islice(batches, steps):
        count(batch)
        watch.end("sampling")
        losses.append(trainer.step(batch, watch))
        ends.append(watch.last)

    sampling_ends = [watch.last]
    for batch in batches:
        count(batch)
        sampling_ends.append(time.monotonic())

    return {
        "steps": [
            {"loss": loss.item(), "seconds": end - start}
            for loss, (start, end) in zip(losses, itertools.pairwise(ends), strict=True)
        ],
        "counters": counters,
        "stages": watch.stages,
        "trained_at": ends[-1],
        "sampling_seconds": [end - start for start, end in itertools.pairwise(sampling_ends)],
    }


def answer_requests(run: Callable[[Job, int], Report], reports: TextIO) -> None:
    """Writes a report for each line [JOB, STEPS] of JSON on standard input."""
    for line in sys.stdin:
        job, steps = json.loads(line)
        torch.manual_seed(job["train"]["seed"])
        print(json.dumps(run(job, steps)), file=reports, flush=True)
