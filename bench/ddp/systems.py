"""Cleave and PyG, each as two workers of one thread at the ends of a cable."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.ddp.cable import HOSTS, Cable
from bench.jobs import Job, Report
from bench.peer_process import Peer, PeerProcess
from bench.programs import ON_CPU, ONE_THREAD, Cleave

LISTEN = ("--listen", "127.0.0.1:0", "--metrics", "off")


@contextlib.contextmanager
def cleave_cluster(cleave: Cleave, cable: Cable) -> Iterator[str]:
    """Gives the coordinator's address.

    The workers' rows, gradients and frontiers cross the cable. Their parts, which they load before
    the first step, do not.
    """
    with contextlib.ExitStack() as daemons:

        def start(name: str, *flags: str) -> str:
            serving = cleave.serving(name, "serve", name.partition("-")[0], *LISTEN, *flags)
            return str(daemons.enter_context(serving)["address"])

        coordinator = start("coordinator", "--data", str(cleave.folder / "coordinator"))
        start("store", "--coordinator", coordinator, "--data", str(cleave.folder / "store"))
        for rank, host in enumerate(HOSTS):
            flags = ["--coordinator", cable.relay_store(rank, coordinator), "--advertise", host]
            flags += ["--pair", str(rank), "--with-sampler", *ON_CPU, *ONE_THREAD]
            port = int(start(f"worker-{rank}", *flags).rpartition(":")[2])
            cable.plug_in(rank, f"127.0.0.1:{port}", port)
        yield coordinator


@contextlib.contextmanager
def pyg_ranks(graph: Path, parts: Path, cable: Cable) -> Iterator[Callable[[Job, int], Report]]:
    """Gives a function that trains. Its report is rank 0's, with the counters of both."""
    # The processes end first, so that the pool does not wait for one whose peer has failed.
    with ThreadPoolExecutor(len(HOSTS)) as pool, contextlib.ExitStack() as processes:
        peer = Peer("PyG", tuned=True)
        ranks = [
            processes.enter_context(PeerProcess(peer, graph, "bench.peers.ddp")) for _ in HOSTS
        ]
        store = ranks[0].ask("host_store")["address"]

        def join(rank: int) -> Report:
            relay = cable.relay_store(rank, store)
            return ranks[rank].ask("join", rank, HOSTS[rank], relay, str(parts))

        def train(job: Job, steps: int) -> Report:
            one, other = pool.map(lambda rank: rank.ask("train", job, steps), ranks)
            counters = {key: own + other["counters"][key] for key, own in one["counters"].items()}
            return {**one, "counters": counters}

        list(pool.map(join, range(len(HOSTS))))
        yield train
