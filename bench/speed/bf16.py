"""The reference step with `train.precision: bf16`, and what that does to accuracy."""

from bench import turns as timing
from bench.jobs import EVALUATE_AT_END, amended, reference_job
from bench.outcome import Outcome, table
from bench.programs import ON_CPU
from bench.speed.labor import ACCURACY_STEPS
from bench.targets import Target, judge, spread
from bench.turns import Trial

EXACT, ROUNDED = PRECISIONS = ("fp32", "bf16")


def final_accuracy(trial: Trial, precision: str) -> float:
    job = reference_job(trial.graph, ACCURACY_STEPS)
    job = amended(job, train={"precision": precision}, eval=EVALUATE_AT_END)
    percent: float = 100 * trial.cleave.train(job, *ON_CPU)[0]["metrics"]["test"]["accuracy"]
    return percent


def compare(trial: Trial) -> Outcome:
    contenders = {name: trial.on_cleave(train={"precision": name}) for name in PRECISIONS}
    turns = trial.take_turns(trial.job(), contenders)
    accuracies = {name: final_accuracy(trial, name) for name in PRECISIONS}
    parts = [
        timing.step_table(turns, EXACT),
        f"Speed-up of {ROUNDED}: {spread(timing.slowness(turns, EXACT, ROUNDED))}. "
        "A CPU without fast bfloat16 ignores the key.",
        table(
            ["Precision", f"Test accuracy after {ACCURACY_STEPS} steps (%)"],
            ([name, f"{percent:.2f}"] for name, percent in accuracies.items()),
        ),
    ]
    gap = abs(accuracies[ROUNDED] - accuracies[EXACT])
    return judge(
        parts,
        timing.figures_of(turns) | {"test_accuracy": accuracies},
        [Target("Gap in test accuracy, points", [gap], "at most", 0.5)],
    )
