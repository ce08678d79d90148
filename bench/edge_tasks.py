"""What edge tasks score with no settings, beside a trivial baseline, and on random labels."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.outcome import Outcome, progress, table
from bench.programs import fresh_cleave
from bench.targets import Target, judge


def write_bitcoin(data: Path, folder: Path, *, shuffled: bool = False) -> None:
    """Whether one trader's rating of another is positive."""
    names = ["src", "dst", "rating", "time"]
    edges = pd.read_csv(data / "bitcoin_otc/soc-sign-bitcoinotc.csv.gz", names=names)
    signs = np.where(edges.pop("rating") > 0, "trust", "distrust")
    edges["label"] = np.random.default_rng(0).permutation(signs) if shuffled else signs
    edges["time"] = edges["time"].astype(int)
    edges["split"] = pd.read_csv(data / "bitcoin_otc/split.csv.gz")["split"]
    edges.to_csv(folder / "edges.csv", index=False)


def write_movielens(data: Path, folder: Path) -> None:
    ratings = pd.read_csv(data / "movielens/ratings.csv.gz")
    ratings["split"] = pd.read_csv(data / "movielens/splits.csv.gz")["random"]
    ratings.to_csv(folder / "ratings.csv", index=False)
    (folder / "movies.csv.gz").symlink_to(data / "movielens/movies.csv.gz")
    (folder / "dataset.yaml").write_text(
        "nodes: {type: movie, file: movies.csv.gz, columns: {id: movieId}}\n"
        "edges: {type: rated, from: user, to: movie, file: ratings.csv, undirected: true,\n"
        "        columns: {src: userId, dst: movieId}, values: rating}\n"
    )


@dataclass(frozen=True)
class Case:
    write: Callable[[Path, Path], None]
    task: str
    metric: str


CASES = {
    "bitcoin_otc": Case(write_bitcoin, "edge_classification", "roc_auc"),
    "movielens": Case(write_movielens, "edge_regression", "rmse"),
    "bitcoin_otc, labels shuffled": Case(
        lambda data, folder: write_bitcoin(data, folder, shuffled=True),
        "edge_classification",
        "roc_auc",
    ),
}


def measure(data: Path, name: str, seed: int) -> dict[str, float]:
    """One whole command, from the tables to the results."""
    case = CASES[name]
    with fresh_cleave() as cleave:
        (folder := cleave.folder / "graph").mkdir()
        case.write(data, folder)
        started = time.monotonic()
        report, _ = cleave.train(
            {"dataset": str(folder), "task": case.task, "train": {"seed": seed}}
        )
        seconds = time.monotonic() - started
    (baseline,) = report["baselines"].values()
    score = report["metrics"]["test"][case.metric]
    progress(f"{name}, seed {seed}: {score:.3f} in {seconds:.0f} s")
    return {"score": score, "baseline": baseline["test"][case.metric], "seconds": seconds}


def run(data: Path, seeds: int) -> Outcome:
    for name in ("bitcoin_otc", "movielens"):
        if not (data / name).is_dir():
            raise SystemExit(f"bench: {data} has no folder {name}")
    figures: dict[str, Any] = {}
    rows, means = [], []
    for name, case in CASES.items():
        runs = figures[name] = [measure(data, name, seed) for seed in range(seeds)]
        scores = [one["score"] for one in runs]
        means.append(statistics.mean(scores))
        rows.append(
            [
                name,
                case.metric,
                f"{runs[0]['baseline']:.3f}",
                f"{means[-1]:.3f} ± {statistics.pstdev(scores):.3f}",
                f"{max(one['seconds'] for one in runs):.0f}",
            ]
        )
    signs, ratings, shuffled = means
    return judge(
        [
            table(["Dataset", "Metric", "Baseline", "Cleave", "Slowest run, s"], rows),
            f"On the test split: mean ± standard deviation over {seeds} seeds.",
        ],
        figures,
        [
            Target("bitcoin_otc, AUC", [signs], "at least", 0.9, ".3f", aim=0.94),
            Target("movielens, RMSE", [ratings], "at most", 0.87, ".3f", aim=0.84),
            # Chance alone moves the AUC of these 7,000 test edges by about 0.011.
            Target("Shuffled labels, AUC from 0.5", [abs(shuffled - 0.5)], "under", 0.03, ".3f"),
        ],
    )
