"""python -m bench.peers.dgl_inference DGL GRAPH_DIR

Loads the graph. Then, for each line [WAY, WEIGHTS, OUT] of JSON on standard input, runs GraphSAGE
on every vertex with the weights of an .npz file, saves the logits, and prints its seconds.
"""

import json
import sys
import time
from pathlib import Path

import dgl
import numpy as np
import torch

from bench.peers import dataset
from bench.peers.dgl_peer import make_graph

BATCH_SIZE = 4096


def read_layers(file: str) -> list[torch.nn.Module]:
    weights = {name: torch.from_numpy(values) for name, values in np.load(file).items()}
    layers: list[torch.nn.Module] = []
    while (prefix := f"convs.{len(layers)}.") + "lin_l.weight" in weights:
        outputs, inputs = weights[prefix + "lin_l.weight"].shape
        layers.append(dgl.nn.SAGEConv(inputs, outputs, "mean"))
        layers[-1].load_state_dict(
            {
                "fc_neigh.weight": weights[prefix + "lin_l.weight"],
                "fc_self.weight": weights[prefix + "lin_r.weight"],
                "fc_self.bias": weights[prefix + "lin_l.bias"],
            }
        )
    return layers


def in_memory(layer: torch.nn.Module, graph: dgl.DGLGraph, rows: torch.Tensor) -> torch.Tensor:
    return layer(graph, rows)


def in_batches(layer: torch.nn.Module, graph: dgl.DGLGraph, rows: torch.Tensor) -> torch.Tensor:
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(1)
    loader = dgl.dataloading.DataLoader(graph, graph.nodes(), sampler, batch_size=BATCH_SIZE)
    out = torch.empty(graph.num_nodes(), layer.fc_self.out_features)
    for inputs, targets, blocks in loader:
        out[targets] = layer(blocks[0], rows.index_select(0, inputs))
    return out


def main(folder: Path) -> None:
    reports, sys.stdout = sys.stdout, sys.stderr
    graph = make_graph(*dataset.read_edges(folder))
    features = dataset.read_vertices(folder).features
    torch.set_grad_enabled(False)
    for line in sys.stdin:
        way, weights, out = json.loads(line)
        layers, rows, started = read_layers(weights), features, time.monotonic()
        for layer in layers:
            rows = {"layerwise": in_batches, "whole": in_memory}[way](layer, graph, rows)
            if layer is not layers[-1]:
                rows.relu_()
        seconds = time.monotonic() - started
        np.save(out, rows.numpy())
        print(json.dumps({"seconds": seconds}), file=reports, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[2]))
