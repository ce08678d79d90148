"""python -m bench.peers.dgl_commands infer GRAPH_DIR WEIGHTS.npz OUT_DIR
python -m bench.peers.dgl_commands train GRAPH_DIR JOB.json OUT_DIR

What `cleave infer` and `cleave train` do, as DGL scripts from Parquet files to Parquet results.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dgl
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from bench.peers import dataset, dgl_peer, training
from bench.peers.dgl_inference import read_layers

# As in Cleave's files.
ROW_GROUP_VALUES = 1 << 20


def whole_graph_pass(
    layers: list[torch.nn.Module], graph: dgl.DGLGraph, rows: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits, and the last layer's input."""
    with torch.no_grad():
        for layer in layers[:-1]:
            rows = layer(graph, rows).relu_()
        return layers[-1](graph, rows), rows


def as_lists(rows: torch.Tensor) -> pa.Array:
    """A view, without a copy."""
    return pa.FixedSizeListArray.from_arrays(rows.numpy().reshape(-1), rows.shape[1])


def write_table(file: Path, columns: dict[str, pa.Array], floats_in_row: int) -> None:
    """With Cleave's settings: no compression, and no dictionary or statistics for the floats."""
    pq.write_table(
        pa.table(columns),
        file,
        row_group_size=ROW_GROUP_VALUES // floats_in_row,
        compression="none",
        use_dictionary=["prediction"],
        write_statistics=["id", "prediction"],
    )


def write_predictions(out: Path, logits: torch.Tensor) -> None:
    columns = {
        "id": np.arange(len(logits)),
        "prediction": logits.argmax(1).numpy(),
        "logits": as_lists(logits),
        "probabilities": as_lists(logits.softmax(1)),
    }
    write_table(out / "predictions.parquet", columns, 2 * logits.shape[1])


def infer(folder: Path, weights: Path, out: Path) -> None:
    with ThreadPoolExecutor(1) as pool:
        vertices = pool.submit(dataset.read_vertices, folder)
        graph = dgl_peer.make_graph(*dataset.read_edges(folder))
        features = vertices.result().features
        logits, hidden = whole_graph_pass(read_layers(str(weights)), graph, features)
        predictions = pool.submit(write_predictions, out, logits)
        columns = {"id": np.arange(len(hidden)), "embedding": as_lists(hidden)}
        write_table(out / "embeddings.parquet", columns, hidden.shape[1])
        predictions.result()


def train(folder: Path, job_file: Path, out: Path) -> None:
    """Validates after each epoch. The best one's logits are kept, so predicting costs no pass."""
    job = json.loads(job_file.read_text())
    torch.manual_seed(job["train"]["seed"])
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(dataset.read_vertices, folder)
        graph = dgl_peer.make_graph(*dataset.read_edges(folder))
        vertices = reading.result()
    splits = pq.read_table(folder / "nodes.parquet", columns=["split"])["split"].to_numpy()

    def accuracy(logits: torch.Tensor, split: str) -> float:
        chosen = torch.from_numpy(splits == split)
        return float((logits[chosen].argmax(1) == vertices.labels[chosen]).float().mean())

    loader = dgl_peer.make_loader(job, graph, vertices.targets)
    trainer = training.Trainer(job, vertices, dgl_peer.Convolutions(job), bf16=False)
    # PyG's and Cleave's initial weights. From DGL's larger ones, two epochs learn next to nothing.
    for module in trainer.layers.modules():
        if isinstance(module, torch.nn.Linear):
            module.reset_parameters()
    watch, edges, best_score = training.Stopwatch(), 0, -1.0
    for _ in range(job["train"]["epochs"]):
        for batch in loader():
            trainer.step(batch, watch)
            edges += batch.edges
        logits = whole_graph_pass(list(trainer.layers), graph, vertices.features)[0]
        if (score := accuracy(logits, "val")) > best_score:
            best_score, best = score, logits
            torch.save(trainer.layers.state_dict(), out / "model.pt")
    write_predictions(out, best)
    report = {
        "metrics": {"test": {"accuracy": accuracy(best, "test")}},
        "counters": {"sampled_edges": edges},
    }
    (out / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    {"infer": infer, "train": train}[sys.argv[1]](*map(Path, sys.argv[2:]))
