"""A graph's copy with times: nearly every vertex, edge and target has one of its own."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

MANIFEST = """\
nodes: [{file: nodes.parquet, ignore: [label, split]}]
edges: [{file: edges.parquet, undirected: true}]
targets: {file: targets.parquet}
"""
END = 10**9
# When each split's targets ask, as shares of the whole time. By then every vertex exists.
SPANS = {"train": (0.6, 0.9), "val": (0.9, 0.95), "test": (0.95, 1.0)}


def write(graph: Path, folder: Path) -> None:
    """`graph` is like the reference graph: its ids are 0, 1, 2... and each edge is listed once.

    Targets have odd times and all else even ones, so no system's rule for ties matters.
    """
    random = np.random.default_rng(0)
    nodes = pq.read_table(graph / "nodes.parquet")
    edges = pq.read_table(graph / "edges.parquet", columns=["src", "dst"])
    born = random.integers(END // 2, size=len(nodes))
    met = random.integers(np.maximum(*(born[end.to_numpy()] for end in edges.columns)), END)
    splits, asked = nodes["split"].to_numpy(), np.full(len(nodes), END)
    for split, (first, last) in SPANS.items():
        own = splits == split
        asked[own] = random.integers(int(first * END), int(last * END), own.sum())
    targets = nodes.select(["id", "label", "split"])
    folder.mkdir()
    for name, table, times in (
        ("nodes", nodes, 2 * born),
        ("edges", edges, 2 * met),
        ("targets", targets, 2 * asked + 1),
    ):
        pq.write_table(table.append_column("time", pa.array(times)), folder / f"{name}.parquet")
    (folder / "dataset.yaml").write_text(MANIFEST)
