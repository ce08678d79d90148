"""Cleave, through its services, against DGL, GraphBolt and PyG on the same work."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bench.outcome import Outcome, compare_each
from bench.programs import fresh_cleave
from bench.speed import (
    bf16,
    gat,
    labor,
    rows,
    sampling,
    start,
    step,
    temporal,
    torch_layer,
    workers,
)
from bench.turns import Trial

COMPARISONS: dict[str, tuple[str, Callable[[Trial], Outcome]]] = {
    "step": ("The reference step", step.compare),
    "bf16": ("The reference step in bfloat16", bf16.compare),
    "gat": ("GAT with 4 heads", gat.compare),
    "torch": ("SAGEConv as a torch layer", torch_layer.compare),
    "sampling": ("Sampling alone", sampling.compare),
    "labor": ("LABOR sampling", labor.compare),
    "temporal": ("Point-in-time sampling", temporal.compare),
    "workers": ("Two one-thread workers against one", workers.compare),
    "rows": ("Feature rows loaded", rows.compare),
    "start": ("From launch to the first step", start.compare),
}
# Counting rows needs no quiet machine, so it runs only when asked for.
DEFAULT_COMPARISONS = [name for name in COMPARISONS if name != "rows"]
LEGEND = "A figure with a range is the median over the rounds, then the lowest and the highest."


def run(graph: Path, rounds: int, steps: int, only: Sequence[str]) -> Outcome:
    with fresh_cleave() as cleave:
        trial = Trial(cleave, graph.resolve(), rounds, steps)
        outcome = compare_each({name: COMPARISONS[name] for name in only}, trial)
    return Outcome(
        f"{outcome.markdown}\n\n{LEGEND}", {"graph": str(graph), **outcome.figures}, outcome.misses
    )
