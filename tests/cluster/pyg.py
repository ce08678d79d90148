"""PyG on whole graphs in float64: the independent reference for what Cleave computes."""

from itertools import pairwise

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy
from torch_geometric.nn import LayerNorm, SAGEConv
from torch_geometric.nn.models import GAT, GCN, GIN, GraphSAGE

torch.set_num_threads(1)

ARCHITECTURES = {"sage": GraphSAGE, "gcn": GCN, "gat": GAT, "gin": GIN}


class ResidualSage(torch.nn.Module):
    """PyG's SAGEConv and LayerNorm, joined as a custom layer with a residual joins them."""

    def __init__(self, widths, layer):
        super().__init__()
        project = layer["message"] == "projected"
        self.convs = torch.nn.ModuleList(
            SAGEConv(*pair, aggr=layer["aggregation"], project=project) for pair in pairwise(widths)
        )
        self.norms = torch.nn.ModuleList(LayerNorm(width, mode="node") for width in widths[1:-1])
        self.convs[0].res = torch.nn.Linear(*widths[:2], bias=False)

    def forward(self, rows, edges):
        for index, norm in enumerate(self.norms):
            own = rows if index else self.convs[0].res(rows)
            rows = norm(self.convs[index](rows, edges) + own).relu()
        return self.convs[-1](rows, edges)


def load_model(graph, results):
    """PyG's own model with the saved weights, and no dropout."""
    config = results.job["model"]
    features, classes = graph.features.shape[1], len(results.report["classes"])
    if config["type"] == "custom":
        widths = [features, *[config["hidden"]] * (config["layers"] - 1), classes]
        model = ResidualSage(widths, config["layer"])
    else:
        heads = {"heads": config["heads"]} if config["type"] == "gat" else {}
        architecture = ARCHITECTURES[config["type"]]
        model = architecture(features, config["hidden"], config["layers"], classes, **heads)
    model.load_state_dict(load_file(results.model_file), strict=True)
    return model.double()


def forward(model, graph):
    return model(torch.from_numpy(graph.features).double(), torch.from_numpy(graph.edges))


def logits_and_embeddings(model, graph):
    inputs = []
    hook = model.convs[-1].register_forward_pre_hook(
        lambda _, arguments: inputs.append(arguments[0])
    )
    with torch.no_grad():
        logits = forward(model, graph)
    hook.remove()
    return logits.numpy(), inputs[0].numpy()


def assert_reproduces_logits(graph, results, *, rtol=0, atol=1e-4):
    expected, _ = logits_and_embeddings(load_model(graph, results), graph)
    actual = results.column("logits", graph.ids)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)


def assert_inferred(graph, results, expected):
    """`expected` is from logits_and_embeddings. Values past 10, which only sums reach, have fewer
    decimals in float32."""
    for name, values in zip(("logits", "embedding"), expected, strict=True):
        tolerance = 1e-4 * np.maximum(1, np.abs(values).max(axis=1, keepdims=True) / 10)
        assert (np.abs(results.column(name, graph.ids) - values) <= tolerance).all(), name


def training_losses(graph, start, *, steps, **adam):
    """The losses of full-batch steps from the weights in the results `start`."""
    model = load_model(graph, start)
    optimizer = torch.optim.Adam(model.parameters(), **adam)
    labels = torch.tensor([start.report["classes"].index(label) for label in graph.labels])
    targets = torch.from_numpy(graph.splits == "train")
    losses = []
    for _ in range(steps):
        loss = cross_entropy(forward(model, graph)[targets], labels[targets])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
