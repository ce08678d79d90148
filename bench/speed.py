"""Seconds a training step on the CPU against tuned DGL, and the feature rows each mode loads."""

import json
import os
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench import reference_graph
from bench.outcome import CORES, Outcome, progress, table
from bench.programs import Cleave, fresh_cleave, run_measured

WARM_UP_STEPS = 5
ROW_COUNT_STEPS = 3
EDGE_TOLERANCE = 0.03
ON_CPU = ("--device", "cpu")
ONE_WORKER, SPLIT_MODE = "1 worker", "4 workers, split mode"
# The rows loaded do not depend on the partitioner, so the quicker one will do.
LAYOUTS: dict[str, dict[str, Any]] = {
    ONE_WORKER: {"workers": 1},
    SPLIT_MODE: {"workers": 4, "mode": "split", "partitioner": "hash"},
    "4 workers, data mode": {"workers": 4, "mode": "data"},
}
DGL_VARIABLES = {
    "DGLBACKEND": "pytorch",
    "OMP_NUM_THREADS": str(CORES),
    # Keeps freed buffers in the heap. Faulting fresh ones in otherwise doubles DGL's step.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
}


@dataclass(frozen=True)
class Turn:
    """One system's run in one round."""

    step_seconds: list[float]
    edges_per_step: float
    rows_per_step: float
    last_loss: float
    peak_bytes: int

    @classmethod
    def of(cls, report: dict[str, Any], peak_bytes: int) -> "Turn":
        steps, counters = report["steps"], report["counters"]
        return cls(
            step_seconds=[step["seconds"] for step in steps[WARM_UP_STEPS:]],
            edges_per_step=counters["sampled_edges"] / len(steps),
            rows_per_step=counters["feature_rows_loaded"] / len(steps),
            last_loss=steps[-1]["loss"],
            peak_bytes=peak_bytes,
        )

    @property
    def median(self) -> float:
        return statistics.median(self.step_seconds)


def reference_job(graph: Path, steps: int, seed: int = 0) -> dict[str, Any]:
    return {
        "dataset": str(graph),
        "model": {"type": "sage", "layers": 3, "hidden": 256, "dropout": 0.5},
        "sampler": {"fanouts": [15, 10, 5]},
        "train": {
            "epochs": steps,
            "max_steps": steps,
            "batch_size": 1024,
            "lr": 0.003,
            "seed": seed,
        },
        "eval": {"every": 0},
    }


def train_on_dgl(job: dict[str, Any]) -> tuple[dict[str, Any], int]:
    script = Path(__file__).with_name("dgl_peer.py")
    output, peak = run_measured(
        [os.environ["CLEAVE_DGL_PYTHON"], script, json.dumps(job)], os.environ | DGL_VARIABLES
    )
    return json.loads(output.splitlines()[-1]), peak


def compare_rows(cleave: Cleave, graph: Path) -> Outcome:
    counters = {}
    for name, parallel in LAYOUTS.items():
        progress(f"counting feature rows: {name}")
        job = reference_job(graph, ROW_COUNT_STEPS) | {"parallel": parallel}
        counters[name] = cleave.train(job, *ON_CPU)[0]["counters"]
    loaded = {name: totals["feature_rows_loaded"] for name, totals in counters.items()}
    markdown = table(
        ["Cleave", "Feature rows a step", "Relative to 1 worker"],
        (
            [name, f"{rows / ROW_COUNT_STEPS:,.0f}", f"{rows / loaded[ONE_WORKER]:.2f}"]
            for name, rows in loaded.items()
        ),
    )
    misses = []
    if loaded[SPLIT_MODE] != loaded[ONE_WORKER]:
        misses.append(f"split mode loads {loaded[SPLIT_MODE]} rows, 1 worker {loaded[ONE_WORKER]}")
    return Outcome(markdown, {"steps": ROW_COUNT_STEPS, "counters": counters}, misses)


def summary_row(name: str, turns: list[Turn]) -> list[str]:
    medians = [turn.median for turn in turns]
    return [
        name,
        f"{statistics.median(medians):.3f}",
        f"{min(medians):.3f} to {max(medians):.3f}",
        f"{statistics.mean(s for turn in turns for s in turn.step_seconds):.3f}",
        f"{statistics.mean(turn.edges_per_step for turn in turns):,.0f}",
        f"{statistics.mean(turn.rows_per_step for turn in turns):,.0f}",
        f"{statistics.mean(turn.last_loss for turn in turns):.2f}",
        f"{max(turn.peak_bytes for turn in turns) / 2**30:.2f}",
    ]


def compare_steps(cleave: Cleave, graph: Path, rounds: int, steps: int) -> Outcome:
    """The systems take turns, so that a change in the machine's load falls on both."""
    ours, theirs = [], []
    for seed in range(rounds):
        job = reference_job(graph, WARM_UP_STEPS + steps, seed)
        ours.append(Turn.of(*cleave.train(job, *ON_CPU)))
        theirs.append(Turn.of(*train_on_dgl(job)))
        progress(f"round {seed + 1}: Cleave {ours[-1].median:.3f} s, DGL {theirs[-1].median:.3f} s")

    ratios = [dgl.median / own.median for own, dgl in zip(ours, theirs, strict=True)]
    ratio = statistics.median(ratios)
    edge_ratio = sum(t.edges_per_step for t in ours) / sum(t.edges_per_step for t in theirs)
    misses = []
    if abs(edge_ratio - 1) > EDGE_TOLERANCE:
        misses.append(f"the work differs: Cleave samples {edge_ratio:.3f} times DGL's edges")
    if ratio < 1:
        misses.append(f"a step takes {1 / ratio:.2f} times as long as tuned DGL's")

    header = ["System", "Median step (s)", "Over rounds", "Mean step (s)", "Edges a step"]
    header += ["Rows a step", "Last loss", "Peak memory (GiB)"]
    markdown = (
        f"{table(header, [summary_row('Cleave', ours), summary_row('DGL, tuned', theirs)])}\n\n"
        f"DGL's step takes {ratio:.2f} times as long as Cleave's ({min(ratios):.2f} to "
        f"{max(ratios):.2f} over {rounds} rounds of {steps} steps, after {WARM_UP_STEPS} to warm "
        "up). Memory is resident, summed over processes; it includes loading the graph but not "
        "Cleave's one-time import."
    )
    figures = {
        "ratio": ratio,
        "ratios": ratios,
        "cleave": [asdict(turn) for turn in ours],
        "dgl": [asdict(turn) for turn in theirs],
    }
    return Outcome(markdown, figures, misses)


def run(graph: Path | None, rounds: int, steps: int) -> Outcome:
    graph = (graph or reference_graph.cached()).resolve()
    with fresh_cleave() as cleave:
        # First, so that the import is not part of a measured run.
        rows = compare_rows(cleave, graph)
        times = compare_steps(cleave, graph, rounds, steps)
    return Outcome(
        f"{times.markdown}\n\n{rows.markdown}",
        {"graph": str(graph), "step_time": times.figures, "feature_rows": rows.figures},
        times.misses + rows.misses,
    )
