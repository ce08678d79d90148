"""Cleave, through its services, against DGL, GraphBolt and PyG on the same work."""

import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.outcome import Outcome, progress
from bench.programs import fresh_cleave
from bench.speed import gat, labor, rows, sampling, start, step, workers
from bench.turns import Trial

COMPARISONS: dict[str, tuple[str, Callable[[Trial], Outcome]]] = {
    "step": ("The reference step", step.compare),
    "gat": ("GAT with 4 heads", gat.compare),
    "sampling": ("Sampling alone", sampling.compare),
    "labor": ("LABOR sampling", labor.compare),
    "workers": ("Two one-thread workers against one", workers.compare),
    "rows": ("Feature rows loaded", rows.compare),
    "start": ("From launch to the first step", start.compare),
}
# Counting rows needs no quiet machine, so it runs only when asked for.
DEFAULT_COMPARISONS = [name for name in COMPARISONS if name != "rows"]
LEGEND = "A figure with a range is the median over the rounds, then the lowest and the highest."


def attempt(compare: Callable[[Trial], Outcome], trial: Trial) -> Outcome:
    """A program that fails costs its comparison, not the figures of the others."""
    try:
        return compare(trial)
    except subprocess.CalledProcessError as error:
        progress(error.stderr)
        failure = f"{error.cmd[0]} failed with status {error.returncode}"
        return Outcome(f"Not measured: {failure}.", {}, [failure])


def run(graph: Path, rounds: int, steps: int, only: Sequence[str]) -> Outcome:
    sections, figures, misses = [], {}, []
    with fresh_cleave() as cleave:
        trial = Trial(cleave, graph.resolve(), rounds, steps)
        for name in dict.fromkeys(only):
            title, compare = COMPARISONS[name]
            progress(f"{name}:")
            started = time.monotonic()
            outcome = attempt(compare, trial)
            progress(f"  took {time.monotonic() - started:.0f} s")
            sections.append(f"## {title}\n\n{outcome.markdown}")
            figures[name] = outcome.figures
            misses += [f"{name}: {miss}" for miss in outcome.misses]
    return Outcome("\n\n".join([*sections, LEGEND]), {"graph": str(graph), **figures}, misses)
