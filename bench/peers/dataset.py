"""Reads nodes.parquet and edges.parquet, which lists each undirected edge once."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from bench.peers.training import Vertices

# Arrow's own pool holds on to what is freed, which would count against the peer's memory.
pa.set_memory_pool(pa.system_memory_pool())


def read_edges(folder: Path) -> tuple[torch.Tensor, torch.Tensor, int]:
    """The sources and destinations of both directions, and the number of vertices."""
    ids = pq.read_table(folder / "nodes.parquet", columns=["id"])["id"].to_numpy()
    if not np.array_equal(ids, np.arange(len(ids))):
        sys.exit(f"{folder}/nodes.parquet: the ids must be 0, 1, 2... in that order")
    edges = pq.read_table(folder / "edges.parquet", columns=["src", "dst"])
    one, other = ([chunk.to_numpy() for chunk in column.chunks] for column in edges.columns)
    sources = np.concatenate(one + other, dtype=np.int64)
    destinations = np.concatenate(other + one, dtype=np.int64)
    return torch.from_numpy(sources), torch.from_numpy(destinations), len(ids)


def read_vertices(folder: Path) -> Vertices:
    nodes = pq.read_table(folder / "nodes.parquet", columns=["features", "label", "split"])
    chunks = [chunk.flatten().to_numpy() for chunk in nodes["features"].chunks]
    features = np.concatenate(chunks, dtype=np.float32).reshape(len(nodes), -1)
    _, labels = np.unique(nodes["label"].to_numpy(), return_inverse=True)
    targets = np.flatnonzero(nodes["split"].to_numpy() == "train")
    return Vertices(*map(torch.from_numpy, (features, labels, targets)))
