"""PyG on whole graphs in float64: the independent reference for what Cleave computes."""

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy
from torch_geometric.nn.models import GAT, GCN, GraphSAGE

torch.set_num_threads(1)


def load_model(graph, results):
    """PyG's own model with the saved weights, and no dropout."""
    config = results.job["model"]
    architecture = {"sage": GraphSAGE, "gcn": GCN, "gat": GAT}[config["type"]]
    model = architecture(
        in_channels=graph.features.shape[1],
        hidden_channels=config["hidden"],
        num_layers=config["layers"],
        out_channels=len(results.report["classes"]),
        **({"heads": config["heads"]} if architecture is GAT else {}),
    )
    model.load_state_dict(load_file(results.model_file), strict=True)
    return model.double()


def forward(model, graph):
    return model(torch.from_numpy(graph.features).double(), torch.from_numpy(graph.edges))


def assert_reproduces_logits(graph, results, *, rtol=0, atol=1e-4):
    with torch.no_grad():
        expected = forward(load_model(graph, results), graph).numpy()
    actual = results.column("logits", graph.ids)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)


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
