"""The reference step with PyG's SAGEConv as a `torch` layer, against the same layer in PyG."""

from bench import turns as timing
from bench.jobs import amended, reference_job
from bench.outcome import Outcome
from bench.peer_process import Peer, warm_peers
from bench.programs import ON_CPU
from bench.speed import rows
from bench.targets import Target, judge
from bench.turns import CLEAVE, Trial

MODEL = {"type": "torch", "module": "torch_geometric.nn:SAGEConv"}
TUNED_PYG = Peer("PyG", tuned=True)


def compare(trial: Trial) -> Outcome:
    job = trial.job()
    with warm_peers([TUNED_PYG], job) as peers:
        contenders = {
            CLEAVE: trial.on_cleave(model=MODEL),
            TUNED_PYG.name: trial.on_peer(peers[TUNED_PYG.name]),
        }
        turns = trial.take_turns(job, contenders)

    def rows_loaded(layout: str) -> int:
        short = amended(reference_job(trial.graph, rows.STEPS), model=MODEL)
        report, _ = trial.cleave.train(amended(short, parallel=rows.LAYOUTS[layout]), *ON_CPU)
        return int(report["counters"]["feature_rows_loaded"])

    one, four = rows_loaded(rows.ONE), rows_loaded(rows.SPLIT)
    speedups = timing.slowness(turns, TUNED_PYG.name)
    return judge(
        [
            timing.step_table(turns),
            timing.stage_table(turns),
            f"In {rows.STEPS} steps, 1 worker loads {one:,} feature rows, and 4 load {four:,}.",
        ],
        timing.figures_of(turns) | {"rows_loaded": {rows.ONE: one, rows.SPLIT: four}},
        [
            timing.same_work(turns, CLEAVE, peers),
            Target("Speed-up over tuned PyG", speedups, "at least", 1.3),
            Target("Gap in rows between 4 workers and 1", [abs(four - one)], "at most", 0, ",.0f"),
        ],
    )
