"""One library's GraphSAGE under its own loader and under Cleave's. Prints JSON.

python -m bench.peers.loaders PyG|DGL accuracy|speed GRAPH_DIR JOB_JSON
"""

import itertools
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import torch

import cleave

SEEDS = 5
# Of a turn. It dwarfs what a sampler draws ahead, untimed, between turns.
LEAST_BATCHES = {"own": 600, "cleave": 600, "uncached": 12}
# On the large graph these take half a second each.
LARGE_UNCACHED_BATCHES = 3
LOADERS: dict[str, dict[str, int] | None] = {
    "own": None,
    "cleave": {},
    "uncached": {"cache_bytes": 0},
}


class Library(Protocol):
    def loader(self, seeds: Any, fanouts: list[int], remote: Any, **options: Any) -> Any:
        """Cleave's if `remote` has its options, and otherwise the library's own."""

    def unpack(self, batch: Any) -> tuple[Any, Any, Any, int]:
        """The input features, the graph, the seeds' labels and the count of edges."""

    def model(self, sizes: list[int], dropout: float) -> Any:
        """Called with the first two of those."""


class Pyg:
    def __init__(self, dataset: cleave.Dataset) -> None:
        from torch_geometric.data import Data

        self._dataset = dataset
        x, y, edges = map(
            torch.from_numpy, (dataset.features(), dataset.labels(), dataset.edge_index())
        )
        masks = {
            f"{split}_mask": torch.from_numpy(dataset.mask(split))
            for split in ("train", "val", "test")
        }
        self._data = Data(x=x, y=y, edge_index=edges, **masks)

    def loader(self, seeds: Any, fanouts: list[int], remote: Any, **options: Any) -> Any:
        from torch_geometric.loader import NeighborLoader

        import cleave.pyg

        if remote is None:
            return NeighborLoader(self._data, fanouts, seeds, **options)
        return cleave.pyg.NeighborLoader(self._dataset, fanouts, seeds, **options, **remote)

    def unpack(self, batch: Any) -> tuple[Any, Any, Any, int]:
        return batch.x, batch.edge_index, batch.y[: batch.batch_size], batch.num_edges

    def model(self, sizes: list[int], dropout: float) -> Any:
        from torch_geometric.nn.models import GraphSAGE

        return GraphSAGE(sizes[0], sizes[1], len(sizes) - 1, sizes[-1], dropout)


class Dgl:
    def __init__(self, dataset: cleave.Dataset) -> None:
        import dgl

        self._dataset = dataset
        ends = tuple(torch.from_numpy(dataset.edge_index()))
        self._graph = dgl.graph(ends, num_nodes=dataset.vertex_types[0].count).formats("csc")
        self._graph.ndata["feat"] = torch.from_numpy(dataset.features())
        self._graph.ndata["label"] = torch.from_numpy(dataset.labels())

    def loader(self, seeds: Any, fanouts: list[int], remote: Any, **options: Any) -> Any:
        import dgl

        import cleave.dgl

        if remote is None:
            sampler = dgl.dataloading.NeighborSampler(fanouts[::-1])
            return dgl.dataloading.DataLoader(self._graph, seeds, sampler, **options)
        return cleave.dgl.DataLoader(self._dataset, seeds, fanouts[::-1], **options, **remote)

    def unpack(self, batch: Any) -> tuple[Any, Any, Any, int]:
        blocks = batch[2]
        edges = sum(block.num_edges() for block in blocks)
        return blocks[0].srcdata["feat"], blocks, blocks[-1].dstdata["label"], edges

    def model(self, sizes: list[int], dropout: float) -> Any:
        from dgl.nn import SAGEConv

        layers = torch.nn.ModuleList(SAGEConv(*pair, "mean") for pair in itertools.pairwise(sizes))
        # As PyG's start. From DGL's larger weights, 90 steps are too few, with either loader.
        for module in layers.modules():
            if isinstance(module, torch.nn.Linear):
                module.reset_parameters()

        def forward(rows: Any, blocks: Any) -> Any:
            for index, (layer, block) in enumerate(zip(layers, blocks, strict=True)):
                if index > 0:
                    rows = torch.nn.functional.dropout(rows.relu(), dropout, layers.training)
                rows = layer(block, rows)
            return rows

        layers.forward = forward
        return layers


