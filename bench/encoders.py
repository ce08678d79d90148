"""How time and memory grow with a raw table's rows and categories, under a memory budget."""

import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.budget import NAME, Measured, within_budget
from bench.jobs import Job
from bench.outcome import Outcome, progress, table
from bench.processes import MIB
from bench.targets import Target, judge

GROWTH = 10
# Growth in time beyond this counts as more than linear.
MOST_GROWTH = 1.2 * GROWTH
BUDGET = 128 * MIB
ROWS_PER_CATEGORY = 10
VOCABULARY = 20_000
# Two steps, so that nearly all of the job is fitting the encoders and encoding every row.
JOB: Job = {
    "dataset": NAME,
    "model": {"layers": 2, "hidden": 32},
    "train": {"max_steps": 2, "batch_size": 256},
    "eval": {"every": 0},
}


def write_table(folder: Path, rows: int) -> None:
    """A heavy-tailed amount with gaps, a category, a timestamp and twelve words a row."""
    random = np.random.default_rng(0)
    words = np.minimum(random.zipf(1.3, (rows, 12)), VOCABULARY)
    nodes = {
        "id": np.arange(rows),
        "label": random.integers(0, 2, rows),
        "amount": pa.array(random.lognormal(5, 2, rows), mask=random.random(rows) < 0.1),
        "shop": [f"s{shop}" for shop in random.integers(0, rows // ROWS_PER_CATEGORY, rows)],
        "seen": random.integers(16 * 10**8, 17 * 10**8, rows).astype("datetime64[s]"),
        "note": [" ".join(f"w{word}" for word in row) for row in words.tolist()],
    }
    edges = {"src": random.integers(0, rows, 4 * rows), "dst": random.integers(0, rows, 4 * rows)}
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    pq.write_table(pa.table(edges), folder / "edges.parquet")


def measure(rows: int) -> Measured:
    progress(f"{rows:,} rows")
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder), rows)
        return Measured.of(Path(folder), JOB, BUDGET)


def run(rows: int) -> Outcome:
    small, large = measure(rows), measure(GROWTH * rows)
    times = {
        "Import": (small.imported.seconds, large.imported.seconds),
        "Fitting, encoding and two steps": (small.trained.seconds, large.trained.seconds),
    }
    lines = [[name, f"{before:.1f}", f"{after:.1f}"] for name, (before, after) in times.items()]
    targets = [
        Target(f"Growth: {name.lower()}", [after / before], "at most", MOST_GROWTH)
        for name, (before, after) in times.items()
    ]
    header = ["Seconds", f"{rows:,} rows", f"{GROWTH * rows:,} rows"]
    figures = {"small": asdict(small), "large": asdict(large)}
    return judge([table(header, lines)], figures, targets + within_budget(large, BUDGET))
