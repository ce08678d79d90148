"""The reference step with GAT, against the fastest of the tuned peers."""

import statistics

from bench import turns as timing
from bench.jobs import amended
from bench.outcome import Outcome
from bench.peer_process import TUNED_PEERS, warm_peers
from bench.targets import Target, judge
from bench.turns import CLEAVE, Trial


def compare(trial: Trial) -> Outcome:
    job = amended(trial.job(), model={"type": "gat", "heads": 4})
    with warm_peers(TUNED_PEERS, job) as peers:
        theirs = {name: trial.on_peer(peer, briefly=True) for name, peer in peers.items()}
        turns = trial.take_turns(job, {CLEAVE: trial.on_cleave(), **theirs})
    speedups = {name: timing.slowness(turns, name) for name in peers}
    fastest = min(peers, key=lambda name: statistics.median(speedups[name]))
    title = f"Speed-up over the fastest peer ({fastest})"
    return judge(
        [timing.step_table(turns), timing.stage_table(turns)],
        timing.figures_of(turns),
        [
            timing.same_work(turns, CLEAVE, peers),
            Target(title, speedups[fastest], "at least", 2, aim=3),
        ],
    )
