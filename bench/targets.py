"""Holds measurements against their targets."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from bench.outcome import Outcome, table

# Two uniform samplers differ by chance alone, which over a few batches is well under this.
EDGE_TOLERANCE_PERCENT = 3.0


def spread(values: Sequence[float], style: str = ".2f") -> str:
    """The median, and the range if there is more than one value."""
    median = f"{statistics.median(values):{style}}"
    if len(values) == 1:
        return median
    return f"{median} ({min(values):{style}} to {max(values):{style}})"


def ratios(numerators: Iterable[float], denominators: Iterable[float]) -> list[float]:
    """Round by round, for the rounds in which both ran."""
    return [above / below for above, below in zip(numerators, denominators, strict=False)]


@dataclass(frozen=True)
class Target:
    measure: str
    # One for each round. Their median is judged.
    values: Sequence[float]
    side: Literal["at least", "at most", "under"]
    bound: float
    style: str = ".2f"
    # Shown, but not judged.
    aim: float | None = None

    @property
    def met(self) -> bool:
        value = statistics.median(self.values)
        if self.side == "at least":
            return value >= self.bound
        return value <= self.bound if self.side == "at most" else value < self.bound

    @property
    def demand(self) -> str:
        return f"{self.side} {self.bound:g}"


def edges_agree(
    ours: float, theirs: Mapping[str, float], tolerance: float = EDGE_TOLERANCE_PERCENT
) -> Target:
    """Times compare only if the work does. Judges the system whose count is farthest from ours."""
    gaps = {name: 100 * abs(ours / edges - 1) for name, edges in theirs.items()}
    worst = max(gaps, key=gaps.__getitem__)
    return Target(f"Widest gap in sampled edges, % ({worst})", [gaps[worst]], "at most", tolerance)


def judge(parts: Sequence[str], figures: dict[str, Any], targets: Sequence[Target]) -> Outcome:
    """Ends the paragraphs and tables in `parts` with a table of the targets."""
    rows, misses = [], []
    for target in targets:
        measured = spread(target.values, target.style)
        aim = "" if target.aim is None else f" (aim {target.aim:g})"
        verdict = "met" if target.met else "MISSED"
        rows.append([target.measure, measured, target.demand + aim, verdict])
        if not target.met:
            misses.append(f"{target.measure}: {measured}, but must be {target.demand}")
    return Outcome(
        "\n\n".join([*parts, table(["Target", "Measured", "Must be", "Verdict"], rows)]),
        figures | {"targets": [asdict(target) | {"met": target.met} for target in targets]},
        misses,
    )
