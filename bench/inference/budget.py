"""The reference model with a quarter of the room that its features and activations take."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

from bench import synthetic
from bench.inference.runs import ROUNDS, agreement, latest_logits, slowest, train_briefly
from bench.jobs import reference_job
from bench.layouts.setting import Setting
from bench.outcome import Outcome, table
from bench.processes import MIB, high_water_mark, resident
from bench.programs import ON_CPU, fresh_cleave
from bench.targets import Target, judge, ratios, spread

FREE, HELD = "without", "with"
COMPUTING, COMMAND = STAGES = ("computing", "the whole command")


def quarter_of_the_memory(graph: Path) -> int:
    shape = reference_job("", 0)["model"]
    width = (
        synthetic.FEATURE_WIDTH + (shape["layers"] - 1) * shape["hidden"] + synthetic.CLASS_COUNT
    )
    vertices = pq.read_metadata(graph / "nodes.parquet").num_rows
    return int(vertices * width * 4 // 4)


def compare(setting: Setting) -> Outcome:
    model = train_briefly(setting.cleave, setting.reference)
    budget = quarter_of_the_memory(setting.reference)
    seconds: dict[str, dict[str, list[float]]] = {stage: {FREE: [], HELD: []} for stage in STAGES}

    limit = ("--set", f"resources.memory={budget}B")
    logits = {}
    for _ in range(ROUNDS):
        for name, flags in ((FREE, ()), (HELD, limit)):
            shutil.rmtree(setting.cleave.inferred, ignore_errors=True)
            report, run = setting.cleave.infer(model, *ON_CPU, *flags)
            seconds[COMPUTING][name].append(slowest(report, "computing"))
            seconds[COMMAND][name].append(run.seconds)
            logits[name] = latest_logits(setting.cleave)

    # An untimed run on a server, whose daemons' peaks can be read once they are done.
    with fresh_cleave() as cleave, cleave.cluster(1, *ON_CPU) as cluster:
        server = ("--server", cluster.address)
        idle = {name: resident(pid) for name, pid in cluster.pids.items()}
        cleave.import_dataset(setting.reference, "graph", *server, "--memory", f"{budget}B")
        held, _ = cleave.infer(model, *server, "--dataset", "graph", *limit)
        used = {name: high_water_mark(pid) - idle[name] for name, pid in cluster.pids.items()}

    targets = [agreement("with and without", logits[HELD], logits[FREE])]
    targets += [
        Target(f"Slowdown: {stage}", ratios(own[HELD], own[FREE]), "at most", 3, aim=1.5)
        for stage, own in seconds.items()
    ]
    targets += [
        Target(f"Peak above idle, in budgets: {name}", [size / budget], "at most", 1)
        for name, size in used.items()
    ]
    rows = [
        [label, *(spread(seconds[stage][name]) for stage in STAGES)]
        for name, label in ((FREE, "None"), (HELD, f"{budget / MIB:.0f} MiB"))
    ]
    times = table(["Budget", "Computing (s)", "The whole command (s)"], rows)
    return judge([*held["decisions"], times], {"seconds": seconds}, targets)