def seeds_of(dataset: cleave.Dataset, split: str) -> Any:
    return torch.from_numpy(dataset.mask(split).nonzero()[0])


def train(library: Library, dataset: cleave.Dataset, job: Any, remote: Any) -> float:
    """The test accuracy of the best validation epoch, in percent."""
    fanouts, kind = job["sampler"]["fanouts"], dataset.vertex_types[0]
    hidden = [job["model"]["hidden"]] * (len(fanouts) - 1)
    model = library.model([kind.feature_width, *hidden, len(kind.classes)], job["model"]["dropout"])
    optimizer = torch.optim.Adam(model.parameters(), job["train"]["lr"])
    batches = library.loader(
        seeds_of(dataset, "train"),
        fanouts,
        remote,
        batch_size=job["train"]["batch_size"],
        shuffle=True,
    )
    val, test = (
        library.loader(seeds_of(dataset, split), [-1] * len(fanouts), remote, batch_size=kind.count)
        for split in ("val", "test")
    )

    def predict(loader: Any) -> Iterator[tuple[Any, Any]]:
        for rows, graph, labels, _ in map(library.unpack, loader):
            yield model(rows, graph)[: len(labels)], labels

    def accuracy(loader: Any) -> float:
        with torch.no_grad():
            hits = torch.cat([logits.argmax(1) == labels for logits, labels in predict(loader)])
        return 100 * float(hits.float().mean())

    best, weights = -1.0, {}
    for _ in range(job["train"]["epochs"]):
        model.train()
        for logits, labels in predict(batches):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
        model.eval()
        if (score := accuracy(val)) > best:
            best, weights = (
                score,
                {name: value.clone() for name, value in model.state_dict().items()},
            )
    model.load_state_dict(weights)
    return accuracy(test)


def measure_accuracy(library: Library, dataset: cleave.Dataset, job: Any) -> dict[str, list[float]]:
    scores: dict[str, list[float]] = {"own": [], "cleave": []}
    for name, seed in itertools.product(scores, range(SEEDS)):
        torch.manual_seed(seed)
        scores[name].append(train(library, dataset, job, LOADERS[name]))
    return scores


def measure_speed(library: Library, dataset: cleave.Dataset, job: Any) -> dict[str, Any]:
    """Seconds a batch, with no model. The loaders take turns, and the first round is not timed."""
    size, steps = job["train"]["batch_size"], job["train"].get("max_steps")
    seeds = seeds_of(dataset, "train")[: steps and steps * size]
    loaders = {
        name: library.loader(
            seeds, job["sampler"]["fanouts"], remote, batch_size=size, shuffle=True
        )
        for name, remote in LOADERS.items()
    }
    seconds: dict[str, list[float]] = {name: [] for name in loaders}
    edges = {}
    for _, (name, loader) in itertools.product(range(job["rounds"] + 1), loaders.items()):
        epochs = 1 if steps else LEAST_BATCHES[name] // len(loader) + 1
        batches = (batch for _ in range(epochs) for batch in loader)
        most = LARGE_UNCACHED_BATCHES if steps and name == "uncached" else None
        started = time.perf_counter()
        counts = [library.unpack(batch)[3] for batch in itertools.islice(batches, most)]
        seconds[name].append((time.perf_counter() - started) / len(counts))
        edges[name] = sum(counts) / len(counts)
        batches.close()
    return {"seconds": {name: own[1:] for name, own in seconds.items()}, "edges": edges}


def main() -> None:
    name, task, folder, job = sys.argv[1:]
    dataset = cleave.import_dataset(Path(folder))
    library = Pyg(dataset) if name == "PyG" else Dgl(dataset)
    measure = measure_accuracy if task == "accuracy" else measure_speed
    print(json.dumps(measure(library, dataset, json.loads(job))))


if __name__ == "__main__":
    main()
