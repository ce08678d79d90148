"""The speed benchmark's graph: synthetic, and shaped like a fifth of ogbn-products.

Degrees are heavy-tailed, most edges stay within a community, and ids say nothing about either.
A community mostly shares a label, which one vertex's features only hint at.
"""

import hashlib
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from bench.outcome import progress

VERTICES = 489_805
FEATURE_WIDTH = 100
CLASS_COUNT = 47
VERTICES_PER_COMMUNITY = 2_000
LOCAL_EDGE_SHARE = 0.85
# Loops and repeats are dropped, which leaves a mean degree of 48.
EDGE_ENDS_PER_VERTEX = 57
LABEL_NOISE = 0.15
TRAIN_SHARE, VAL_SHARE = 0.08, 0.016

MANIFEST = """\
nodes: [{file: nodes.parquet}]
edges: [{file: edges.parquet, undirected: true}]
"""

Integers = NDArray[np.int64]


def match_edge_ends(random: np.random.Generator, community: Integers) -> tuple[Integers, Integers]:
    """A configuration model: each vertex gets edge ends, which are paired at random in pools.

    There is a pool for each community and one for the whole graph. Each edge is returned once.
    """
    count = len(community)
    popularity = np.clip(random.pareto(1.6, count) + 0.5, None, 400)
    degrees = random.multinomial(count * EDGE_ENDS_PER_VERTEX, popularity / popularity.sum())
    ends = random.permutation(np.repeat(np.arange(count), degrees))
    pool = np.where(random.random(len(ends)) < LOCAL_EDGE_SHARE, community[ends], -1)
    ends = ends[np.argsort(pool.astype(np.int16), kind="stable")]
    pairs = np.sort(ends[: len(ends) // 2 * 2].reshape(-1, 2), axis=1)
    keys = np.sort(pairs[:, 0] * count + pairs[:, 1])
    low, high = np.divmod(keys[np.diff(keys, prepend=-1) != 0], count)
    return low[low != high], high[low != high]


def write(folder: Path, vertices: int = VERTICES) -> None:
    random = np.random.default_rng(0)
    community = random.permutation(vertices) // VERTICES_PER_COMMUNITY
    sources, destinations = match_edge_ends(random, community)

    labels = random.integers(CLASS_COUNT, size=community.max() + 1)[community]
    noisy = random.random(vertices) < LABEL_NOISE
    labels[noisy] = random.integers(CLASS_COUNT, size=noisy.sum())
    hints = random.normal(scale=0.12, size=(CLASS_COUNT, FEATURE_WIDTH)).astype(np.float32)
    features = random.standard_normal((vertices, FEATURE_WIDTH), dtype=np.float32) + hints[labels]
    split = np.digitize(random.random(vertices), [TRAIN_SHARE, TRAIN_SHARE + VAL_SHARE])

    nodes = pa.table(
        {
            "id": np.arange(vertices),
            "label": labels,
            "split": pa.array(["train", "val", "test"]).take(split),
            "features": pa.FixedSizeListArray.from_arrays(features.reshape(-1), FEATURE_WIDTH),
        }
    )
    folder.mkdir()
    pq.write_table(nodes, folder / "nodes.parquet", row_group_size=65_536)
    pq.write_table(pa.table({"src": sources, "dst": destinations}), folder / "edges.parquet")
    (folder / "dataset.yaml").write_text(MANIFEST)


def cached() -> Path:
    """The graph's folder under CLEAVE_CACHE, written on first use and when this file changes."""
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    folder = Path(os.environ["CLEAVE_CACHE"]) / "graphs" / f"reference-{version}"
    if not folder.exists():
        progress(f"generating {folder}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch) / "graph"
            write(draft)
            draft.rename(folder)
    return folder
