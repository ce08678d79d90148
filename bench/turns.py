"""Times systems in turn, so that a change in the machine's load falls on all of them."""

import statistics
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench.jobs import STAGES, Job, Report, amended, reference_job
from bench.outcome import progress, table
from bench.peer_process import PeerProcess
from bench.programs import ON_CPU, Cleave
from bench.targets import EDGE_TOLERANCE_PERCENT, Target, edges_agree, ratios, spread

CLEAVE = "Cleave"
WARM_UP_STEPS = 3
# Cleave samples ahead, so a job's last steps have no sampling beside them and would flatter it.
COOL_DOWN_STEPS = 4
# A peer's process is warm already. This step only sets up the new model's optimizer and sampler.
PEER_WARM_UP_STEPS = 1
# A brief turn, for peers that take seconds a step, times a third of the steps, but at least these.
BRIEF_STEPS = 3
# A system on which no target rests sits out the rounds after these.
UNJUDGED_ROUNDS = 2


@dataclass(frozen=True)
class Turn:
    """One system's run in one round."""

    timed_seconds: list[float]
    losses: list[float]
    edges_per_step: float
    rows_per_step: float
    # Means over every step, warm-up included.
    stage_seconds: dict[str, float]

    @classmethod
    def of(cls, job: Job, report: Report, timed: int, warm_up: int = WARM_UP_STEPS) -> "Turn":
        steps, counters, batches = report["steps"], report["counters"], job["train"]["max_steps"]
        return cls(
            timed_seconds=[step["seconds"] for step in steps[warm_up:][:timed]],
            losses=[step["loss"] for step in steps],
            edges_per_step=counters["sampled_edges"] / batches,
            rows_per_step=counters["feature_rows_loaded"] / batches,
            stage_seconds={stage: report["stages"][stage] / len(steps) for stage in STAGES},
        )


Contender = Callable[[Job], Turn]
# Each system's turns, by round.
Turns = dict[str, list[Turn]]


@dataclass(frozen=True)
class Trial:
    """What every comparison works with."""

    cleave: Cleave
    graph: Path
    rounds: int
    steps: int

    def job(self) -> Job:
        return reference_job(self.graph, WARM_UP_STEPS + self.steps + COOL_DOWN_STEPS)

    def on_cleave(self, *flags: str, **sections: dict[str, Any]) -> Contender:
        def turn(job: Job) -> Turn:
            report, _ = self.cleave.train(amended(job, **sections), *ON_CPU, *flags)
            return Turn.of(job, report, self.steps)

        return turn

    def on_peer(
        self, peer: PeerProcess, briefly: bool = False, **sections: dict[str, Any]
    ) -> Contender:
        timed = min(self.steps, max(BRIEF_STEPS, self.steps // 3)) if briefly else self.steps

        def turn(job: Job) -> Turn:
            report = peer.train(amended(job, **sections), PEER_WARM_UP_STEPS + timed)
            return Turn.of(job, report, timed, PEER_WARM_UP_STEPS)

        return turn

    def take_turns(
        self, job: Job, contenders: Mapping[str, Contender], unjudged: Collection[str] = ()
    ) -> Turns:
        turns: Turns = {name: [] for name in contenders}
        for seed in range(self.rounds):
            for name, contender in contenders.items():
                if name in unjudged and seed >= UNJUDGED_ROUNDS:
                    continue
                turns[name].append(contender(amended(job, train={"seed": seed})))
                progress(f"  round {seed + 1}, {name}: {step_seconds(turns[name])[-1]:.3f} s")
        return turns


def step_seconds(turns: Iterable[Turn]) -> list[float]:
    """Each round's median step."""
    return [statistics.median(turn.timed_seconds) for turn in turns]


def slowness(turns: Turns, name: str, base: str = CLEAVE) -> list[float]:
    """How many times as long as `base` a system's step took, in each round."""
    return ratios(step_seconds(turns[name]), step_seconds(turns[base]))


def mean_edges(turns: Iterable[Turn]) -> float:
    return statistics.mean(turn.edges_per_step for turn in turns)


def same_work(
    turns: Turns, base: str, others: Iterable[str], tolerance: float = EDGE_TOLERANCE_PERCENT
) -> Target:
    theirs = {name: mean_edges(turns[name]) for name in others}
    return edges_agree(mean_edges(turns[base]), theirs, tolerance)


def step_table(turns: Turns, base: str = CLEAVE) -> str:
    header = ["System", "Median step (s)", f"Relative to {base}", "Mean step (s)", "Steps timed"]
    header += ["Edges a step", "Rows a step"]
    rows = (
        [
            name,
            spread(step_seconds(own), ".3f"),
            "1" if name == base else spread(slowness(turns, name, base)),
            f"{statistics.mean(s for turn in own for s in turn.timed_seconds):.3f}",
            f"{len(own)} x {len(own[0].timed_seconds)}",
            f"{mean_edges(own):,.0f}",
            f"{statistics.mean(turn.rows_per_step for turn in own):,.0f}",
        ]
        for name, own in turns.items()
    )
    return table(header, rows)


def stage_table(turns: Turns) -> str:
    def milliseconds(own: list[Turn], stage: str) -> str:
        return f"{1000 * statistics.mean(turn.stage_seconds[stage] for turn in own):.0f}"

    return table(
        ["Mean ms a step, with warm-up", *(stage.capitalize() for stage in STAGES)],
        ([name, *(milliseconds(own, stage) for stage in STAGES)] for name, own in turns.items()),
    )


def figures_of(turns: Turns) -> dict[str, Any]:
    return {
        "step_seconds": {name: step_seconds(own) for name, own in turns.items()},
        "turns": {name: [asdict(turn) for turn in own] for name, own in turns.items()},
    }
