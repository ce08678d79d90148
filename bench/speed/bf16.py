"""The reference step with `train.precision: bf16`, and what that does to accuracy."""

from bench import turns as timing
from bench.outcome import Outcome, table
from bench.speed.final_accuracy import ACCURACY_STEPS, final_accuracy
from bench.targets import Target, judge, spread
from bench.turns import Trial

EXACT, ROUNDED = PRECISIONS = ("fp32", "bf16")


def compare(trial: Trial) -> Outcome:
    contenders = {name: trial.on_cleave(train={"precision": name}) for name in PRECISIONS}
    turns = trial.take_turns(trial.job(), contenders)
    accuracies = {
        name: final_accuracy(trial, name, train={"precision": name}) for name in PRECISIONS
    }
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
