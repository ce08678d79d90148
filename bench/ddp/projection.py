"""Projects split mode on ogbn-papers100M from measurements on two CPU workers. It runs nothing."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from bench import synthetic
from bench.outcome import table

VERTICES, EDGES, TRAINING_VERTICES = 111e6, 1.6e9, 1.2e6
FEATURES, CLASSES = 128, 172
# The reference job's, but each GPU takes as many seeds as its whole batch.
HIDDEN, LAYERS, SEEDS_PER_GPU = 256, 3, 1024
VALUE_BYTES = 4
# Assumed, not measured: a GPU's speed in one-thread CPU workers, and the bytes that it can send in
# a second, by the number of GPUs.
GPU_SPEED = 50
SEND_RATES = {8: 16e9, 64: 100e9 / 8 / 8}
BAD_CUT = 0.5
WIDER = FEATURES / synthetic.FEATURE_WIDTH
ASSUMPTIONS = (
    f"The job is the reference job with {SEEDS_PER_GPU:,} seeds for each GPU. Those reach as many "
    f"edges and rows as on the reference graph, and the wider features make {WIDER:.2f} times the "
    "work and the bytes.",
    f"A GPU samples and computes {GPU_SPEED} times as fast as a worker of one thread. That is a "
    "guess, and the time for computing is inversely proportional to it.",
    "Bytes grow in proportion to the cut. The first cut for each size is the reference graph's in "
    "that many parts, and the second stands for a graph that partitions badly.",
    f"8 GPUs share a machine, and each sends {SEND_RATES[8] / 1e9:.0f} GB/s. 64 are in 8 machines "
    "with 100 Gbit/s each, and all of a GPU's bytes go at its eighth of that.",
    "Links carry both directions at once, and nothing is computed meanwhile. Latency is left out, "
    "and loads are as even as between the two workers.",
    "A GPU holds its part's float32 features, and its edges in both directions at 4 bytes each. "
    "Other memory, loading, partitioning and evaluation are left out.",
)
HEADER = (
    "GPUs", "Edges cut", "GB of graph a GPU", "MB that each sends a step", "Computing (ms)",
    "Links (ms)", "Steps an epoch", "Projected epoch (s)",
)  # fmt: skip


@dataclass(frozen=True)
class Measured:
    """Of the reference job on two workers of one thread."""

    step_seconds: float  # Without a limit on the cable.
    row_bytes: float  # A step, in both directions, and with the zeros, which NCCL sends too.
    cuts: Mapping[int, float]  # The reference graph's share of edges cut, by the number of parts.


@dataclass(frozen=True)
class Projected:
    """For one GPU."""

    sent_bytes: float
    compute_seconds: float
    link_seconds: float
    steps: int  # Of an epoch.


def weight_bytes(features: int, classes: int) -> int:
    """GraphSAGE has two matrices and a bias in each layer."""
    widths = itertools.pairwise([features, *[HIDDEN] * (LAYERS - 1), classes])
    return VALUE_BYTES * sum((2 * inputs + 1) * outputs for inputs, outputs in widths)


def project(measured: Measured, gpus: int, cut: float) -> Projected:
    all_reduce = 2 * (gpus - 1) / gpus * weight_bytes(FEATURES, CLASSES)
    sent = measured.row_bytes * WIDER * cut / measured.cuts[2] + all_reduce
    return Projected(
        sent,
        2 * measured.step_seconds * WIDER / GPU_SPEED,
        sent / SEND_RATES[gpus],
        math.ceil(TRAINING_VERTICES / (gpus * SEEDS_PER_GPU)),
    )


def _row(measured: Measured, gpus: int, cut: float) -> list[str]:
    own = project(measured, gpus, cut)
    step = own.compute_seconds + own.link_seconds
    held = VALUE_BYTES * (VERTICES * FEATURES + 2 * EDGES) / gpus
    return [
        str(gpus),
        f"{cut:.0%}",
        f"{held / 1e9:.1f}",
        f"{own.sent_bytes / 1e6:.0f}",
        f"{1000 * own.compute_seconds:.0f}",
        f"{1000 * own.link_seconds:.0f}",
        str(own.steps),
        f"{own.steps * step:.1f}",
    ]


def describe(measured: Measured) -> str:
    cases = [(gpus, cut) for gpus in SEND_RATES for cut in (measured.cuts[gpus], BAD_CUT)]
    return "\n\n".join(
        [
            "## A projection for ogbn-papers100M, not a measurement",
            f"Nothing has run on a GPU, or on that graph. It has {VERTICES / 1e6:.0f} million "
            f"vertices, {EDGES / 1e9:.1f} billion edges, {FEATURES} features, {CLASSES} classes "
            f"and {TRAINING_VERTICES / 1e6:.1f} million training vertices.",
            table(HEADER, (_row(measured, *case) for case in cases)),
            f"Measured on two CPU workers: a step of {measured.step_seconds:.2f} s without a "
            f"limit, and {measured.row_bytes / 1e6:.1f} MB of rows a step at a cut of "
            f"{measured.cuts[2]:.1%}. Assumed:",
            "\n".join(f"- {assumption}" for assumption in ASSUMPTIONS),
        ]
    )
