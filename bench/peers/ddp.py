"""python -m bench.peers.ddp PyG GRAPH_DIR: one of two ranks of DDP, with remote features.

It is DistDGL's design, in PyG's layers. A rank holds one part's features, takes its seeds from that
part, and fetches the other rows of each batch. In its favour, it holds all the edges, so sampling
needs no messages, and it samples and fetches ahead on threads of their own.

Each line of standard input is a method of Rank and its arguments, in JSON.
"""

import itertools
import json
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from torch.nn import functional
from torch_geometric.nn import SAGEConv

from bench.jobs import Job, Report, amended
from bench.peers import dataset, pyg_peer
from bench.peers.training import Batch, Stopwatch

RANKS = 2
DEADLINE = timedelta(minutes=3)
Item = TypeVar("Item")


def gloo_group(store: dist.Store, rank: int, host: str) -> Any:
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()
    options._devices, options._timeout = [gloo.create_device(hostname=host)], DEADLINE
    return gloo(store, rank, RANKS, options)


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Makes each item on another thread, while the caller works on the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


class RemoteFeatures:
    """Keeps only the rows that are `owned`. The other rank of `group` has the rest."""

    def __init__(self, features: torch.Tensor, owned: torch.Tensor, group: Any) -> None:
        self._rows, self._owned, self._group = features[owned], owned, group
        self._slots = (owned.cumsum(0) - 1) * owned
        self.width = features.shape[1]
        self.rows_fetched = 0

    def gather(self, vertices: torch.Tensor) -> torch.Tensor:
        """Both ranks must call it equally often."""
        remote = (~self._owned[vertices]).nonzero()[:, 0]
        count = int(self._swap(torch.tensor([len(remote)]), 1))
        asked_for = self._swap(vertices[remote].int(), count)
        fetched = self._swap(self._rows.index_select(0, self._slots[asked_for]), len(remote))
        self.rows_fetched += len(remote)
        return self._rows.index_select(0, self._slots[vertices]).index_copy_(0, remote, fetched)

    def _swap(self, sent: torch.Tensor, count: int) -> torch.Tensor:
        """Sends the other rank some rows, and receives `count`."""
        received = sent.new_empty(count, *sent.shape[1:])
        other, tag = 1 - self._group.rank(), 0
        # Gloo's all-to-all sends before it tells the peer that it can receive. That word then
        # waits behind the rows, and the two directions take turns.
        calls = ((self._group.recv, received), (self._group.send, sent))
        for work in [call([rows], other, tag) for call, rows in calls if len(rows)]:
            work.wait()
        return received


class Sage(torch.nn.Module):
    def __init__(self, job: Job, features: int, classes: int) -> None:
        super().__init__()
        widths = [features, *[job["model"]["hidden"]] * (job["model"]["layers"] - 1), classes]
        self._layers = torch.nn.ModuleList(itertools.starmap(SAGEConv, itertools.pairwise(widths)))
        self._convolutions, self._dropout = pyg_peer.Convolutions(job), job["model"]["dropout"]

    def forward(self, rows: torch.Tensor, batch: Batch) -> torch.Tensor:
        for layer, block in zip(self._layers, batch.blocks, strict=True):
            last = layer is self._layers[-1]
            rows = self._convolutions.apply(layer, block, rows, last)
            rows = rows if last else functional.dropout(rows.relu_(), self._dropout)
        return rows


class Rank:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._graph = pyg_peer.make_graph(*dataset.read_edges(folder))

    def host_store(self) -> Report:
        # By itself, a TCPStore would listen on every interface.
        listener = socket.create_server(("127.0.0.1", 0))
        host, port = listener.getsockname()
        self._store = dist.TCPStore(
            host,
            port,
            is_master=True,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
            use_libuv=False,
        )
        return {"address": f"{host}:{port}"}

    def join(self, rank: int, host: str, store_address: str, parts_file: str) -> Report:
        store_host, _, port = store_address.rpartition(":")
        store = dist.TCPStore(store_host, int(port), timeout=DEADLINE)
        # PyTorch's own "gloo" cannot be told which address to listen on.
        dist.Backend.register_backend(
            "gloo_at_host", lambda keys, *_: gloo_group(keys, rank, host), devices=["cpu"]
        )
        dist.init_process_group("gloo_at_host", store=store, rank=rank, world_size=RANKS)
        # Fetches run beside DDP's all-reduces, so they need a group of their own.
        fetching = gloo_group(dist.PrefixStore("features", store), rank, host)
        owned = torch.tensor(pq.read_table(parts_file).sort_by("id")["part"].to_numpy() == rank)
        vertices = dataset.read_vertices(self._folder)
        self._features = RemoteFeatures(vertices.features, owned, fetching)
        self._labels, self._targets = vertices.labels, vertices.targets[owned[vertices.targets]]
        return {}

    def train(self, job: Job, steps: int) -> Report:
        """Trains on the job's first `steps` batches, and only samples and fetches the others."""
        torch.manual_seed(RANKS * job["train"]["seed"] + dist.get_rank())
        model = torch.nn.parallel.DistributedDataParallel(
            Sage(job, self._features.width, int(self._labels.max()) + 1),
            gradient_as_bucket_view=True,
        )
        optimizer = torch.optim.Adam(model.parameters(), lr=job["train"]["lr"])
        counters = {"sampled_edges": 0, "feature_rows_loaded": 0}
        self._features.rows_fetched = 0
        taken, watch = [], Stopwatch()
        for step, (batch, rows) in enumerate(self._batches(job)):
            counters["sampled_edges"] += batch.edges
            counters["feature_rows_loaded"] += len(rows)
            if step >= steps:
                continue
            started = watch.last
            watch.end("loading")
            loss = functional.cross_entropy(model(rows, batch), self._labels[batch.targets])
            watch.end("forward")
            loss.backward()
            watch.end("backward")
            optimizer.step()
            optimizer.zero_grad()
            watch.end("update")
            taken.append({"loss": loss.item(), "seconds": watch.last - started})
        counters["bytes_exchanged"] = 4 * self._features.width * self._features.rows_fetched
        return {"steps": taken, "counters": counters, "stages": watch.stages}

    def _batches(self, job: Job) -> Iterator[tuple[Batch, torch.Tensor]]:
        own = amended(job, train={"batch_size": job["train"]["batch_size"] // RANKS})
        epoch = pyg_peer.make_loader(own, self._graph, self._targets)
        endless = itertools.chain.from_iterable(epoch() for _ in itertools.count())
        sampled = ahead(itertools.islice(endless, job["train"]["max_steps"]))
        return ahead((batch, self._features.gather(batch.inputs)) for batch in sampled)


def main(folder: Path) -> None:
    reports, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(1)
    rank = Rank(folder)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(rank, method)(*arguments)), file=reports, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
