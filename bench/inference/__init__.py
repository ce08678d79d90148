"""Inference beside DGL, under a budget and by halos, and the latency of a prediction."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bench.inference import against_dgl, budget, halos, latency
from bench.layouts.setting import Setting
from bench.outcome import Outcome, compare_each
from bench.programs import fresh_cleave

COMPARISONS: dict[str, tuple[str, Callable[[Setting], Outcome]]] = {
    "dgl": ("Against DGL", against_dgl.compare),
    "budget": ("Under a budget", budget.compare),
    "halos": ("Halos on sparse graphs", halos.compare),
    "latency": ("Predictions", latency.compare),
}


def run(data: Path, reference: Path, only: Sequence[str]) -> Outcome:
    with fresh_cleave() as cleave:
        setting = Setting(cleave, data.resolve(), reference.resolve())
        return compare_each({name: COMPARISONS[name] for name in only}, setting)
