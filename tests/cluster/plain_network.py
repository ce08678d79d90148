"""Every built-in layer and recipe in plain PyTorch, edge by edge and in float64."""

import torch
from safetensors.torch import load_file
from torch.nn import functional
from torch_geometric.utils import scatter, softmax

torch.set_num_threads(1)


class PlainNetwork:
    """A job's model on a whole graph, with the weights of its results and no dropout."""

    def __init__(self, results, x, edges, edge_attr=None, edge_type=None):
        self.config = results.job["model"]
        self.recipe = self.config.get("layer", {})
        self.weights = {key: value.double() for key, value in load_file(results.model_file).items()}
        self.trained = [
            value.requires_grad_()
            for key, value in self.weights.items()
            if not key.endswith(("running_mean", "running_var", ".eps"))
        ]
        self.x, self.edges = torch.as_tensor(x).double(), torch.as_tensor(edges)
        self.edge_attr = None if edge_attr is None else torch.as_tensor(edge_attr).double()
        self.edge_type = torch.as_tensor(0 * edges[0] if edge_type is None else edge_type)

    def __call__(self, training=False):
        x, layers = self.x, self.config["layers"]
        if self.config.get("input_layer"):
            x = self._activate(self._linear("input.", x))
        for layer in range(layers):
            bare = layer == layers - 1 and not self.config.get("output_layer")
            if self.recipe.get("pre_norm"):
                x = x + self._activate(self._convolve(layer, self._norm(layer, x, training), False))
                continue
            out = self._convolve(layer, x, bare)
            if bare:
                return out
            if self.recipe.get("residual"):
                mapped = f"convs.{layer}.res.weight" in self.weights
                assert mapped or not self.recipe.get("learned_residual")
                out = out + (self._linear(f"convs.{layer}.res.", x) if mapped else x)
            x = self._activate(self._norm(layer, out, training))
        if self.recipe.get("pre_norm"):
            x = self._norm(layers, x, training)
        return self._linear("output.", x)

    def _linear(self, prefix, x):
        return functional.linear(
            x, self.weights[f"{prefix}weight"], self.weights.get(f"{prefix}bias")
        )

    def _activate(self, x):
        return getattr(functional, self.recipe.get("activation", "relu"))(x)

    def _norm(self, layer, x, training):
        kind = self.recipe.get("normalization", "none")
        if kind == "layer":
            affine = [self.weights[f"norms.{layer}.{name}"] for name in ("weight", "bias")]
            return functional.layer_norm(x, x.shape[1:], *affine)
        if kind == "batch":
            names = ("running_mean", "running_var", "weight", "bias")
            state = [self.weights[f"norms.{layer}.module.{name}"] for name in names]
            return functional.batch_norm(x, *state, training)
        return x

    def _convolve(self, layer, x, bare):
        prefix, kind = f"convs.{layer}.", self.config["type"]
        own = {
            key.removeprefix(prefix): value
            for key, value in self.weights.items()
            if key.startswith(prefix)
        }
        sources, targets, attr = *self.edges, self.edge_attr
        if kind in ("gcn", "gat", "gatv2"):
            kept, loops = sources != targets, torch.arange(len(x))
            sources, targets = (torch.cat([end[kept], loops]) for end in (sources, targets))
            if attr is not None:
                attr = torch.cat([attr[kept], attr.new_zeros(len(x), attr.shape[1])])
        if kind in ("rgcn", "rgat"):
            return self._relational(own, x, bare)
        by_edge = 0 if attr is None else attr @ own["lin_edge.weight"].T

        def aggregate(messages, how):
            return scatter(messages, targets, dim_size=len(x), reduce=how)

        if kind == "gcn":
            degrees = aggregate(torch.ones_like(targets), "sum").double()
            scale = (degrees[sources] * degrees[targets]).rsqrt()[:, None]
            messages = (x @ own["lin.weight"].T)[sources] + by_edge
            return aggregate(scale * messages, "sum") + own["bias"]
        if kind == "gin":
            summed = self._linear(f"{prefix}nn.lins.0.", x + aggregate(x[sources], "sum"))
            summed = summed if attr is None else summed + aggregate(by_edge, "sum")
            return self._linear(f"{prefix}nn.lins.1.", summed.relu())
        if kind in ("sage", "custom"):
            how = self.recipe.get("aggregation", "mean")
            out = self._linear(f"{prefix}lin_l.", aggregate(x[sources], how))
            if attr is not None:
                out = out + aggregate(attr, how) @ own["lin_edge.weight"].T
            return out + x @ own["lin_r.weight"].T

        def by_head(rows):
            return rows.unflatten(1, (self.config["heads"], -1))

        if kind == "gatv2":
            messages = by_head(self._linear(f"{prefix}lin_l.", x)[sources] + by_edge)
            both = messages + by_head(self._linear(f"{prefix}lin_r.", x))[targets]
            scores = (functional.leaky_relu(both, 0.2) * own["att"]).sum(2)
        else:
            rows = x @ own["lin.weight"].T
            messages = by_head(rows[sources] + by_edge)
            ends = [(by_head(rows) * own[name]).sum(2) for name in ("att_src", "att_dst")]
            scores = ends[0][sources] + ends[1][targets]
            scores = scores if attr is None else scores + attr @ own["att_edge"].T
            scores = functional.leaky_relu(scores, 0.2)
        out = aggregate(softmax(scores, targets)[:, :, None] * messages, "sum")
        return (out.mean(1) if bare else out.flatten(1)) + own["bias"]

    def _relational(self, own, x, bare):
        heads = self.config.get("heads", 1)
        out = (x @ own["root"]).unflatten(1, (heads, -1))
        for relation, matrix in enumerate(own["weight"]):
            chosen = self.edge_type == relation
            (sources, targets), rows = self.edges[:, chosen], x @ matrix
            messages, scores = rows[sources], rows.new_zeros(len(sources), heads)
            if self.edge_attr is not None:
                messages = messages + self.edge_attr[chosen] @ own["edge_weight"][relation]
            if "att_src" in own:
                scores = (rows @ own["att_src"].T)[sources] + (rows @ own["att_dst"].T)[targets]
                if self.edge_attr is not None:
                    scores = scores + self.edge_attr[chosen] @ own["att_edge"].T
            attention = softmax(functional.leaky_relu(scores, 0.2), targets)[:, :, None]
            weighted = attention * messages.unflatten(1, (heads, -1))
            out = out + scatter(weighted, targets, dim_size=len(x))
        return (out.mean(1) if bare else out.flatten(1)) + own["bias"]


def full_batch_losses(network, labels, optimizer, steps, scheduler=None, clip_norm=None):
    losses = []
    for _ in range(steps):
        loss = functional.cross_entropy(network(training=True), labels)
        optimizer.zero_grad()
        loss.backward()
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(network.trained, clip_norm)
        optimizer.step()
        if scheduler:
            scheduler.step()
        losses.append(loss.item())
    return losses
