"""A job whose targets each see the graph at their own time, against PyG's NeighborLoader."""

import statistics

from bench import timed_graph
from bench import turns as timing
from bench.jobs import Job, amended
from bench.outcome import Outcome, progress
from bench.peer_process import Peer, PeerProcess
from bench.targets import Target, judge
from bench.turns import CLEAVE, Trial

# With two equal fanouts, NeighborLoader's one subgraph and Cleave's fragment for each layer carry
# equally many messages.
SETTINGS: Job = {"model": {"layers": 2, "edge_ages": False}, "sampler": {"fanouts": [20, 20]}}
SAMPLERS = ("latest", "neighbor")
# Whether a process of its own helps the loader depends on the cores, so the faster one is judged.
LOADERS = {"PyG, tuned": {"num_workers": 0}, "PyG, tuned, with a worker": {"num_workers": 1}}


def compare_sampler(trial: Trial, job: Job, peer: PeerProcess) -> Outcome:
    theirs = {name: trial.on_peer(peer, loader=loader) for name, loader in LOADERS.items()}
    turns = trial.take_turns(job, {CLEAVE: trial.on_cleave(), **theirs})
    speedups = {name: timing.slowness(turns, name) for name in LOADERS}
    fastest = min(LOADERS, key=lambda name: statistics.median(speedups[name]))
    sampler = job["sampler"]["type"]
    return judge(
        [f"With the sampler `{sampler}`:", timing.step_table(turns), timing.stage_table(turns)],
        timing.figures_of(turns),
        [
            timing.same_work(turns, CLEAVE, LOADERS),
            Target(f"Speed-up, {sampler} ({fastest})", speedups[fastest], "at least", 2),
        ],
    )


def compare(trial: Trial) -> Outcome:
    progress("  giving the graph times")
    timed_graph.write(trial.graph, graph := trial.cleave.folder / "timed-graph")
    job = amended(trial.job() | {"dataset": str(graph)}, **SETTINGS)
    jobs = {sampler: amended(job, sampler={"type": sampler}) for sampler in SAMPLERS}
    with PeerProcess(Peer("PyG", tuned=True), graph, "bench.peers.temporal") as peer:
        peer.warm_up(jobs[SAMPLERS[0]])
        outcomes = {sampler: compare_sampler(trial, own, peer) for sampler, own in jobs.items()}
    return Outcome(
        "\n\n".join(outcome.markdown for outcome in outcomes.values()),
        {sampler: outcome.figures for sampler, outcome in outcomes.items()},
        [miss for outcome in outcomes.values() for miss in outcome.misses],
    )
