"""Loading a job from four shards against one, each shard behind a link of limited bandwidth.

A link carries the calls that its shard serves. What a shard fetches counts on the sender's link.
"""

import contextlib
import json
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from bench import reference_graph
from bench.links import Link
from bench.outcome import Outcome, progress, table
from bench.programs import ON_CPU, ONE_THREAD, Cleave, fresh_cleave
from bench.targets import Target, judge, ratios, spread

WORKERS = 2
MANY = 4
# A daemon keeps the part that it loaded last. A job on a graph this small makes it load again.
EVICTING_SCALE = 0.002
# The shards listen on 127.0.0.1, and their links here, at the same ports.
LINK_HOST = "127.0.0.2"
MB = 1e6


@dataclass(frozen=True)
class Load:
    # `cleave submit`, in which shard 0 samples the features to fit encoders.
    submit_seconds: float
    # From then to the end of a job of one small step.
    load_seconds: float
    # What crossed each shard's link during the load, and all links during the submission.
    sent_bytes: list[int]
    received_bytes: list[int]
    submit_bytes: int
    loss: float


@dataclass(frozen=True)
class LinkedCluster:
    cleave: Cleave
    server: tuple[str, str]
    links: list[Link]

    def load(self, dataset: str, bytes_per_second: float = math.inf) -> Load:
        job_file = self.cleave.folder / "job.yaml"
        job_file.write_text(json.dumps(one_small_step(dataset)))
        for link in self.links:
            link.set_rate(bytes_per_second)
            link.from_server.passed = link.to_server.passed = 0
        started = time.monotonic()
        job = self.cleave.json("submit", job_file, *self.server)["id"]
        submit_seconds = time.monotonic() - started
        before = self._passed()
        load_seconds = self.cleave.timed("watch", job, *self.server)
        sent, received = (
            [total - earlier for total, earlier in zip(now, then, strict=True)]
            for now, then in zip(self._passed(), before, strict=True)
        )
        out = self.cleave.folder / job
        self.cleave.timed("download", job, "--out", out, *self.server)
        loss = json.loads((out / "report.json").read_text())["steps"][0]["loss"]
        return Load(submit_seconds, load_seconds, sent, received, sum(map(sum, before)), loss)

    def _passed(self) -> tuple[list[int], list[int]]:
        sent = [link.from_server.passed for link in self.links]
        return sent, [link.to_server.passed for link in self.links]


def one_small_step(dataset: str) -> dict[str, object]:
    return {
        "dataset": dataset,
        "model": {"type": "sage", "layers": 2, "hidden": 16},
        "sampler": {"fanouts": [5, 5]},
        "train": {"max_steps": 1, "batch_size": 64},
        "eval": {"every": 0},
        "parallel": {"workers": WORKERS, "mode": "split", "partitioner": "hash"},
    }


@contextlib.contextmanager
def linked_cluster(graph: Path, shards: int) -> Iterator[LinkedCluster]:
    """Has imported and partitioned the graph, at full speed."""
    with fresh_cleave() as cleave, contextlib.ExitStack() as stack:

        def serve(name: str, *flags: str) -> str:
            arguments = ["serve", name.partition("-")[0], "--listen", "127.0.0.1:0", *flags]
            return str(stack.enter_context(cleave.serving(name, *arguments))["address"])

        coordinator = serve("coordinator")
        joined = "--coordinator", coordinator
        links = []
        for shard in range(shards):
            name = f"store-{shard}"
            flags = ["--shard", str(shard), "--shards", str(shards), "--advertise", LINK_HOST]
            address = serve(name, *joined, *flags, "--data", str(cleave.folder / name))
            link = Link(address.replace(LINK_HOST, "127.0.0.1"), math.inf, listen=address)
            links.append(stack.enter_context(link))
        for pair in map(str, range(WORKERS)):
            serve(f"worker-{pair}", *joined, "--pair", pair, "--with-sampler", *ON_CPU, *ONE_THREAD)
        cluster = LinkedCluster(cleave, ("--server", coordinator), links)
        cleave.import_dataset(graph, "graph", *cluster.server)
        cleave.import_dataset(reference_graph.cached(EVICTING_SCALE), "small", *cluster.server)
        cluster.load("graph")
        yield cluster


def row_of(shards: int, loads: list[Load]) -> list[str]:
    last = loads[-1]
    return [
        str(shards),
        spread([load.load_seconds for load in loads]),
        ", ".join(f"{sent / MB:.0f}" for sent in last.sent_bytes),
        f"{max(last.received_bytes) / MB:.1f}",
        spread([load.submit_seconds for load in loads]),
        f"{last.submit_bytes / MB:.1f}",
    ]


def run(graph: Path, rounds: int, mbits: int) -> Outcome:
    loads: dict[int, list[Load]] = {1: [], MANY: []}
    with contextlib.ExitStack() as stack:
        clusters = {shards: stack.enter_context(linked_cluster(graph, shards)) for shards in loads}
        for index in range(rounds):
            for shards, cluster in clusters.items():
                cluster.load("small")
                load = cluster.load("graph", mbits * MB / 8)
                loads[shards].append(load)
                progress(f"round {index + 1}, {shards} shards: {load.load_seconds:.2f} s")

    def speedups(*stages: str) -> list[float]:
        one, many = (
            [sum(getattr(load, stage) for stage in stages) for load in own]
            for own in loads.values()
        )
        return ratios(one, many)

    losses = {load.loss for own in loads.values() for load in own}
    summary = (
        f"Each shard's link carries {mbits} Mbit/s each way. With the submission, {MANY} shards "
        f"are {spread(speedups('submit_seconds', 'load_seconds'))} times as fast as one."
    )
    header = ["Shards", "Loading (s)", "Sent by each (MB)", "Most received (MB)"]
    header += ["Submission (s)", "Sent for it (MB)"]
    return judge(
        [table(header, (row_of(shards, own) for shards, own in loads.items())), summary],
        {"mbits": mbits, "loads": {n: list(map(asdict, own)) for n, own in loads.items()}},
        [
            Target(f"Loading, {MANY} shards against one", speedups("load_seconds"), "at least", 3),
            Target("Distinct losses", [len(losses)], "at most", 1, ".0f"),
        ],
    )
