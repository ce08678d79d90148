"""python -m bench.peers.temporal PyG GRAPH_DIR

PyG's temporal NeighborLoader on what bench/timed_graph.py writes. It answers as bench.peers does.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

from bench.jobs import Job, Report
from bench.peers import dataset, training
from bench.peers.pyg_peer import Block, Convolutions
from bench.peers.training import Batch, Loader

STRATEGIES = {"neighbor": "uniform", "latest": "last"}


def read_times(file: Path) -> torch.Tensor:
    return torch.tensor(pq.read_table(file, columns=["time"])["time"].to_numpy())


def read_graph(folder: Path) -> Data:
    """Sorted as the sampler needs it, by destination and then by time, so that no job sorts it.

    An edge is never older than its ends, so the vertices' times would rule out nothing more.
    """
    sources, destinations, count = dataset.read_edges(folder)
    times = read_times(folder / "edges.parquet").repeat(2)
    order = torch.from_numpy(np.lexsort((times.numpy(), destinations.numpy())))
    edge_index = torch.stack([sources[order], destinations[order]])
    return Data(edge_index=edge_index, edge_time=times[order], num_nodes=count)


def blocks_of(sample: Data) -> list[Block]:
    """As PyG's trim_to_layer does, each layer leaves out the hops that no later one needs."""
    rows = list(itertools.accumulate(sample.num_sampled_nodes))
    edges = list(itertools.accumulate(sample.num_sampled_edges))
    return [
        Block(sample.n_id[: rows[hop + 1]], rows[hop], *sample.edge_index[:, : edges[hop]])
        for hop in reversed(range(len(edges)))
    ]


def make_loader(job: Job, graph: Data, targets: torch.Tensor, times: torch.Tensor) -> Loader:
    loader = NeighborLoader(
        graph,
        job["sampler"]["fanouts"],
        input_nodes=targets,
        input_time=times,
        time_attr="edge_time",
        temporal_strategy=STRATEGIES[job["sampler"]["type"]],
        is_sorted=True,
        batch_size=job["train"]["batch_size"],
        shuffle=True,
        **job.get("loader", {}),
    )

    def epoch() -> Iterator[Batch]:
        for sample in loader:
            blocks = blocks_of(sample)
            edges = sum(len(block.sources) for block in blocks)
            yield Batch(sample.n_id, sample.n_id[: sample.batch_size], blocks, edges)

    return epoch


def main(folder: Path) -> None:
    # What a library prints must not be taken for a report.
    reports, sys.stdout = sys.stdout, sys.stderr
    graph, vertices = read_graph(folder), dataset.read_vertices(folder)
    times = read_times(folder / "targets.parquet")[vertices.targets]

    def train(job: Job, steps: int) -> Report:
        loader = make_loader(job, graph, vertices.targets, times)
        return training.train(job, vertices, loader, Convolutions(job), steps)

    training.answer_requests(train, reports)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
