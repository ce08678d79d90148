"""Imports and trains a graph that is four times the daemons' summed memory budgets."""

import math
import re
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from bench import reference_graph
from bench.jobs import EVALUATE_AT_END, Job, Report, amended, reference_job
from bench.outcome import Outcome, progress, table
from bench.processes import MIB, Run, high_water_mark, resident
from bench.programs import ON_CPU, fresh_cleave
from bench.targets import Target, edges_agree, judge

NAME = "reference"
# A coordinator, a store, a sampler and a worker.
DAEMONS = 4
GRAPH_MULTIPLE = 4
# Rounding differs where a batch is computed in pieces, and training magnifies the difference.
LOSS_TOLERANCES = {2: 1e-5, 20: 1e-2}


def byte_size(text: str) -> int:
    """Such as 512MiB or 1.5GB."""
    if not (parts := re.fullmatch(r"([\d.]+) ?(?:([KMGT])(i?))?B?", text)):
        raise ValueError(text)
    power = " KMGT".index(parts[2] or " ")
    if (size := int(float(parts[1]) * (1024 if parts[3] else 1000) ** power)) < 1:
        raise ValueError(text)
    return size


@dataclass(frozen=True)
class Measured:
    """A fresh cluster's import and job. Sizes are resident bytes, by daemon."""

    report: Report
    imported: Run
    trained: Run
    idle: dict[str, int]
    peak: dict[str, int]

    @classmethod
    def of(cls, graph: Path, job: Job, budget: int | None) -> "Measured":
        limit: list[str] = []
        if budget:
            limit = ["--memory", f"{budget}B"]
            job = amended(job, resources={"memory": limit[1]})
        with fresh_cleave() as cleave, cleave.cluster(1, "--separate-samplers", *ON_CPU) as cluster:
            server = ("--server", cluster.address)
            idle = {name: resident(pid) for name, pid in cluster.pids.items()}
            imported = cleave.import_dataset(graph, NAME, *server, *limit, gauge=high_water_mark)
            progress(f"  imported in {imported.seconds:.0f} s")
            report, trained = cleave.train(job, *server, gauge=high_water_mark)
            progress(f"  trained in {trained.seconds:.0f} s")
            peak = {name: high_water_mark(pid) for name, pid in cluster.pids.items()}
        return cls(report, imported, trained, idle, peak)

    @property
    def mean_step(self) -> float:
        return statistics.fmean(step["seconds"] for step in self.report["steps"])


def same_losses(expected: list[Report], steps: list[Report]) -> list[Target]:
    gaps = [
        # A report has null for a loss that is not a number.
        math.inf if ours["loss"] is None else abs(ours["loss"] / theirs["loss"] - 1)
        for ours, theirs in zip(steps, expected, strict=True)
    ]
    targets = []
    for count, tolerance in LOSS_TOLERANCES.items():
        measure = f"Widest relative gap in the first {len(gaps[:count])} losses"
        targets.append(Target(measure, [max(gaps[:count])], "at most", tolerance, ".1e"))
    return targets


def same_result(free: Report, held: Report) -> list[Target]:
    edges, held_edges = (report["counters"]["sampled_edges"] for report in (free, held))
    same_edges = edges_agree(held_edges, {"no budget": edges}, tolerance=0)
    return [same_edges, *same_losses(free["steps"], held["steps"])]


def within_budget(held: Measured, budget: int) -> list[Target]:
    shares = {name: peak / (budget + held.idle[name]) for name, peak in held.peak.items()}
    return [
        Target(f"Peak over budget plus idle: {name}", [share], "at most", 1.25)
        for name, share in shares.items()
    ]


def memory_table(free: Measured, held: Measured, budget: int) -> str:
    def mib(*sizes: int) -> list[str]:
        return [f"{size / MIB:,.0f}" for size in sizes]

    rows = [
        [
            name,
            *mib(idle, held.peak[name], free.peak[name]),
            f"{(held.peak[name] - idle) / budget:.2f}",
        ]
        for name, idle in held.idle.items()
    ]
    rows += [
        ["`cleave import`", "", *mib(held.imported.peak_bytes, free.imported.peak_bytes), ""],
        ["`cleave train`", "", *mib(held.trained.peak_bytes, free.trained.peak_bytes), ""],
    ]
    header = ["Process", "Idle (MiB)", "Peak (MiB)", "Peak without a budget (MiB)"]
    return table([*header, "Peak above idle, in budgets"], rows)


def time_table(free: Measured, held: Measured) -> str:
    times = {
        "Import (s)": (held.imported.seconds, free.imported.seconds),
        "Mean step (s)": (held.mean_step, free.mean_step),
        "Whole job, with loading (s)": (held.trained.seconds, free.trained.seconds),
    }
    rows = [[name, f"{a:.3f}", f"{b:.3f}", f"{a / b:.2f}"] for name, (a, b) in times.items()]
    if "test" in free.report.get("metrics", {}):
        scores = (own.report["metrics"]["test"]["accuracy"] for own in (held, free))
        rows.append(["Test accuracy (%)", *(f"{100 * score:.2f}" for score in scores), ""])
    return table(["Measure", "With the budget", "Without", "Slowdown"], rows)


def run(scale: float, memory: int | None, steps: int, evaluate: bool) -> Outcome:
    graph = reference_graph.cached(scale)
    stored = reference_graph.stored_bytes(graph)
    budget = memory or max(1, stored // (GRAPH_MULTIPLE * DAEMONS * MIB)) * MIB
    job = amended(reference_job(NAME, steps), eval=EVALUATE_AT_END if evaluate else {})
    # First, so that a job that is refused is refused soon.
    progress(f"with a budget of {budget / MIB:,.0f} MiB")
    held = Measured.of(graph, job, budget)
    progress("without a budget")
    free = Measured.of(graph, job, None)

    multiple = stored / (len(held.peak) * budget)
    targets = [Target("Graph over the summed budgets", [multiple], "at least", GRAPH_MULTIPLE)]
    targets += within_budget(held, budget) + same_result(free.report, held.report)

    parts = [f"The graph takes {stored / MIB:,.0f} MiB. Each daemon has {budget / MIB:,.0f} MiB."]
    if decisions := held.report["decisions"]:
        parts.append("\n".join(f"- {decision}" for decision in decisions))
    parts += [memory_table(free, held, budget), time_table(free, held)]
    figures = {"stored_bytes": stored, "budget_bytes": budget}
    return judge(parts, figures | {"with": asdict(held), "without": asdict(free)}, targets)
