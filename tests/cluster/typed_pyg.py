"""The relational models on a whole shop in float64, from PyG's layers, and plain metrics."""

import numpy as np
import torch
from safetensors.torch import load_file
from torch.func import functional_call
from torch.nn.functional import pad
from torch_geometric.nn import RGATConv, RGCNConv
from torch_geometric.utils import scatter

from shops import RELATIONS, TYPES


class Reference:
    def __init__(self, shop, results):
        self.shop = shop
        self.config = results.job["model"]
        saved = load_file(results.model_file)
        self.weights = {name: value.double().requires_grad_() for name, value in saved.items()}
        counts = [len(shop.ids[name]) for name in TYPES]
        self.vertex_types = torch.arange(len(TYPES)).repeat_interleave(torch.tensor(counts))

    def forward(self, kept=None):
        """Every vertex's output, over the `kept` edges of the shop's triples, or else all."""
        sources, types, destinations, weights, _ = (
            column if kept is None else column[kept] for column in self.shop.triples()
        )
        edges = torch.from_numpy(np.stack([sources, destinations]))
        inputs = [torch.from_numpy(self.shop.features[name]).double() for name in TYPES[:2]]
        inputs.append(self.weights["embeddings.user.weight"])
        width = max(own.shape[1] for own in inputs)
        rows = torch.cat([pad(own, (0, width - own.shape[1])) for own in inputs])
        for layer in range(self.config["layers"]):
            rows = self._layer(
                layer, rows.relu() if layer else rows, edges, torch.from_numpy(types), weights
            )
        return rows

    def _layer(self, layer, rows, edges, types, edge_weights):
        prefix = f"convs.{layer}."
        own = {name.removeprefix(prefix): w for name, w in self.weights.items() if prefix in name}
        weight = own["weight"]
        if "comp" in own:
            weight = torch.einsum("rb,bio->rio", own["comp"], weight)
        roots = torch.einsum("vi,vio->vo", rows, own["root"][self.vertex_types])
        _, in_width, out_width = weight.shape
        if self.config["type"] == "rgat":
            heads = self.config["heads"]
            conv = RGATConv(
                in_width,
                out_width // heads,
                len(weight),
                heads=heads,
                bias=False,
                attention_mechanism="within-relation",
            ).double()
            state = {"weight": weight, "q": own["att_dst"].T, "k": own["att_src"].T}
            out = functional_call(conv, state, (rows, edges, types)) + roots
            if layer == self.config["layers"] - 1:
                out = out.view(len(rows), heads, -1).mean(1)
        elif self.config.get("edge_weights"):
            messages = torch.einsum("ei,eio->eo", rows[edges[0]], weight[types])
            messages = messages * torch.from_numpy(edge_weights)[:, None]
            lists = edges[1] * len(weight) + types
            means = scatter(messages, lists, 0, len(rows) * len(weight), "mean")
            out = means.view(len(rows), len(weight), -1).sum(1) + roots
        else:
            conv = RGCNConv(in_width, out_width, len(weight), root_weight=False, bias=False)
            out = functional_call(conv, {"weight": weight}, (rows, edges, types)) + roots
        return out + own["bias"]

    def of_type(self, rows, name):
        return rows[self.shop.first(name) :][: len(self.shop.ids[name])]

    def losses(self, loss_of, steps, lr):
        """Of Adam's steps from the saved weights."""
        optimizer = torch.optim.Adam(self.weights.values(), lr)
        losses = []
        for _ in range(steps):
            loss = loss_of(self)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses


def roc_auc(scores, truth):
    gaps = scores[truth][:, None] - scores[~truth]
    return ((gaps > 0) + (gaps == 0) / 2).mean()


def f1(predicted, truth):
    return 2 * (predicted & truth).sum() / max(predicted.sum() + truth.sum(), 1)


def saved_embeddings(shop, results):
    """By the vertices' numbers. A column that has users' ids has every id as text."""
    return np.vstack(
        [results.column("embedding", list(map(str, shop.ids[name])), name) for name in TYPES]
    )


def filtered_ranks(shop, results, split):
    """Of both ends of a split's distinct edges, by brute force over the saved embeddings."""
    embeddings = saved_embeddings(shop, results)
    vectors = load_file(results.model_file).get("decoder.weight", torch.ones(len(RELATIONS), 1))
    sources, types, destinations, _, splits = shop.triples()
    known = set(zip(sources, types, destinations, strict=True))
    ranks = []
    asked = (column[splits == split] for column in (sources, types, destinations))
    for source, kind, destination in set(zip(*asked, strict=True)):
        name, source_type, destination_type, _ = RELATIONS[kind]
        # The stored reverses ask the other types' edges from their far ends.
        for backward in (False, True) if name == "follows" else (False,):
            anchor, answer = (destination, source) if backward else (source, destination)
            answer_type = source_type if backward else destination_type
            scores = embeddings @ (embeddings[anchor] * vectors[kind].numpy())
            first = shop.first(answer_type)
            rivals = [
                other
                for other in range(first, first + len(shop.ids[answer_type]))
                if ((other, kind, anchor) if backward else (anchor, kind, other)) not in known
            ]
            ranks.append(1 + (scores[rivals] > scores[answer]).sum())
    return np.array(ranks)
