"""Seconds from launching a command on a dataset's files to the end of the first step.

DGL's clock stops at the end of its step. Cleave's runs on until the command has saved the model,
stopped its daemons and exited.
"""

from bench.jobs import amended, reference_job
from bench.outcome import Outcome, progress, table
from bench.peer_process import TUNED_DGL, PeerProcess
from bench.programs import ON_CPU, fresh_cleave
from bench.targets import Target, edges_agree, judge, ratios, spread
from bench.turns import Trial

FRESH, IMPORTED, DGL = "Cleave, from files", "Cleave, once imported", "DGL, tuned, from files"
# One batch a round leaves more to chance than a dozen do.
EDGE_TOLERANCE_PERCENT = 10.0


def compare(trial: Trial) -> Outcome:
    seconds: dict[str, list[float]] = {FRESH: [], IMPORTED: [], DGL: []}
    edges = dict.fromkeys(seconds, 0)
    for seed in range(trial.rounds):
        job = amended(reference_job(trial.graph, 1), train={"seed": seed})
        with fresh_cleave() as cleave:
            for name in (FRESH, IMPORTED):
                report, run = cleave.train(job, *ON_CPU)
                seconds[name].append(run.seconds)
                edges[name] += report["counters"]["sampled_edges"]
        with PeerProcess(TUNED_DGL, trial.graph) as dgl:
            report = dgl.train(job, steps=1)
        seconds[DGL].append(report["trained_at"] - dgl.started)
        edges[DGL] += report["counters"]["sampled_edges"]
        for name, values in seconds.items():
            progress(f"  round {seed + 1}, {name}: {values[-1]:.2f} s")

    shares = ratios(seconds[FRESH], seconds[DGL])
    return judge(
        [table(["System", "Seconds"], ([name, spread(own)] for name, own in seconds.items()))],
        {"seconds": seconds},
        [
            edges_agree(edges[FRESH], {TUNED_DGL.name: edges[DGL]}, EDGE_TOLERANCE_PERCENT),
            Target("Time from files, relative to DGL", shares, "at most", 1),
            Target("Seconds once imported", seconds[IMPORTED], "under", 2),
        ],
    )
