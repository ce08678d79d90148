"""Split mode beside PyG with DDP and remote features, over a rate-limited link."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from bench import turns as timing
from bench.ddp import projection, systems
from bench.ddp.cable import Cable
from bench.jobs import Job, Report, amended
from bench.outcome import Outcome, progress, table
from bench.programs import fresh_cleave
from bench.targets import Target, judge, ratios, spread
from bench.turns import CLEAVE, Trial, Turn, Turns

PYG = "PyG with DDP"
PARTITIONER = "multilevel"
MEGABITS = (1000, 250)
BYTES_PER_MEGABIT = 1e6 / 8
# PyG samples two batches ahead and fetches one, and must go on doing so beside its last timed step.
# Its first step is followed by one whose batch was fetched while the model was being set up.
PYG_WARM_UP_STEPS, PYG_BATCHES_AHEAD = 2, 2

# With less, some rows went another way. Cleave leaves out zeros, which are about three quarters of
# its hidden rows.
LEAST_COVERAGE = {CLEAVE: 0.5, PYG: 1}


def link_name(megabits: float) -> str:
    return "no limit" if math.isinf(megabits) else f"{megabits:,g} Mbit/s"


class Meter:
    """Runs jobs at a rate, and notes by system the bytes that each sent through the cable."""

    def __init__(self, cable: Cable) -> None:
        self._cable = cable
        self.bytes_per_step: dict[str, list[float]] = defaultdict(list)
        # Of the rows that the system says it sent.
        self.row_bytes_per_step: dict[str, list[float]] = defaultdict(list)

    def run(self, system: str, megabits: float, job: Job, train: Callable[[], Report]) -> Report:
        self._cable.set_rate(megabits * BYTES_PER_MEGABIT)
        before = self._cable.passed
        report = train()
        passed = self._cable.passed - before
        steps = job["train"]["max_steps"]
        self.bytes_per_step[system].append(passed / steps)
        self.row_bytes_per_step[system].append(report["counters"]["bytes_exchanged"] / steps)
        return report

    def coverage(self, system: str) -> list[float]:
        return ratios(self.bytes_per_step[system], self.row_bytes_per_step[system])


def take_turns(trial: Trial, rates: Sequence[float]) -> tuple[Turns, Meter, dict[int, float]]:
    """Also gives the graph's cuts, by the number of parts."""
    cleave, steps = trial.cleave, trial.steps
    with Cable() as cable, systems.cleave_cluster(cleave, cable) as address:
        meter, server = Meter(cable), ("--server", address)
        progress("  importing and partitioning")
        cleave.import_dataset(trial.graph, "graph", *server)
        cuts = {}
        for parts in (2, *projection.SEND_RATES):
            flags = ["--method", PARTITIONER, "--parts", str(parts), *server]
            file = cleave.folder / f"parts-{parts}.parquet"
            cuts[parts] = cleave.json("partition", "graph", *flags, "--out", file)["edge_cut"]
        with systems.pyg_ranks(trial.graph, cleave.folder / "parts-2.parquet", cable) as pyg:

            def on_cleave(rate: float) -> timing.Contender:
                def turn(job: Job) -> Turn:
                    report = meter.run(CLEAVE, rate, job, lambda: cleave.train(job, *server)[0])
                    return Turn.of(job, report, steps)

                return turn

            def on_pyg(rate: float) -> timing.Contender:
                def turn(job: Job) -> Turn:
                    trained = PYG_WARM_UP_STEPS + steps
                    job = amended(job, train={"max_steps": trained + PYG_BATCHES_AHEAD})
                    report = meter.run(PYG, rate, job, lambda: pyg(job, trained))
                    return Turn.of(job, report, steps, PYG_WARM_UP_STEPS)

                return turn

            contenders = {
                f"{name}, {link_name(rate)}": contender(rate)
                for rate in rates
                for name, contender in ((CLEAVE, on_cleave), (PYG, on_pyg))
            }
            split = {"workers": 2, "mode": "split", "shares": "even", "partitioner": PARTITIONER}
            job = amended(trial.job() | {"dataset": "graph"}, parallel=split)
            return trial.take_turns(job, contenders), meter, cuts


def step_table(turns: Turns, rates: Sequence[float]) -> str:
    def row(link: str) -> list[str]:
        ours, theirs = f"{CLEAVE}, {link}", f"{PYG}, {link}"
        steps = [spread(timing.step_seconds(turns[name]), ".3f") for name in (ours, theirs)]
        return [link, *steps, spread(timing.slowness(turns, theirs, ours))]

    header = ["Link, each way", "Cleave's split mode (s a step)", PYG, "Cleave's speed-up"]
    return table(header, map(row, map(link_name, rates)))


def work_table(turns: Turns, meter: Meter) -> str:
    def row(system: str) -> list[str]:
        own = turns[f"{system}, {link_name(math.inf)}"]
        return [
            system,
            f"{timing.mean_edges(own):,.0f}",
            f"{statistics.mean(turn.rows_per_step for turn in own):,.0f}",
            f"{statistics.mean(meter.bytes_per_step[system]) / 1e6:.1f}",
        ]

    header = ["A step, on both workers", "Edges", "Feature rows", "MB through the link"]
    return table(header, map(row, (CLEAVE, PYG)))


def measured(turns: Turns, meter: Meter, cuts: dict[int, float]) -> projection.Measured:
    step = statistics.median(timing.step_seconds(turns[f"{CLEAVE}, {link_name(math.inf)}"]))
    return projection.Measured(step, statistics.mean(meter.row_bytes_per_step[CLEAVE]), cuts)


def run(graph: Path, rounds: int, steps: int, megabits: Sequence[float]) -> Outcome:
    rates = sorted({math.inf, *megabits}, reverse=True)
    with fresh_cleave() as cleave:
        turns, meter, cuts = take_turns(Trial(cleave, graph, rounds, steps), rates)
    parts = [step_table(turns, rates), work_table(turns, meter)]
    parts.append(projection.describe(measured(turns, meter, cuts)))
    figures = timing.figures_of(turns) | {
        "link_bytes": meter.bytes_per_step,
        "row_bytes": meter.row_bytes_per_step,
        "cuts": cuts,
    }
    honest = [
        Target(
            f"Link's bytes over rows sent: {name}", [min(meter.coverage(name))], "at least", least
        )
        for name, least in LEAST_COVERAGE.items()
    ]
    return judge(parts, figures, honest)
