"""Forecasts and recommendations from published tables, with no settings but the task."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.jobs import Job
from bench.outcome import Outcome, progress, table
from bench.programs import fresh_cleave
from bench.targets import Target, judge

# RelBench's baselines see no row after this day, even for later targets.
RELBENCH_CUT = "2010-01-01"
_SESSIONS = ("fp1", "fp2", "fp3", "quali", "sprint")
_SESSION_TIMES = [f"{session}_{part}" for session in _SESSIONS for part in ("date", "time")]
_F1_KEYS = {"raceId": "race", "driverId": "driver", "constructorId": "constructor"}


def _row_of_a_race(kind: str, key: str, others: Sequence[str], ignore: list[str]) -> dict[str, Any]:
    return {
        "type": kind,
        "columns": {"id": key},
        "references": {column: _F1_KEYS[column] for column in ("raceId", *others)},
        "time_from": "raceId",
        "ignore": ignore,
    }


# Each file's entry in the manifest. The ignored columns are those that RelBench leaves out.
F1_TABLES: dict[str, dict[str, Any]] = {
    "circuits": {"type": "circuit", "columns": {"id": "circuitId"}, "ignore": ["url"]},
    "constructors": {"type": "constructor", "columns": {"id": "constructorId"}, "ignore": ["url"]},
    # Only those who raced from 2014 on have a permanent number, so it would tell the future.
    "drivers": {"type": "driver", "columns": {"id": "driverId"}, "ignore": ["url", "number"]},
    "races": {
        "type": "race",
        "columns": {"id": "raceId", "time": "date"},
        "references": {"circuitId": "circuit"},
        "ignore": ["url", "time", *_SESSION_TIMES],
    },
    "results": _row_of_a_race(
        "result",
        "resultId",
        ["driverId", "constructorId"],
        ["positionText", "time", "fastestLapTime", "fastestLapSpeed"],
    ),
    "qualifying": _row_of_a_race(
        "qualifying", "qualifyId", ["driverId", "constructorId"], ["q1", "q2", "q3"]
    ),
    "driver_standings": _row_of_a_race(
        "driver_standing", "driverStandingsId", ["driverId"], ["positionText"]
    ),
    "constructor_results": _row_of_a_race(
        "constructor_result", "constructorResultsId", ["constructorId"], ["status"]
    ),
    "constructor_standings": _row_of_a_race(
        "constructor_standing", "constructorStandingsId", ["constructorId"], ["positionText"]
    ),
}


def write_f1(data: Path, folder: Path, *, task: str, cut: bool = True) -> None:
    """The Ergast tables and one of RelBench's tasks. With `cut`, later races' rows are left out."""

    def read(name: str) -> pd.DataFrame:
        # As text, so that each cell is copied as it was published.
        return pd.read_csv(data / f"f1/{name}.csv.gz", dtype=str, keep_default_na=False)

    races = read("races")
    earlier = races["raceId"][races["date"] <= RELBENCH_CUT]
    for name in F1_TABLES:
        rows = read(name)
        if cut and "raceId" in rows:
            rows = rows[rows["raceId"].isin(earlier)]
        rows.to_csv(folder / f"{name}.csv", index=False)
    read(f"tasks/{task}").to_csv(folder / "targets.csv", index=False)
    targets = {"type": "driver", "file": "targets.csv", "columns": {"id": "driverId"}}
    manifest = {
        "nodes": [entry | {"file": f"{name}.csv"} for name, entry in F1_TABLES.items()],
        "targets": targets | ({"values": "label"} if task == "driver-position" else {}),
    }
    (folder / "dataset.yaml").write_text(json.dumps(manifest, indent=1))


def write_movielens(data: Path, folder: Path) -> None:
    """Each user's last rating is for test, and the one before it for validation."""
    ratings = pd.read_csv(data / "movielens/ratings.csv.gz")
    ratings["split"] = pd.read_csv(data / "movielens/splits.csv.gz")["last_out"]
    ratings.to_csv(folder / "ratings.csv", index=False)
    (folder / "movies.csv.gz").write_bytes((data / "movielens/movies.csv.gz").read_bytes())
    (folder / "dataset.yaml").write_text(
        "nodes: {type: movie, file: movies.csv.gz, columns: {id: movieId}}\n"
        "edges: {type: rated, from: user, to: movie, file: ratings.csv, undirected: true,\n"
        "        columns: {src: userId, dst: movieId, time: timestamp}}\n"
    )


