"""What the comparisons of inference share."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from safetensors.numpy import load_file

from bench.jobs import Report, reference_job
from bench.programs import ON_CPU, Cleave
from bench.targets import Target

ROUNDS = 3
Logits = NDArray[np.float32]


def train_briefly(cleave: Cleave, graph: Path | str, *flags: str) -> Path:
    """The folder of the reference model, after enough steps for its logits to spread."""
    cleave.train(reference_job(graph, 10), *(flags or ON_CPU))
    return cleave.results


def slowest(report: Report, stage: str) -> float:
    return float(max(worker[stage] for worker in report["inference"]["workers"]))


def save_for_dgl(cleave: Cleave, model: Path) -> Path:
    """The model's weights, in a format that needs only NumPy."""
    weights = cleave.folder / "weights.npz"
    np.savez(weights, allow_pickle=False, **load_file(model / "model.safetensors"))
    return weights


def read_lists(file: Path, name: str) -> Logits:
    column = pq.read_table(file, columns=[name])[name].combine_chunks()
    rows: Logits = column.flatten().to_numpy().reshape(len(column), -1)
    return rows


def latest_logits(cleave: Cleave) -> Logits:
    return read_lists(cleave.inferred / "predictions.parquet", "logits")


def agreement(name: str, one: Logits, other: Logits, *, column: str = "logits") -> Target:
    gap = float(np.abs(one - other).max())
    return Target(f"Widest gap in {column}, {name}", [gap], "at most", 1e-4, ".1e")
