"""Whole commands, from launch to exit, in turns with DGL scripts that save the same results."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import processes
from bench.inference.runs import agreement, read_lists, save_for_dgl, train_briefly
from bench.jobs import Report, reference_job
from bench.outcome import Outcome, compare_each, progress, table
from bench.peer_process import TUNED_DGL
from bench.programs import ON_CPU, fresh_cleave
from bench.targets import Target, edges_agree, judge, ratios, spread

FIRST, REPEATED = "Cleave, first", "Cleave, repeated"
CLEAVE, DGL = "Cleave", TUNED_DGL.name
EPOCHS = 2
# The two systems draw different samples, masks and initial weights.
ACCURACY_TOLERANCE_POINTS = 2


@dataclass(frozen=True)
class Turns:
    graph: Path
    rounds: int


def on_dgl(command: str, graph: Path, given: Path, out: Path) -> float:
    out.mkdir()
    script: list[str | Path] = [TUNED_DGL.python, "-m", "bench.peers.dgl_commands", command]
    return processes.run([*script, graph, given, out], TUNED_DGL.variables).seconds


def note(seconds: dict[str, list[float]], name: str, taken: float) -> None:
    seconds.setdefault(name, []).append(taken)
    progress(f"  round {len(seconds[name])}, {name}: {taken:.2f} s")
    # Nothing that one system has written is left for the next one's turn to sync.
    os.sync()


def conclude(seconds: dict[str, list[float]], checks: Sequence[Target]) -> Outcome:
    speedups = [
        Target(f"Speed-up: {name}", ratios(seconds[DGL], own), "at least", 2, aim=3)
        for name, own in seconds.items()
        if name != DGL
    ]
    times = table(["System", "Seconds"], ([name, spread(own)] for name, own in seconds.items()))
    return judge([times], {"seconds": seconds}, [*speedups, *checks])


def infer(turns: Turns) -> Outcome:
    """Cleave has imported the graph. Its first run also computes the vertices' order."""
    seconds: dict[str, list[float]] = {}
    checks: list[Target] = []
    for _ in range(turns.rounds):
        with fresh_cleave() as cleave:
            model = train_briefly(cleave, turns.graph)
            for name in (FIRST, REPEATED):
                shutil.rmtree(cleave.inferred, ignore_errors=True)
                os.sync()
                note(seconds, name, cleave.infer(model, *ON_CPU)[1].seconds)
            theirs = cleave.folder / "dgl"
            note(seconds, DGL, on_dgl("infer", turns.graph, save_for_dgl(cleave, model), theirs))
            checks += [
                agreement(
                    "from DGL's",
                    read_lists(cleave.inferred / file, column),
                    read_lists(theirs / file, column),
                    column=column,
                )
                for file, column in (
                    ("predictions.parquet", "logits"),
                    ("embeddings.parquet", "embedding"),
                )
            ]
    return conclude(seconds, checks)


def train(turns: Turns) -> Outcome:
    """Both start from the files, and validate after each epoch."""
    seconds: dict[str, list[float]] = {}
    gaps, edges = [], {CLEAVE: 0, DGL: 0}
    job = reference_job(turns.graph, EPOCHS) | {"eval": {"every": 1}}
    del job["train"]["max_steps"]
    for seed in range(turns.rounds):
        job["train"]["seed"] = seed
        reports: dict[str, Report] = {}
        with fresh_cleave() as cleave:
            os.sync()
            reports[CLEAVE], run = cleave.train(job, *ON_CPU)
            note(seconds, CLEAVE, run.seconds)
            theirs, job_file = cleave.folder / "dgl", cleave.folder / "job.json"
            job_file.write_text(json.dumps(job))
            note(seconds, DGL, on_dgl("train", turns.graph, job_file, theirs))
            reports[DGL] = json.loads((theirs / "report.json").read_text())
        accuracy = {name: own["metrics"]["test"]["accuracy"] for name, own in reports.items()}
        gaps.append(100 * abs(accuracy[DGL] - accuracy[CLEAVE]))
        for name, report in reports.items():
            edges[name] += report["counters"]["sampled_edges"]
    checks = [
        edges_agree(edges[CLEAVE], {DGL: edges[DGL]}),
        Target("Gap in test accuracy, points", gaps, "at most", ACCURACY_TOLERANCE_POINTS),
    ]
    return conclude(seconds, checks)


COMPARISONS: dict[str, tuple[str, Callable[[Turns], Outcome]]] = {
    "infer": ("cleave infer", infer),
    "train": ("cleave train, for two epochs", train),
}


def run(graph: Path, rounds: int, only: Sequence[str]) -> Outcome:
    return compare_each({name: COMPARISONS[name] for name in only}, Turns(graph, rounds))
