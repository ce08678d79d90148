"""The reference step with LABOR sampling, and what that does to accuracy."""

from bench import turns as timing
from bench.outcome import Outcome, table
from bench.peer_process import TUNED_DGL, warm_peers
from bench.speed.final_accuracy import ACCURACY_STEPS, final_accuracy
from bench.targets import Target, judge
from bench.turns import Trial

LABOR = {"type": "labor"}
OURS, DGL_UNIFORM, DGL_LABOR = "Cleave, LABOR", "DGL, tuned, uniform", "DGL, tuned, LABOR"
# DGL's LABOR meets the fanout only on average, and one draw sways the edges of many vertices.
EDGE_TOLERANCE_PERCENT = 10.0


def compare(trial: Trial) -> Outcome:
    job = trial.job()
    with warm_peers([TUNED_DGL], job) as peers:
        contenders = {
            OURS: trial.on_cleave(sampler=LABOR),
            DGL_UNIFORM: trial.on_peer(peers[TUNED_DGL.name]),
            DGL_LABOR: trial.on_peer(peers[TUNED_DGL.name], sampler=LABOR),
        }
        turns = trial.take_turns(job, contenders, unjudged=[DGL_LABOR])
    accuracies = {
        sampler: final_accuracy(trial, sampler, sampler={"type": sampler})
        for sampler in ("neighbor", "labor")
    }
    accuracy_table = table(
        ["Cleave's sampler", f"Test accuracy after {ACCURACY_STEPS} steps (%)"],
        ([f"`{sampler}`", f"{percent:.2f}"] for sampler, percent in accuracies.items()),
    )
    speedups = timing.slowness(turns, DGL_UNIFORM, OURS)
    gap = abs(accuracies["labor"] - accuracies["neighbor"])
    return judge(
        [timing.step_table(turns, OURS), timing.stage_table(turns), accuracy_table],
        timing.figures_of(turns) | {"test_accuracy": accuracies},
        [
            timing.same_work(turns, OURS, [DGL_LABOR], EDGE_TOLERANCE_PERCENT),
            Target("Speed-up over tuned DGL's uniform step", speedups, "at least", 2, aim=3),
            Target("Gap in test accuracy, points", [gap], "at most", 0.5),
        ],
    )
