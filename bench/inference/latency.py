"""The time of a prediction from a server: over gRPC, and by `cleave predict` from start to exit."""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from bench.jobs import Job, amended, reference_job
from bench.layouts.setting import Setting
from bench.outcome import Outcome, table
from bench.programs import ON_CPU, Cleave, fresh_cleave, stock_variables
from bench.targets import Target, judge

ROOT = Path(__file__).resolve().parents[2]
CALLS = 40
COUNTS = (1, 100)
GRPC_CALLS = 2000
CALLERS = 16
LOOKED_UP = 1000
LOOK_UP_CALLS = 10
RING_SIZES = (10_000, 1_000_000)


@dataclass(frozen=True)
class Served:
    """A trained model on a server, and the ids of its graph."""

    cleave: Cleave
    address: str
    job_id: str
    ids: NDArray[np.str_]

    @classmethod
    def train(cls, cleave: Cleave, address: str, job: Job) -> "Served":
        cleave.train(job, "--server", address)
        ids = pq.read_table(Path(job["dataset"]) / "nodes.parquet", columns=["id"])["id"]
        job_id = cleave.last_job("--server", address)
        return cls(cleave, address, job_id, ids.to_numpy().astype(str))

    def draw(self, calls: int, count: int) -> list[list[str]]:
        drawn: list[list[str]] = (
            np.random.default_rng([calls, count]).choice(self.ids, (calls, count)).tolist()
        )
        return drawn

    def command_seconds(self, ids: Sequence[str]) -> float:
        return self.cleave.timed("predict", "--model", self.job_id, "--server", self.address, *ids)

    def grpc_seconds(self, calls: int, count: int, callers: int = 1) -> tuple[list[float], float]:
        """Of each call, and of them all."""
        arguments = [self.address, self.job_id, str(callers)]
        ran = subprocess.run(
            [sys.executable, "-m", "bench.peers.callers", *arguments],
            input=json.dumps(self.draw(calls, count)),
            env=stock_variables() | {"PYTHONPATH": f"{ROOT}:{ROOT / 'client/python'}"},
            capture_output=True,
            text=True,
            check=True,
        )
        seconds = json.loads(ran.stdout)
        return seconds["calls"], seconds["all"]


def time_commands(name: str, served: Served) -> dict[str, list[float]]:
    seconds = {f"{name}, loading": [served.command_seconds([served.ids[0]])]}
    for count in COUNTS:
        calls = served.draw(CALLS, count)
        seconds[f"{name}, {count} at a time"] = list(map(served.command_seconds, calls))
    return seconds


def write_ring(folder: Path, size: int) -> None:
    """Text ids, and one neighbour each, so that a prediction is little more than a look-up."""
    numbers = np.arange(size)
    ids = pa.array([f"customer-{number}" for number in numbers])
    folder.mkdir()
    nodes = pa.table({"id": ids, "x": numbers % 3, "label": numbers % 2})
    pq.write_table(nodes, folder / "nodes.parquet")
    edges = pa.table({"src": ids, "dst": ids.take(np.roll(numbers, 1))})
    pq.write_table(edges, folder / "edges.parquet")


def time_look_ups(cleave: Cleave, address: str, size: int) -> list[float]:
    write_ring(folder := cleave.folder / f"ring-{size}", size)
    job = amended(reference_job(folder, 1), model={"layers": 1}, sampler={"fanouts": [1]})
    seconds, _ = Served.train(cleave, address, job).grpc_seconds(1 + LOOK_UP_CALLS, LOOKED_UP)
    # The first call loads the graph.
    return seconds[1:]


def latency_table(title: str, seconds: dict[str, list[float]], percentile: int) -> str:
    rows = (
        [name, *(f"{1000 * np.percentile(own, rank):.1f}" for rank in (50, percentile))]
        for name, own in seconds.items()
    )
    return table([title, "Median (ms)", f"{percentile}th percentile (ms)"], rows)


def compare(setting: Setting) -> Outcome:
    photo_job = amended(
        reference_job(setting.data / "amazon_photo", 10),
        model={"layers": 2, "hidden": 128},
        sampler={"fanouts": [10, 10]},
    )
    with fresh_cleave() as cleave, cleave.cluster(1, *ON_CPU) as cluster:
        photo = Served.train(cleave, cluster.address, photo_job)
        status = ("status", photo.job_id, "--server", cluster.address)
        commands = {"`cleave status`, to compare": [cleave.timed(*status) for _ in range(CALLS)]}
        commands |= time_commands("Amazon Photo, 2 layers", photo)
        alone, _ = photo.grpc_seconds(GRPC_CALLS, 1)
        crowded, all_seconds = photo.grpc_seconds(CALLERS * GRPC_CALLS // 4, 1, CALLERS)
        reference = Served.train(cleave, cluster.address, reference_job(setting.reference, 10))
        commands |= time_commands("Reference, 3 layers", reference)
        look_ups = {
            f"{LOOKED_UP:,} text ids of {size:,}": time_look_ups(cleave, cluster.address, size)
            for size in RING_SIZES
        }
    calls = {"Amazon Photo, one id": alone, f"The same, {CALLERS} callers": crowded} | look_ups
    throughput = len(crowded) / all_seconds
    small, large = map(statistics.median, look_ups.values())
    return judge(
        [
            latency_table("Call over gRPC", calls, 99),
            f"The {CALLERS} callers get {throughput:,.0f} answers a second.",
            latency_table("Command", commands, 95),
        ],
        {"grpc_seconds": calls, "command_seconds": commands, "answers_a_second": throughput},
        [
            Target("One id of Amazon Photo, ms", [1000 * statistics.median(alone)], "under", 5),
            # The larger graph misses the processor's caches more often.
            Target("Look-ups, the larger graph to the smaller", [large / small], "at most", 3),
        ],
    )
