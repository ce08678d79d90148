"""The reference model with a quarter of the room that its features and activations take."""

import pyarrow.parquet as pq

from bench import synthetic
from bench.inference.runs import agreement, latest_logits, slowest, train_briefly
from bench.jobs import reference_job
from bench.layouts.setting import Setting
from bench.outcome import Outcome, table
from bench.processes import MIB, high_water_mark, resident
from bench.programs import ON_CPU, fresh_cleave
from bench.targets import Target, judge


def compare(setting: Setting) -> Outcome:
    model = train_briefly(setting.cleave, setting.reference)
    free, free_run = setting.cleave.infer(model, *ON_CPU)
    shape = reference_job("", 0)["model"]
    width = (
        synthetic.FEATURE_WIDTH + (shape["layers"] - 1) * shape["hidden"] + synthetic.CLASS_COUNT
    )
    budget = pq.read_metadata(setting.reference / "nodes.parquet").num_rows * width * 4 // 4

    with fresh_cleave() as cleave, cleave.cluster(1, *ON_CPU) as cluster:
        server = ("--server", cluster.address)
        idle = {name: resident(pid) for name, pid in cluster.pids.items()}
        cleave.import_dataset(setting.reference, "graph", *server, "--memory", f"{budget}B")
        flags = ("--dataset", "graph", "--set", f"resources.memory={budget}B")
        held, held_run = cleave.infer(model, *server, *flags)
        used = {name: high_water_mark(pid) - idle[name] for name, pid in cluster.pids.items()}
        targets = [
            agreement("with and without", latest_logits(cleave), latest_logits(setting.cleave))
        ]

    for name, size in used.items():
        targets.append(
            Target(f"Peak above idle, in budgets: {name}", [size / budget], "at most", 1)
        )
    rows = [
        [name, f"{slowest(report, 'computing'):.1f}", f"{run.seconds:.1f}"]
        for name, report, run in (
            ("None", free, free_run),
            (f"{budget / MIB:.0f} MiB", held, held_run),
        )
    ]
    times = table(["Budget", "Computing (s)", "The whole command (s)"], rows)
    return judge([*held["decisions"], times], {"with": held, "without": free}, targets)
