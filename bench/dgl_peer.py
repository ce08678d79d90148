"""Trains a GraphSAGE job on DGL, and prints its steps and counters as Cleave's report has them.

Runs in the dgl environment, with the job as JSON for its one argument. The dataset is
nodes.parquet and edges.parquet, which lists each undirected edge once.
"""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import pyarrow.parquet as pq
import torch
from torch.nn import functional


def read_graph(folder: Path) -> dgl.DGLGraph:
    ids = pq.read_table(folder / "nodes.parquet", columns=["id"])["id"].to_numpy()
    if not np.array_equal(ids, np.arange(len(ids))):
        sys.exit(f"{folder}/nodes.parquet: the ids must be 0, 1, 2... in that order")
    edges = pq.read_table(folder / "edges.parquet")
    one, other = edges["src"].to_numpy(), edges["dst"].to_numpy()
    sources = torch.from_numpy(np.concatenate([one, other]))
    destinations = torch.from_numpy(np.concatenate([other, one]))
    # Sampling needs only the in-edges.
    return dgl.graph((sources, destinations), num_nodes=len(ids)).formats("csc")


def read_vertices(folder: Path) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Every vertex's features and class, and the training vertices."""
    nodes = pq.read_table(folder / "nodes.parquet")
    features = nodes["features"].combine_chunks().flatten().to_numpy().reshape(len(nodes), -1)
    _, labels = np.unique(nodes["label"].to_numpy(), return_inverse=True)
    targets = np.flatnonzero(nodes["split"].to_numpy() == "train")
    return torch.tensor(features, dtype=torch.float32), torch.tensor(labels), torch.tensor(targets)


def train(job: dict[str, Any]) -> dict[str, Any]:
    model, schedule = job["model"], job["train"]
    dgl.seed(schedule["seed"])
    torch.manual_seed(schedule["seed"])
    graph = read_graph(Path(job["dataset"]))
    features, labels, targets = read_vertices(Path(job["dataset"]))

    widths = [features.shape[1], *[model["hidden"]] * (model["layers"] - 1), int(labels.max()) + 1]
    layers = torch.nn.ModuleList(
        dgl.nn.SAGEConv(inputs, outputs, "mean") for inputs, outputs in itertools.pairwise(widths)
    )
    optimizer = torch.optim.Adam(layers.parameters(), lr=schedule["lr"])
    # DGL lists fanouts from the input layer inward.
    sampler = dgl.dataloading.NeighborSampler(job["sampler"]["fanouts"][::-1], fused=True)
    loader = dgl.dataloading.DataLoader(
        graph, targets, sampler, batch_size=schedule["batch_size"], shuffle=True, num_workers=0
    )
    batches = itertools.chain.from_iterable(itertools.repeat(loader, schedule["epochs"]))

    steps = []
    counters = {"sampled_edges": 0, "feature_rows_loaded": 0}
    previous_end = time.perf_counter()
    for inputs, batch, blocks in itertools.islice(batches, schedule["max_steps"]):
        rows = features.index_select(0, inputs)
        for layer, block in zip(layers, blocks, strict=True):
            rows = layer(block, rows)
            if layer is not layers[-1]:
                rows = functional.dropout(rows.relu_(), model["dropout"])
        loss = functional.cross_entropy(rows, labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        end = time.perf_counter()
        steps.append({"loss": loss.item(), "seconds": end - previous_end})
        previous_end = end
        counters["sampled_edges"] += sum(block.num_edges() for block in blocks)
        counters["feature_rows_loaded"] += len(inputs)
    return {"steps": steps, "counters": counters}


if __name__ == "__main__":
    print(json.dumps(train(json.loads(sys.argv[1]))))
