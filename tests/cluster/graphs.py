"""Small seeded graphs, written as users' files."""

import csv
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.csv import read_csv

CLASSES = np.array(["ant", "bee", "cat", "dog", "eel"])


@dataclass
class Graph:
    ids: list
    features: np.ndarray
    labels: np.ndarray
    splits: np.ndarray
    # Two rows, sources and destinations, of positions in `ids`.
    edges: np.ndarray
    weights: np.ndarray | None = None

    def tables(self):
        ids = pa.array(self.ids)
        nodes = {
            "id": ids,
            "label": self.labels,
            "split": self.splits,
            "features": list(self.features),
        }
        edges = {"src": ids.take(self.edges[0]), "dst": ids.take(self.edges[1])}
        weights = {} if self.weights is None else {"weight": self.weights}
        return {"nodes": pa.table(nodes), "edges": pa.table(edges | weights)}

    def to_pyg(self):
        import torch
        from torch_geometric.data import Data

        masks = {f"{name}_mask": self.splits == name for name in ("train", "val", "test")}
        classes = np.unique(self.labels, return_inverse=True)[1]
        arrays = {"x": self.features, "y": classes, "edge_index": self.edges} | masks
        return Data(**{name: torch.from_numpy(array) for name, array in arrays.items()})

    def write(self, folder, *, suffix="parquet", shuffle=False):
        """Writes nodes.SUFFIX and edges.SUFFIX, and returns the folder."""
        nodes = {"id": self.ids, "label": self.labels, "split": self.splits}
        if suffix == "parquet":
            nodes["features"] = list(self.features)
        else:
            nodes |= {f"x{index:02}": column for index, column in enumerate(self.features.T)}
        ids = pa.array(self.ids)
        edges = {"src": ids.take(self.edges[0]), "dst": ids.take(self.edges[1])}
        if self.weights is not None:
            edges["weight"] = self.weights

        folder.mkdir(parents=True, exist_ok=True)
        for name, table in (("nodes", pa.table(nodes)), ("edges", pa.table(edges))):
            if shuffle:
                table = table.take(np.random.default_rng(1).permutation(len(table)))
            path = folder / f"{name}.{suffix}"
            if suffix == "parquet":
                pq.write_table(table, path)
                continue
            with path.open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, table.column_names)
                writer.writeheader()
                writer.writerows(table.to_pylist())
        return folder


def labelled(edges, *, train, val, test, classes=5):
    """A graph on `edges` whose features hint at its labels, with splits in the order given.

    Its ids are scattered and out of order, so that a position cannot pass for one.
    """
    random = np.random.default_rng(0)
    count = train + val + test
    labels = np.arange(count) % classes
    # An odd width leaves a tail after every SIMD loop.
    features = random.normal(size=(classes, 19))[labels] + random.normal(size=(count, 19))
    return Graph(
        ids=(random.permutation(count) * 37 - 500).tolist(),
        features=features.astype(np.float32),
        labels=CLASSES[labels],
        splits=np.repeat(["train", "val", "test"], [train, val, test]),
        edges=np.array(edges, dtype=np.int64).reshape(2, -1),
    )


def tangled(*, train=320, val=80, test=200, classes=5):
    """A directed graph with hubs, self-loops, repeated edges and isolated vertices."""
    random = np.random.default_rng(2)
    count = train + val + test
    connected = np.flatnonzero(np.arange(count) % 23 != 0)
    popularity = random.pareto(2, len(connected)) + 0.2
    sources = random.choice(connected, 7 * count)
    destinations = random.choice(connected, 7 * count, p=popularity / popularity.sum())
    edges = np.stack([sources, destinations])
    loops = np.tile(connected[::9], (2, 1))
    edges = np.hstack([edges, edges[:, ::11], loops, loops[:, ::2]])
    return labelled(edges, train=train, val=val, test=test, classes=classes)


def mesh(side):
    """A square grid, whose halos are small."""
    cells = np.arange(side * side).reshape(side, side)
    pairs = [(cells[:-1], cells[1:]), (cells[:, :-1], cells[:, 1:])]
    edges = np.hstack([np.stack([one.ravel(), other.ravel()]) for one, other in pairs])
    return labelled(np.hstack([edges, edges[::-1]]), train=100, val=100, test=side * side - 200)


def read(folder):
    """An undirected dataset of nodes.parquet and edges.csv."""
    nodes, edges = pq.read_table(folder / "nodes.parquet"), read_csv(folder / "edges.csv")
    ids = nodes["id"].to_pylist()
    position = {vertex: row for row, vertex in enumerate(ids)}
    ends = np.array([[position[end] for end in edges[name].to_pylist()] for name in ("src", "dst")])
    return Graph(
        ids=ids,
        features=np.stack(nodes["features"].to_numpy()).astype(np.float32),
        labels=nodes["label"].to_numpy(),
        splits=nodes["split"].to_numpy(),
        edges=np.unique(np.hstack([ends, ends[::-1]]), axis=1),
    )
