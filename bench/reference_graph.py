"""The generated graph as a dataset's folder."""

import hashlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import synthetic
from bench.outcome import progress
from bench.programs import required_variable

MANIFEST = """\
nodes: [{file: nodes.parquet}]
edges: [{file: edges.parquet, undirected: true}]
"""
FEATURE_BYTES, EDGE_BYTES = 4, 8


def write(folder: Path, scale: float) -> None:
    graph = synthetic.generate(scale)
    vertices, width = graph.features.shape
    nodes = pa.table(
        {
            "id": np.arange(vertices),
            "label": graph.labels,
            "split": pa.array(synthetic.SPLITS).take(graph.splits),
            "features": pa.FixedSizeListArray.from_arrays(graph.features.reshape(-1), width),
        }
    )
    folder.mkdir()
    pq.write_table(nodes, folder / "nodes.parquet", row_group_size=65_536)
    pq.write_table(pa.table({"src": graph.low, "dst": graph.high}), folder / "edges.parquet")
    (folder / "dataset.yaml").write_text(MANIFEST)


def cached(scale: float) -> Path:
    """The graph's folder under CLEAVE_CACHE, written on first use and when its code changes."""
    code = Path(__file__).read_bytes() + Path(synthetic.__file__).read_bytes()
    version = hashlib.sha256(code).hexdigest()[:8]
    cache = Path(required_variable("CLEAVE_CACHE")).resolve()
    folder = cache / "graphs" / f"reference-{scale:g}-{version}"
    if not folder.exists():
        progress(f"generating {folder}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch) / "graph"
            write(draft, scale)
            draft.rename(folder)
    return folder


def write_narrow_copy(graph: Path, folder: Path) -> None:
    """The same edges and splits, with one feature and two classes."""
    nodes = pq.read_table(graph / "nodes.parquet", columns=["id", "split"])
    labels = np.arange(len(nodes)) % 2
    features = pa.FixedSizeListArray.from_arrays(labels.astype(np.float32), 1)
    nodes = nodes.append_column("label", pa.array(labels)).append_column("features", features)
    folder.mkdir()
    pq.write_table(nodes, folder / "nodes.parquet")
    shutil.copy(graph / "edges.parquet", folder)
    (folder / "dataset.yaml").write_text(MANIFEST)


def stored_bytes(graph: Path) -> int:
    """Of a generated graph's features and directed edges."""
    vertices: int = pq.read_metadata(graph / "nodes.parquet").num_rows
    edges: int = 2 * pq.read_metadata(graph / "edges.parquet").num_rows
    return vertices * synthetic.FEATURE_WIDTH * FEATURE_BYTES + edges * EDGE_BYTES
