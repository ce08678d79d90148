"""Sampled edges a second, against DGL's sampler alone on every core.

Cleave's sampler is reached only through a job, so it gets one with next to nothing to compute, and
the whole step counts as sampling.
"""

import statistics

from bench import reference_graph
from bench.jobs import Report, amended, reference_job
from bench.outcome import Outcome, progress, table
from bench.peer_process import TUNED_DGL, PeerProcess
from bench.programs import ON_CPU, ONE_THREAD
from bench.targets import Target, edges_agree, judge, ratios, spread
from bench.turns import CLEAVE, COOL_DOWN_STEPS, Trial

# These steps are short, so there are this many times as many.
STEP_MULTIPLE = 8
# Enough to use up the batches that were sampled before the first step began.
WARM_UP_STEPS = 10


def compare(trial: Trial) -> Outcome:
    narrow = trial.cleave.folder / "narrow"
    reference_graph.write_narrow_copy(trial.graph, narrow)
    batches = WARM_UP_STEPS + STEP_MULTIPLE * trial.steps + COOL_DOWN_STEPS
    edges: dict[str, list[float]] = {CLEAVE: [], TUNED_DGL.name: []}
    rates: dict[str, list[float]] = {CLEAVE: [], TUNED_DGL.name: []}

    def record(name: str, report: Report, seconds: list[float]) -> None:
        edges[name].append(report["counters"]["sampled_edges"] / batches)
        # Not the median: a step that finds its batch waiting says nothing of the sampler's pace.
        mean = statistics.mean(seconds[WARM_UP_STEPS:-COOL_DOWN_STEPS])
        rates[name].append(edges[name][-1] / mean / 1e6)
        progress(f"  round {len(rates[name])}, {name}: {rates[name][-1]:.1f} million edges/s")

    with PeerProcess(TUNED_DGL, narrow) as dgl:
        job = amended(reference_job(narrow, batches), model={"hidden": 1})
        # Also waits for the graph to load, which must not run beside Cleave's turn.
        dgl.warm_up(job)
        for seed in range(trial.rounds):
            job = amended(job, train={"seed": seed})
            report, _ = trial.cleave.train(job, *ON_CPU, *ONE_THREAD)
            record(CLEAVE, report, [step["seconds"] for step in report["steps"]])
            report = dgl.train(job, steps=0)
            record(TUNED_DGL.name, report, report["sampling_seconds"])

    means = {name: statistics.mean(counts) for name, counts in edges.items()}
    rows = ([name, spread(rates[name], ".1f"), f"{means[name]:,.0f}"] for name in rates)
    speedups = ratios(rates[CLEAVE], rates[TUNED_DGL.name])
    return judge(
        [table(["System", "Million edges a second", "Edges a batch"], rows)],
        {"million_edges_per_second": rates, "edges_per_batch": edges},
        [
            edges_agree(means[CLEAVE], {TUNED_DGL.name: means[TUNED_DGL.name]}),
            Target("Edges a second, relative to DGL", speedups, "at least", 2, aim=4),
        ],
    )
