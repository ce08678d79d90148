"""A small typed graph: brands and items with features of two widths, and users with none."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

TYPES = ("brand", "item", "user")
# In the store's order: the name, the two ends, and the type that it reverses.
RELATIONS = (
    ("bought", "user", "item", None),
    ("follows", "user", "user", None),
    ("made", "brand", "item", None),
    ("rev_bought", "item", "user", "bought"),
    ("rev_made", "item", "brand", "made"),
)
SPLITS = np.array(["train", "val", "test"])


@dataclass
class Shop:
    # By type. The ids ascend, so a position is a stable id.
    ids: dict
    features: dict
    # Columns of the items.
    labels: dict
    # By the name of a given type: the columns src and dst, of positions, and any others.
    edges: dict

    @staticmethod
    def random(items=40, purchases=300):
        random = np.random.default_rng(0)
        counts = {"brand": 7, "item": items, "user": 30}
        ids = {name: (np.arange(count) * 3 - 5).tolist() for name, count in counts.items()}
        ids["user"] = [f"ü{index:02}" for index in range(counts["user"])]
        features = {
            name: random.normal(size=(counts[name], width)).astype(np.float32)
            for name, width in (("brand", 19), ("item", 5))
        }
        labels = {
            "label": features["item"][:, :3].argmax(1),
            "split": SPLITS[np.arange(items) % 4 % 3],
        }
        edges = {}
        for (name, *ends, _), count in zip(RELATIONS, (purchases, 60, 50), strict=False):
            sources, destinations = (random.integers(counts[end], size=count) for end in ends)
            weights = random.uniform(0.5, 2, count).astype(np.float32)
            edges[name] = {"src": sources, "dst": destinations, "weight": weights}
        return Shop(ids, features, labels, edges)

    def with_splits(self, *names):
        """With a stored split of these edge types, in which equal pairs fall together."""
        edges = dict(self.edges)
        for name in names:
            own = edges[name]
            tenth = (own["src"] * 7 + own["dst"] * 3) % 10
            edges[name] = own | {"split": SPLITS[np.maximum(tenth - 7, 0)]}
        return Shop(self.ids, self.features, self.labels, edges)

    def first(self, vertex_type):
        return sum(len(self.ids[name]) for name in TYPES[: TYPES.index(vertex_type)])

    def triples(self):
        """Arrays of every stored edge's source, type, destination, weight and split."""
        parts = []
        for index, (name, source_type, destination_type, reverses) in enumerate(RELATIONS):
            own = self.edges[reverses or name]
            sources, destinations = (
                own["dst" if reverses else "src"],
                own["src" if reverses else "dst"],
            )
            count = len(sources)
            ends = sources + self.first(source_type), destinations + self.first(destination_type)
            splits = own.get("split", np.full(count, ""))
            parts.append((ends[0], np.full(count, index), ends[1], own["weight"], splits))
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def write(self, folder, **item_keys):
        folder.mkdir(parents=True, exist_ok=True)
        manifest = {"nodes": [], "edges": []}
        for name in TYPES:
            columns = {"id": self.ids[name]} | (self.labels if name == "item" else {})
            if name in self.features:
                columns["features"] = list(self.features[name])
            pq.write_table(pa.table(columns), folder / f"{name}.parquet")
            entry = {"type": name, "file": f"{name}.parquet"}
            manifest["nodes"].append(entry | (item_keys if name == "item" else {}))
        for name, source_type, destination_type, _ in RELATIONS[:3]:
            columns = dict(self.edges[name])
            for end, vertex_type in (("src", source_type), ("dst", destination_type)):
                columns[end] = pa.array(self.ids[vertex_type]).take(columns[end])
            pq.write_table(pa.table(columns), folder / f"{name}.parquet")
            ends = {"from": source_type, "to": destination_type, "undirected": name != "follows"}
            manifest["edges"].append({"type": name, "file": f"{name}.parquet"} | ends)
        (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
        return folder
