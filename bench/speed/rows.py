"""The feature rows that each mode loads for the same batches."""

from typing import Any

from bench.jobs import amended, reference_job
from bench.outcome import Outcome, table
from bench.programs import ON_CPU
from bench.targets import Target, judge
from bench.turns import Trial

STEPS = 3
ONE, SPLIT = "1 worker", "4 workers, split mode"
# The rows loaded do not depend on the partitioner, so the quicker one will do.
LAYOUTS: dict[str, dict[str, Any]] = {
    ONE: {"workers": 1},
    SPLIT: {"workers": 4, "mode": "split", "partitioner": "hash"},
    "4 workers, data mode": {"workers": 4, "mode": "data"},
}


def compare(trial: Trial) -> Outcome:
    job = reference_job(trial.graph, STEPS)
    counters = {
        name: trial.cleave.train(amended(job, parallel=parallel), *ON_CPU)[0]["counters"]
        for name, parallel in LAYOUTS.items()
    }
    loaded = {name: totals["feature_rows_loaded"] for name, totals in counters.items()}
    rows = ([name, f"{n / STEPS:,.0f}", f"{n / loaded[ONE]:.2f}"] for name, n in loaded.items())
    gap = abs(loaded[SPLIT] - loaded[ONE])
    return judge(
        [table(["Cleave", "Feature rows a step", "Relative to 1 worker"], rows)],
        {"steps": STEPS, "counters": counters},
        [Target("Gap in rows between split mode and 1 worker", [gap], "at most", 0, ",.0f")],
    )
