"""The reference model on every vertex, in turns with tuned DGL's two ways."""

import numpy as np

from bench.inference.runs import (
    ROUNDS,
    agreement,
    latest_logits,
    save_for_dgl,
    slowest,
    train_briefly,
)
from bench.layouts.setting import Setting
from bench.outcome import Outcome, progress, table
from bench.peer_process import TUNED_DGL, PeerProcess
from bench.programs import ON_CPU
from bench.targets import Target, judge, ratios, spread

WAYS = {"whole": ("DGL, in memory", 1.5), "layerwise": ("DGL, layer-wise", 6)}
COMPUTING, END_TO_END = "Cleave, computing", "Cleave, the whole command"


def compare(setting: Setting) -> Outcome:
    cleave = setting.cleave
    model = train_briefly(cleave, setting.reference)
    weights = save_for_dgl(cleave, model)
    seconds: dict[str, list[float]] = {}
    with PeerProcess(TUNED_DGL, setting.reference, "bench.peers.dgl_inference") as dgl:

        def on_dgl(way: str) -> float:
            return float(dgl.ask(way, str(weights), str(cleave.folder / way))["seconds"])

        # Its later passes find their memory in place. Cleave's each start a new process.
        seconds["DGL, in memory, its first pass"] = [on_dgl("whole")]
        for turn in range(ROUNDS):
            progress(f"  round {turn + 1} of {ROUNDS}")
            report, run = cleave.infer(model, *ON_CPU)
            own = {COMPUTING: slowest(report, "computing"), END_TO_END: run.seconds}
            for name, value in (own | {WAYS[way][0]: on_dgl(way) for way in WAYS}).items():
                seconds.setdefault(name, []).append(value)

    targets = []
    for way, (name, bound) in WAYS.items():
        speedups = ratios(seconds[name], seconds[COMPUTING])
        targets.append(Target(f"Speed-up over {name}", speedups, "at least", bound))
        targets.append(
            agreement(name, latest_logits(cleave), np.load(cleave.folder / f"{way}.npy"))
        )
    times = table(["System", "Seconds"], ([name, spread(own)] for name, own in seconds.items()))
    return judge([*report["decisions"], times], {"seconds": seconds}, targets)
