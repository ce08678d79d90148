"""The time of `cleave predict` against a server, from its start to its exit."""

import statistics

import numpy as np
import pyarrow.parquet as pq

from bench.jobs import amended, reference_job
from bench.layouts.setting import Setting
from bench.outcome import Outcome, table
from bench.programs import ON_CPU, fresh_cleave

CALLS = 40
COUNTS = (1, 100)


def compare(setting: Setting) -> Outcome:
    photo = amended(
        reference_job(setting.data / "amazon_photo", 10),
        model={"layers": 2, "hidden": 128},
        sampler={"fanouts": [10, 10]},
    )
    jobs = {
        "Amazon Photo, 2 layers": photo,
        "Reference, 3 layers": reference_job(setting.reference, 10),
    }
    graphs = (setting.data / "amazon_photo", setting.reference)
    random = np.random.default_rng(0)
    seconds = {}
    with fresh_cleave() as cleave, cleave.cluster(1, *ON_CPU) as cluster:
        server = ("--server", cluster.address)
        trained = []
        for job in jobs.values():
            cleave.train(job, *server)
            trained.append(cleave.last_job(*server))
        seconds["`cleave status`, for comparison"] = [
            cleave.timed("status", trained[0], *server) for _ in range(CALLS)
        ]
        for name, graph, job_id in zip(jobs, graphs, trained, strict=True):
            ids = (
                pq.read_table(graph / "nodes.parquet", columns=["id"])["id"].to_numpy().astype(str)
            )
            command = ("predict", "--model", job_id, *server)
            seconds[f"{name}, loading"] = [cleave.timed(*command, ids[0])]
            for count in COUNTS:
                seconds[f"{name}, {count} at a time"] = [
                    cleave.timed(*command, *random.choice(ids, count)) for _ in range(CALLS)
                ]
    rows = (
        [name, f"{1000 * statistics.median(own):.0f}", f"{1000 * np.quantile(own, 0.95):.0f}"]
        for name, own in seconds.items()
    )
    return Outcome(table(["Call", "Median (ms)", "95th percentile (ms)"], rows), seconds, [])
