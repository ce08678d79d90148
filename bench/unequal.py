"""The reference job on two workers, one of which shares its core with two busy processes."""

import contextlib
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from bench.budget import same_losses
from bench.jobs import Report, amended, reference_job
from bench.outcome import Outcome, progress, table
from bench.programs import ON_CPU, ONE_THREAD, fresh_cleave
from bench.targets import Target, judge
from bench.turns import COOL_DOWN_STEPS, WARM_UP_STEPS

BRIEF_STEPS = WARM_UP_STEPS + 17 + COOL_DOWN_STEPS
MODES = ("data", "split")


def pin(pid: int, core: int) -> None:
    for thread in psutil.Process(pid).threads():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, {core})


@contextlib.contextmanager
def crowded(core: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(2):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: 0"]))
            stack.callback(spinner.kill)
            pin(spinner.pid, core)
        yield


def pace(report: Report, first: int = WARM_UP_STEPS, end: int = -COOL_DOWN_STEPS) -> float:
    """Steps a second. A halt to change the shares counts in the step after it."""
    return 1 / statistics.fmean(step["seconds"] for step in report["steps"][first:end])


def run(graph: Path) -> Outcome:
    free, shared = sorted(os.sched_getaffinity(0))[:2]
    splits = pq.read_table(graph / "nodes.parquet", columns=["split"])["split"].to_pylist()
    epoch = math.ceil(splits.count("train") / reference_job(graph, 0)["train"]["batch_size"])
    rows, notes, targets, figures = [], [], [], {}
    # LLVM's OpenMP would free each new thread from its pin.
    os.environ["KMP_AFFINITY"] = "disabled"
    with (
        fresh_cleave() as cleave,
        cleave.cluster(2, *ON_CPU, *ONE_THREAD) as cluster,
        crowded(shared),
    ):

        def train(first_core: int, steps: int, **parallel: str | int) -> Report:
            pin(cluster.pids["worker-0"], first_core)
            pin(cluster.pids["worker-1"], shared)
            job = amended(reference_job(graph, steps), parallel=parallel)
            return cleave.train(job, "--server", cluster.address)[0]

        def alone() -> list[float]:
            """A job on one worker takes the first, so that one tries each core."""
            return [pace(train(core, BRIEF_STEPS)) for core in (free, shared)]

        after = alone()
        for mode in MODES:
            progress(f"{mode} mode")
            before = after
            even = train(free, BRIEF_STEPS, workers=2, mode=mode, shares="even")
            steps = 3 * epoch + COOL_DOWN_STEPS
            adaptive = train(free, steps, workers=2, mode=mode, shares="adaptive")
            after = alone()
            fast, slow = map(statistics.fmean, zip(before, after, strict=True))
            # Without each epoch's last batch, which is short.
            epochs = [pace(adaptive, n * epoch, (n + 1) * epoch - 1) for n in range(3)]
            shares = [100 * own / (fast + slow) for own in (pace(even), *epochs)]
            rows.append([mode, f"{fast:.2f}", f"{slow:.2f}", *(f"{own:.0f}" for own in shares)])
            notes += [f"- {mode}: {decision}" for decision in adaptive["decisions"]]
            targets += [Target(f"Slow alone over fast: {mode}", [slow / fast], "at most", 0.4)]
            measure = f"Third epoch, % of the summed throughput: {mode}"
            targets += [Target(measure, shares[-1:], "at least", 85, ".0f")]
            targets += same_losses(even["steps"], adaptive["steps"][:BRIEF_STEPS])
            figures[mode] = {"fast": fast, "slow": slow, "even": even, "adaptive": adaptive}
    header = ["Mode", "Fast alone (steps/s)", "Slow alone", "Even (% of their sum)"]
    header += ["Adaptive, epoch 1", "Epoch 2", "Epoch 3"]
    return judge([table(header, rows), "\n".join(notes)], figures, targets)
