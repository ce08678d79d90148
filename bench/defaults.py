"""What a job with no settings scores on real graphs, beside a trivial baseline."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.jobs import Job
from bench.outcome import Outcome, progress, table
from bench.programs import fresh_cleave

MOST_SECONDS = 180


@dataclass(frozen=True)
class Case:
    dataset: str
    metric: str
    # The least mean test score, in percent.
    target: float
    links: bool = False


CASES = (
    Case("cora", "accuracy", 79),
    Case("citeseer", "accuracy", 69),
    Case("pubmed", "accuracy", 76.5),
    Case("amazon_photo", "accuracy", 93),
    Case("minesweeper", "roc_auc", 90),
    Case("tolokers", "roc_auc", 81),
    Case("bitcoin_users", "roc_auc", 90),
    Case("cora_text", "accuracy", 88),
    Case("cora_links", "roc_auc", 89, links=True),
    Case("umls", "mrr", 75, links=True),
)
DATASETS = [case.dataset for case in CASES]


def measure(data: Path, case: Case, seed: int) -> dict[str, float]:
    """One whole command, from the files to the results, with nothing imported beforehand."""
    job: Job = {"dataset": str(data / case.dataset), "train": {"seed": seed}}
    if case.links:
        job["task"] = "link_prediction"
    with fresh_cleave() as cleave:
        started = time.monotonic()
        report, _ = cleave.train(job)
        seconds = time.monotonic() - started
    (baseline,) = report["baselines"].values()
    score = 100 * report["metrics"]["test"][case.metric]
    progress(f"{case.dataset}, seed {seed}: {score:.1f} in {seconds:.0f} s")
    return {"score": score, "baseline": 100 * baseline["test"][case.metric], "seconds": seconds}


def run(data: Path, seeds: int, only: list[str]) -> Outcome:
    cases = [case for case in CASES if case.dataset in only]
    for case in cases:
        if not (data / case.dataset).is_dir():
            raise SystemExit(f"bench: {data} has no folder {case.dataset}")

    rows, misses = [], []
    figures: dict[str, Any] = {}
    for case in cases:
        runs = figures[case.dataset] = [measure(data, case, seed) for seed in range(seeds)]
        scores = [one["score"] for one in runs]
        mean, slowest = statistics.mean(scores), max(one["seconds"] for one in runs)
        rows.append(
            [
                case.dataset,
                case.metric,
                f"{runs[0]['baseline']:.1f}",
                f"{mean:.1f} ± {statistics.pstdev(scores):.1f}",
                f"{case.target:g}",
                f"{slowest:.0f}",
            ]
        )
        if mean < case.target:
            misses.append(f"{case.dataset}: {mean:.2f} against {case.target:g}")
        if slowest > MOST_SECONDS:
            misses.append(f"{case.dataset}: a run took {slowest:.0f} s, over {MOST_SECONDS}")

    header = ["Dataset", "Metric", "Baseline", "Cleave", "Target", "Slowest run, s"]
    caption = f"On the test split, in percent: mean ± standard deviation over {seeds} seeds."
    return Outcome(f"{table(header, rows)}\n\n{caption}", figures, misses)
