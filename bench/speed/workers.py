"""What a second one-thread worker gains, in each mode. The default mode, split, is judged."""

from typing import Any

from bench import turns as timing
from bench.outcome import Outcome
from bench.programs import ONE_THREAD
from bench.targets import Target, judge, spread
from bench.turns import Trial

ONE, SPLIT, DATA = "1 worker", "2 workers, split mode", "2 workers, data mode"
THREADS = "1 worker of 2 threads"
LAYOUTS: dict[str, dict[str, Any]] = {
    ONE: {"workers": 1},
    # The store keeps the layout, so only the first round waits for it, before its first step.
    SPLIT: {"workers": 2, "mode": "split"},
    DATA: {"workers": 2, "mode": "data"},
}


def compare(trial: Trial) -> Outcome:
    contenders = {
        name: trial.on_cleave(*ONE_THREAD, parallel=parallel) for name, parallel in LAYOUTS.items()
    }
    # It exchanges nothing and shares the same two cores, so it shows what the machine allows.
    contenders[THREADS] = trial.on_cleave("--threads", "2", parallel=LAYOUTS[ONE])
    turns = trial.take_turns(trial.job(), contenders, unjudged=[DATA])
    targets = [
        # Replicas repeat some of each other's edges, so only split mode has the same count.
        timing.same_work(turns, ONE, [SPLIT], tolerance=0),
        Target(
            f"Speed-up of {SPLIT}", timing.slowness(turns, ONE, SPLIT), "at least", 1.75, aim=1.9
        ),
    ]
    others = " ".join(
        f"Speed-up of {name}: {spread(timing.slowness(turns, ONE, name))}."
        for name in (DATA, THREADS)
    )
    parts = [timing.step_table(turns, ONE), timing.stage_table(turns), others]
    return judge(parts, timing.figures_of(turns), targets)
