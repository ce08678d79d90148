"""Writes a graph in other programs' formats."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import yaml

import shops

SPLITS = ("train", "val", "test")


@dataclass
class Numbered:
    """Vertices are numbered from 0 within their type, and a plain graph's types are None."""

    counts: dict
    features: dict
    target: str | None
    labels: np.ndarray
    splits: np.ndarray
    edges: dict

    @staticmethod
    def of_graph(graph):
        labels = np.unique(graph.labels, return_inverse=True)[1]
        return Numbered(
            {None: len(labels)},
            {None: graph.features},
            None,
            labels,
            graph.splits,
            {None: graph.edges},
        )

    @staticmethod
    def of_shop(shop):
        edges = {
            (one, name, other): np.stack([shop.edges[name]["src"], shop.edges[name]["dst"]])
            for name, one, other, _ in shops.RELATIONS[:3]
        }
        counts = {name: len(ids) for name, ids in shop.ids.items()}
        return Numbered(
            counts, shop.features, "item", shop.labels["label"], shop.labels["split"], edges
        )

    def members(self, split):
        return np.flatnonzero(self.splits == split)

    def write_ogb_tables(self, folder):
        def save(path, rows, header=False):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            pd.DataFrame(rows).to_csv(folder / f"{path}.csv.gz", header=header, index=False)

        typed = self.target is not None
        for kind, ends in self.edges.items():
            place = f"raw/relations/{'___'.join(kind)}" if typed else "raw"
            save(f"{place}/edge", ends.T)
            save(f"{place}/num-edge-list", [ends.shape[1]])
        for name, rows in self.features.items():
            save(f"raw/node-feat/{name}/node-feat" if typed else "raw/node-feat", rows)
        save(f"raw/node-label/{self.target}/node-label" if typed else "raw/node-label", self.labels)
        if typed:
            save("raw/num-node-dict", [self.counts], header=True)
            save("raw/triplet-type-list", list(self.edges))
        else:
            save("raw/num-node-list", [self.counts[None]])
        self.write_ogb_split(folder)
        return folder

    def write_ogb_split(self, folder):
        place = folder / "split/public" / (self.target or "")
        place.mkdir(parents=True, exist_ok=True)
        for split, name in zip(SPLITS, ("train", "valid", "test"), strict=True):
            np.savetxt(place / f"{name}.csv.gz", self.members(split), fmt="%d")

    def write_dgl_csv(self, folder):
        folder.mkdir()
        meta = {"dataset_name": "test", "node_data": [], "edge_data": []}
        for name, count in self.counts.items():
            columns = {"node_id": np.arange(count)}
            if name in self.features:
                columns["feat"] = [",".join(map(repr, row)) for row in self.features[name].tolist()]
            if name == self.target:
                columns |= {"label": self.labels} | {
                    f"{split}_mask": self.splits == split for split in SPLITS
                }
            file = f"{name or 'nodes'}.csv"
            pd.DataFrame(columns)[::-1].to_csv(folder / file, index=False)
            meta["node_data"].append({"file_name": file} | ({"ntype": name} if name else {}))
        for kind, (sources, destinations) in self.edges.items():
            file = f"{kind[1] if kind else 'edges'}.csv"
            pd.DataFrame({"src_id": sources, "dst_id": destinations}).to_csv(
                folder / file, index=False
            )
            meta["edge_data"].append({"file_name": file} | ({"etype": list(kind)} if kind else {}))
        (folder / "meta.yaml").write_text(yaml.safe_dump(meta))
        return folder

    def write_graphbolt(self, folder):
        def typed(kind):
            return {"type": kind if isinstance(kind, str) else ":".join(kind)} if kind else {}

        def save(name, array):
            np.save(folder / f"{name}.npy", array)
            return {"format": "numpy", "path": f"{name}.npy"}

        folder.mkdir()
        edges = []
        for index, (kind, ends) in enumerate(self.edges.items()):
            if index == 1:
                np.savetxt(folder / "edges.csv", ends.T, fmt="%d", delimiter=",")
            file = (
                {"format": "csv", "path": "edges.csv"} if index == 1 else save(f"ends{index}", ends)
            )
            edges.append(typed(kind) | file)
        task = {"name": "classes"}
        for split, key in zip(SPLITS, ("train_set", "validation_set", "test_set"), strict=True):
            seeds = self.members(split)[::-1]
            data = [
                {"name": name} | save(split + name, array)
                for name, array in (("seeds", seeds), ("labels", self.labels[seeds]))
            ]
            task[key] = [typed(self.target) | {"data": data}]
        metadata = {
            "dataset_name": "test",
            "graph": {
                "nodes": [typed(name) | {"num": count} for name, count in self.counts.items()],
                "edges": edges,
            },
            "feature_data": [
                {"domain": "node", "name": "feat"} | typed(name) | save(f"feat{name}", rows)
                for name, rows in self.features.items()
            ],
            "tasks": [task],
        }
        (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
        return folder
