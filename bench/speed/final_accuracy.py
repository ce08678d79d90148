"""What a setting that speeds up the step does to accuracy."""

from typing import Any

from bench.jobs import EVALUATE_AT_END, amended, reference_job
from bench.outcome import progress
from bench.programs import ON_CPU
from bench.turns import Trial

# Two epochs of the reference graph.
ACCURACY_STEPS = 80


def final_accuracy(trial: Trial, name: str, **sections: dict[str, Any]) -> float:
    """On the test split, in percent, of the reference job as `sections` amend it."""
    job = amended(reference_job(trial.graph, ACCURACY_STEPS), eval=EVALUATE_AT_END, **sections)
    percent: float = 100 * trial.cleave.train(job, *ON_CPU)[0]["metrics"]["test"]["accuracy"]
    progress(f"  test accuracy, {name}: {percent:.2f}")
    return percent
