"""Mean test metrics on real graphs, on 1 and 3 workers, against PyG's."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.outcome import Outcome, progress, table
from bench.programs import fresh_cleave

WORKER_COUNTS = (1, 3)


@dataclass(frozen=True)
class Case:
    dataset: str
    job: dict[str, Any]
    # PyG 2.7's mean on the same job, in percent. It is not measured again here.
    pyg: float
    metric: str = "accuracy"
    # How many points under and over that are allowed.
    margins: tuple[float, float] = (1.5, 1.5)


def citation_job(model: str, **extra: int) -> dict[str, Any]:
    return {
        "model": {"type": model, "layers": 2, "hidden": 64, "dropout": 0.5, **extra},
        "sampler": {"fanouts": [-1, -1]},
        # One batch holds every training vertex.
        "train": {"epochs": 200, "batch_size": 1024, "lr": 0.01, "weight_decay": 5e-4},
    }


PHOTO_JOB = {
    "model": {"type": "sage", "layers": 2, "hidden": 128, "dropout": 0.5},
    "sampler": {"fanouts": [10, 10]},
    "train": {"epochs": 30, "batch_size": 256, "lr": 0.003},
}
IMDB_JOB = citation_job("rgcn") | {
    "train": {"epochs": 100, "batch_size": 8192, "lr": 0.01, "weight_decay": 5e-4}
}
CORA_LINKS_JOB = {
    "task": "link_prediction",
    "model": {"type": "gcn", "layers": 2, "hidden": 64, "dropout": 0},
    "link": {"decoder": "dot", "negatives": 1},
    "sampler": {"fanouts": [-1, -1]},
    "train": {"epochs": 20, "batch_size": 512, "lr": 0.01},
}
UMLS_JOB = {
    "task": "link_prediction",
    "model": {"type": "rgcn", "layers": 1, "hidden": 64},
    "link": {"decoder": "distmult", "negatives": -1},
    "sampler": {"fanouts": [-1]},
    "train": {"epochs": 50, "batch_size": 512, "lr": 0.01},
}
NOT_FAR_UNDER = (2, math.inf)
CASES = (
    Case("cora", citation_job("gcn"), 81.6),
    Case("cora", citation_job("sage"), 80.0),
    Case("cora", citation_job("gat", heads=4), 81.0),
    Case("citeseer", citation_job("gcn"), 71.7),
    Case("citeseer", citation_job("sage"), 70.4),
    Case("citeseer", citation_job("gat", heads=4), 70.8),
    Case("amazon_photo", PHOTO_JOB, 93.7),
    Case("imdb", IMDB_JOB, 59.1, "accuracy", NOT_FAR_UNDER),
    Case("cora_links", CORA_LINKS_JOB, 90.8, "roc_auc", NOT_FAR_UNDER),
    Case("umls", UMLS_JOB, 87.5, "mrr", NOT_FAR_UNDER),
)
DATASETS = sorted({case.dataset for case in CASES})


def run(data: Path, seeds: int, only: str | None) -> Outcome:
    cases = [case for case in CASES if only in (None, case.dataset)]
    for case in cases:
        if not (data / case.dataset).is_dir():
            raise SystemExit(f"bench: {data} has no folder {case.dataset}")

    rows, results, misses = [], [], []
    with fresh_cleave() as cleave, cleave.cluster(max(WORKER_COUNTS)) as cluster:
        for case in cases:
            model = case.job["model"]["type"]
            row = [case.dataset, model, case.metric, f"{case.pyg:.1f}"]
            for workers in WORKER_COUNTS:
                title = f"{case.dataset}, {model}, workers {workers}"
                job = case.job | {
                    "dataset": str(data.resolve() / case.dataset),
                    "parallel": {"workers": workers},
                }
                scores = []
                for seed in range(seeds):
                    flags = ["--server", cluster.address, "--set", f"train.seed={seed}"]
                    report, _ = cleave.train(job, *flags)
                    scores.append(100 * report["metrics"]["test"][case.metric])
                    progress(f"{title}, seed {seed}: {scores[-1]:.1f}")
                mean = statistics.mean(scores)
                row.append(f"{mean:.1f} ± {statistics.pstdev(scores):.1f}")
                results.append(
                    {
                        "dataset": case.dataset,
                        "model": model,
                        "workers": workers,
                        "metric": case.metric,
                        "accuracies": scores,
                        "mean": mean,
                        "pyg": case.pyg,
                    }
                )
                if not -case.margins[0] <= mean - case.pyg <= case.margins[1]:
                    misses.append(f"{title}: {mean:.2f} against PyG's {case.pyg}")
            rows.append(row)

    header = [
        "Dataset",
        "Model",
        "Metric",
        "PyG 2.7",
        *(f"Cleave, workers: {n}" for n in WORKER_COUNTS),
    ]
    caption = f"On the test split, in percent: mean ± standard deviation over {seeds} seeds."
    return Outcome(f"{table(header, rows)}\n\n{caption}", {"results": results}, misses)