def write_collegemsg(data: Path, folder: Path) -> None:
    """The messages, split 70/15/15 by time."""
    names = ["src", "dst", "time"]
    edges = pd.read_csv(data / "collegemsg/CollegeMsg.txt.gz", sep=" ", names=names)
    bounds = edges["time"].quantile([0.7, 0.85])
    edges["split"] = np.array(["train", "val", "test"])[np.searchsorted(bounds, edges["time"])]
    edges.to_csv(folder / "edges.csv", index=False)
    (folder / "dataset.yaml").write_text("edges: {file: edges.csv}\n")


@dataclass(frozen=True)
class Case:
    # The folder of DATA_DIR that `write` reads.
    source: str
    # Given DATA_DIR and an empty folder, it makes that folder a dataset.
    write: Callable[[Path, Path], None]
    job: Job
    metric: str
    # What the test score must reach, and its aim. A case without them is only shown.
    bound: float | None = None
    aim: float | None = None


def _f1_cases(task: str, kind: str, metric: str, bound: float, aim: float) -> dict[str, Case]:
    job = {"task": kind, "eval": {"metric": metric}}
    return {
        task: Case("f1", partial(write_f1, task=task), job, metric, bound, aim),
        f"{task}-uncut": Case("f1", partial(write_f1, task=task, cut=False), job, metric),
    }


_LINKS = {"task": "link_prediction"}
CASES = {
    **_f1_cases("driver-dnf", "node_classification", "roc_auc", 0.715, 0.753),
    **_f1_cases("driver-top3", "node_classification", "roc_auc", 0.75, 0.857),
    **_f1_cases("driver-position", "node_regression", "mae", 4.17, 3.9),
    # With one held-out movie for each user, recall is the hit rate.
    "movielens": Case("movielens", write_movielens, _LINKS, "recall_at_10", 0.06, 0.09),
    "collegemsg": Case("collegemsg", write_collegemsg, _LINKS, "average_precision", 0.85, 0.958),
}


def measure(data: Path, name: str, seed: int) -> dict[str, Any]:
    """One whole command, from the tables to the results."""
    case = CASES[name]
    with fresh_cleave() as cleave:
        (folder := cleave.folder / "graph").mkdir()
        case.write(data, folder)
        started = time.monotonic()
        report, _ = cleave.train({"dataset": str(folder), **case.job, "train": {"seed": seed}})
        seconds = time.monotonic() - started
    scores = {split: report["metrics"][split][case.metric] for split in ("val", "test")}
    baselines = {
        baseline: own["test"][case.metric]
        for baseline, own in report["baselines"].items()
        if case.metric in own["test"]
    }
    progress(f"{name}, seed {seed}: {scores['test']:.3f} in {seconds:.0f} s")
    return {**scores, "baselines": baselines, "seconds": seconds}


def summarize(figures: dict[str, list[dict[str, Any]]]) -> Outcome:
    """`figures` has what `measure` gave for each seed, by case."""
    rows, targets = [], []
    for name, runs in figures.items():
        case, scores = CASES[name], [one["test"] for one in runs]
        mean = statistics.mean(scores)
        rows.append(
            [
                name,
                case.metric,
                ", ".join(f"{score:.3f} ({by})" for by, score in runs[0]["baselines"].items()),
                f"{statistics.mean(one['val'] for one in runs):.3f}",
                f"{mean:.3f} ± {statistics.pstdev(scores):.3f}",
                f"{max(one['seconds'] for one in runs):.0f}",
            ]
        )
        if case.bound is not None:
            side: Any = "at most" if case.metric == "mae" else "at least"
            title = f"{name}, {case.metric}"
            targets.append(Target(title, [mean], side, case.bound, ".3f", case.aim))
    header = ["Case", "Metric", "Baseline on test", "Validation", "Test", "Slowest run, s"]
    legend = (
        f"Means over {max(map(len, figures.values()))} seeds, with the standard deviation on test. "
        f"Unless they are uncut, the Formula 1 tables end on {RELBENCH_CUT}, as in RelBench."
    )
    return judge([table(header, rows), legend], figures, targets)


def run(data: Path, seeds: int, only: Sequence[str]) -> Outcome:
    for name in only:
        if not (data / CASES[name].source).is_dir():
            raise SystemExit(f"bench: {data} has no folder {CASES[name].source}")
    return summarize({name: [measure(data, name, seed) for seed in range(seeds)] for name in only})
