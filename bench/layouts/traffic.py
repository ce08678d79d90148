"""What each partitioner has four workers exchange in the reference job."""

import json
import re

from bench.jobs import reference_job
from bench.layouts.setting import Setting
from bench.outcome import Outcome, table
from bench.programs import ON_CPU
from bench.targets import Target, judge

PARTITIONERS = ("presample", "multilevel", "metis", "spinner", "ldg", "bytegnn")
# With the untimed steps, all the whole batches of an epoch.
STEPS = 34


def compare(setting: Setting) -> Outcome:
    cleave = setting.cleave
    cleave.train(reference_job(setting.reference, 0), *ON_CPU)
    (default,) = re.findall(r"partitioner: (\S+)", (cleave.results / "job.yaml").read_text())
    (job_file := cleave.folder / "study.yaml").write_text(
        json.dumps(reference_job(setting.reference, 1))
    )
    flags = ["--workers", "4", "--orders", "native", "--partitioners", ",".join(PARTITIONERS)]
    study = cleave.json(
        "study", job_file, *flags, "--steps", str(STEPS), "--out", cleave.folder, *ON_CPU
    )
    trials = {trial["partitioner"]: trial for trial in study["trials"]}
    header = [
        "Partitioner",
        "Time (s)",
        "Sampled edges crossing",
        "Load imbalance",
        "MiB a step",
        "Step (s)",
    ]
    rows = (
        [
            name,
            f"{trial['layout_seconds']:.2f}",
            f"{trial['sampled_edges_crossing']:.1%}",
            f"{trial['load_imbalance']:.3f}",
            f"{trial['bytes_exchanged'] / 2**20:.1f}",
            f"{trial['step_seconds']:.3f}",
        ]
        for name, trial in trials.items()
    )
    share = trials[default]["bytes_exchanged"] / trials["hash"]["bytes_exchanged"]
    targets = [
        Target(f"Bytes of the default, {default}, over hash's", [share], "at most", 0.25, ".3f"),
        Target("Its load imbalance", [trials[default]["load_imbalance"]], "under", 1.06, ".3f"),
    ]
    return judge([table(header, rows)], {"trials": trials}, targets)
