"""Deep GraphSAGE against its results in Luo et al. 2024."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.jobs import Job, amended
from bench.outcome import Outcome, progress, table
from bench.programs import fresh_cleave
from bench.targets import Target, judge

RUNS = 3
MOST_POINTS_APART = 0.7


@dataclass(frozen=True)
class Case:
    edges: str
    splits: str
    # For each run.
    split_columns: tuple[str, ...]
    normalizes_rows: bool
    job: Job
    published: float


def recipe(layers: int, normalization: str, metric: str, **train: float) -> Job:
    return {
        "model": {
            "type": "sage",
            "layers": layers,
            "hidden": 64,
            "dropout": 0.2,
            "layer": {"normalization": normalization, "learned_residual": True},
            "output_layer": True,
        },
        # Full batch: every neighbour, and every training vertex in one step.
        "sampler": {"fanout": -1},
        "train": {"batch_size": 100_000, **train},
        "eval": {"metric": metric},
    }


CASES = {
    "minesweeper": Case(
        "edges.csv.gz",
        "splits.csv.gz",
        ("split0", "split1", "split2"),
        False,
        recipe(15, "batch", "roc_auc", lr=0.01, epochs=2000),
        97.77,
    ),
    "amazon_photo": Case(
        "edges.csv",
        "split_60_20_20.csv.gz",
        ("split",) * RUNS,
        True,
        recipe(6, "layer", "accuracy", lr=0.001, weight_decay=5e-5, epochs=1000),
        96.78,
    ),
}


def write_graph(source: Path, case: Case, folder: Path) -> None:
    """As the paper's code prepares it, with a self-loop at each vertex."""
    nodes = pd.read_parquet(source / "nodes.parquet").drop(columns="split", errors="ignore")
    if case.normalizes_rows:
        rows = np.stack(list(nodes["features"])).astype(np.float32)
        nodes["features"] = list(rows / rows.sum(axis=1, keepdims=True).clip(min=1))
    nodes.merge(pd.read_csv(source / case.splits), on="id").to_parquet(folder / "nodes.parquet")
    edges = pd.read_csv(source / case.edges)
    loops = pd.DataFrame({"src": nodes["id"], "dst": nodes["id"]})
    pd.concat([edges[edges["src"] != edges["dst"]], loops]).to_parquet(
        folder / "edges.parquet", index=False
    )
    (folder / "dataset.yaml").write_text(
        "nodes: {file: nodes.parquet}\nedges: {file: edges.parquet, undirected: true}\n"
    )


def measure(data: Path, name: str) -> list[float]:
    case, scores = CASES[name], []
    with fresh_cleave() as cleave:
        (folder := cleave.folder / "graph").mkdir()
        write_graph(data / name, case, folder)
        for seed, split in enumerate(case.split_columns):
            job = amended(case.job, train={"seed": seed}) | {"dataset": str(folder)}
            if len(set(case.split_columns)) > 1:
                job["split"] = split
            report, run = cleave.train(job)
            scores.append(100 * report["metrics"]["test"][job["eval"]["metric"]])
            progress(f"{name}, {split}, seed {seed}: {scores[-1]:.2f} in {run.seconds:.0f} s")
    return scores


def run(data: Path, only: list[str]) -> Outcome:
    for name in only:
        if not (data / name).is_dir():
            raise SystemExit(f"bench: {data} has no folder {name}")
    figures: dict[str, Any] = {name: measure(data, name) for name in only}
    rows, targets = [], []
    for name, scores in figures.items():
        case, mean = CASES[name], statistics.mean(scores)
        measured = f"{mean:.2f} ± {statistics.pstdev(scores):.2f}"
        rows.append([name, case.job["eval"]["metric"], f"{case.published:.2f}", measured])
        gap = abs(mean - case.published)
        targets.append(Target(f"{name}, points apart", [gap], "at most", MOST_POINTS_APART))
    return judge(
        [
            table(["Dataset", "Metric", "Published", "Cleave"], rows),
            f"On the test split, in percent: mean ± standard deviation over {RUNS} runs.",
        ],
        figures,
        targets,
    )
