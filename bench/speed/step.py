"""The reference step on every system: time, stages and peak memory."""

from bench import turns as timing
from bench.jobs import Job
from bench.outcome import Outcome, progress, table
from bench.peer_process import STOCK_DGL, STOCK_PEERS, TUNED_DGL, TUNED_PEERS, warm_peers
from bench.processes import GIB, summed_pss
from bench.programs import ON_CPU, fresh_cleave
from bench.targets import Target, judge
from bench.turns import CLEAVE, Trial

# Stock DGL starts first, since PSS divides a library's pages among all who have loaded it.
PEERS = (*STOCK_PEERS, *TUNED_PEERS)
SHARING = (
    "The peers after stock DGL share their libraries with those before, which lowers their PSS."
)
FRESH, IMPORTED = "Cleave, with its import", "Cleave, once imported"


def cleave_peaks(job: Job) -> dict[str, int]:
    """In runs of their own, as reading PSS slows a process. Whole jobs, so that queues fill."""
    progress("  measuring Cleave's memory")
    with fresh_cleave() as cleave:
        return {
            name: cleave.train(job, *ON_CPU, gauge=summed_pss)[1].peak_bytes
            for name in (FRESH, IMPORTED)
        }


def compare(trial: Trial) -> Outcome:
    job = trial.job()
    peaks = cleave_peaks(job)
    with warm_peers(PEERS, job) as peers:
        peaks |= {name: peer.peak_bytes for name, peer in peers.items()}
        # Next to Cleave, so that the judged ratio is of neighbours in time.
        contenders = {
            CLEAVE: trial.on_cleave(),
            TUNED_DGL.name: trial.on_peer(peers[TUNED_DGL.name]),
        }
        unjudged = [name for name in peers if name not in contenders]
        contenders |= {name: trial.on_peer(peers[name], briefly=True) for name in unjudged}
        turns = trial.take_turns(job, contenders, unjudged)

    stock = peaks[STOCK_DGL.name]
    memory_table = table(
        ["System", "Peak summed PSS (GiB)", "Relative to stock DGL"],
        ([name, f"{peak / GIB:.2f}", f"{peak / stock:.2f}"] for name, peak in peaks.items()),
    )
    speedups = timing.slowness(turns, TUNED_DGL.name)
    memory_share = max(peaks[FRESH], peaks[IMPORTED]) / stock
    return judge(
        [timing.step_table(turns), timing.stage_table(turns), memory_table, SHARING],
        timing.figures_of(turns) | {"peak_bytes": peaks},
        [
            timing.same_work(turns, CLEAVE, peers),
            Target("Speed-up over tuned DGL", speedups, "at least", 2, aim=2.5),
            Target("Peak memory, relative to stock DGL", [memory_share], "at most", 0.6, aim=0.4),
        ],
    )
