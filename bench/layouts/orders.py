"""Orders of cnr-2000, each computed from a random one, and their effect on a job."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import synthetic
from bench.jobs import EVALUATE_AT_END, amended, reference_job
from bench.layouts.setting import Setting
from bench.outcome import Outcome, progress, table
from bench.programs import ON_CPU
from bench.targets import Target, judge
from bench.turns import COOL_DOWN_STEPS, WARM_UP_STEPS

ORDERS = (
    "degree hubsort hubcluster bfs dfs rcm slashburn gorder rabbit ldg metis minla propagation "
    "embedpart"
)
STEPS, ROUNDS = 20, 3


def write_trainable(setting: Setting, native: Path, shuffled: Path) -> None:
    """The crawl with made-up features and labels, under its own ids and under random ones."""
    count, sources, destinations = setting.edges_of(setting.data / "cnr-2000")
    random = np.random.default_rng(0)
    features = random.standard_normal(count * synthetic.FEATURE_WIDTH, dtype=np.float32)
    columns = {
        # Runs of a crawl are sites, so these give a model something to learn from its neighbours.
        "label": np.arange(count) * synthetic.CLASS_COUNT // count,
        "split": np.where(random.random(count) < synthetic.TRAIN_SHARE, "train", "test"),
        "features": pa.FixedSizeListArray.from_arrays(features, synthetic.FEATURE_WIDTH),
    }
    for folder, ids in ((native, np.arange(count)), (shuffled, random.permutation(count))):
        folder.mkdir()
        pq.write_table(pa.table({"id": ids, **columns}), folder / "nodes.parquet")
        edges = pa.table({"src": ids[sources], "dst": ids[destinations]})
        pq.write_table(edges, folder / "edges.parquet")


def compare(setting: Setting) -> Outcome:
    cleave = setting.cleave
    native, shuffled = cleave.folder / "native", cleave.folder / "shuffled"
    write_trainable(setting, native, shuffled)
    steps = WARM_UP_STEPS + STEPS + COOL_DOWN_STEPS
    cleave.train(reference_job(shuffled, steps), *ON_CPU)
    cases = {"random": (shuffled, "native"), "native": (native, "native")}
    cases |= {name: (shuffled, name) for name in ORDERS.split()}
    results: dict[str, dict[str, Any]] = {}
    for name, (graph, method) in cases.items():
        model: list[str | Path] = ["--model", cleave.results] if method == "embedpart" else []
        said = cleave.json("reorder", graph, "--method", method, *model, *ON_CPU)
        results[name] = said | {"step": [], "pass": []}
    for turn in range(ROUNDS):
        progress(f"round {turn + 1} of {ROUNDS}")
        for name, own in results.items():
            job = reference_job(cases[name][0], steps)
            report, _ = cleave.train(
                amended(job, parallel={"order": own["method"]}, eval=EVALUATE_AT_END), *ON_CPU
            )
            timed = report["steps"][WARM_UP_STEPS:-COOL_DOWN_STEPS]
            own["step"].append(statistics.median(step["seconds"] for step in timed))
            own["pass"].append(report["prediction_seconds"])

    def cells(name: str, work: str) -> list[str]:
        own, *others = (statistics.median(results[key][work]) for key in (name, "random", "native"))
        return [f"{1000 * own:.1f}", " / ".join(f"{other / own:.2f}" for other in others)]

    speed_up = "Speed-up on random / native"
    header = [
        "Order",
        "Time (s)",
        "Mean log2 gap",
        "Step (ms)",
        speed_up,
        "Full pass (ms)",
        speed_up,
    ]
    rows = (
        [
            name,
            f"{own['seconds']:.2f}",
            f"{own['mean_log2_gap']:.2f}",
            *cells(name, "step"),
            *cells(name, "pass"),
        ]
        for name, own in results.items()
    )
    target = Target("rabbit's mean log2 gap", [results["rabbit"]["mean_log2_gap"]], "at most", 8.5)
    return judge([table(header, rows)], {"orders": results}, [target])
