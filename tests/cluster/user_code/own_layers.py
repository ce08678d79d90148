"""Modules as users write them, and some that go wrong."""

import os

import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import add_self_loops


class Gated(MessagePassing):
    """Dropout on sources, edges and destinations, batch norm, and a tied and a frozen weight."""

    def __init__(self, in_width, out_width, dropout=0.0):
        super().__init__(aggr="mean")
        self.dropout = dropout
        self.value = torch.nn.Linear(in_width, out_width)
        self.root = self.value
        self.gate = torch.nn.Linear(2 * in_width, out_width)
        self.norm = torch.nn.BatchNorm1d(out_width)
        self.scale = torch.nn.Parameter(torch.tensor(0.5), requires_grad=False)

    def forward(self, x, edge_index):
        sources = functional.dropout(x[0], self.dropout, self.training)
        out = self.norm(self.propagate(edge_index, x=(sources, x[1]))) * self.scale
        return functional.dropout(out, self.dropout, self.training) + self.root(x[1])

    def message(self, x_i, x_j):
        gate = self.gate(torch.cat([x_i, x_j], dim=1)).sigmoid()
        return functional.dropout(gate, self.dropout, self.training) * self.value(x_j)


class ForOneX(MessagePassing):
    """As PyG's tutorial writes a layer."""

    def __init__(self, in_width, out_width):
        super().__init__(aggr="max")
        self.linear = torch.nn.Linear(in_width, out_width)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=self.linear(x))


class WithLoops(ForOneX):
    def forward(self, x, edge_index):
        return super().forward(x, add_self_loops(edge_index, num_nodes=len(x))[0])

    def message(self, x_j):
        return functional.dropout(x_j, 0.3, self.training)


class InPlace(ForOneX):
    def forward(self, x, edge_index):
        x = functional.leaky_relu_(functional.dropout(x, 0.3, self.training, inplace=True))
        return super().forward(x, edge_index)


class OwnWays(ForOneX):
    """Its own names, a required size, a pair of results, and a lazy weight that it never uses."""

    def __init__(self, in_width, out_width):
        super().__init__(in_width, out_width)
        self.unused = torch.nn.LazyLinear(3)

    def forward(self, x, edge_index, columns, size):
        out = self.propagate(edge_index, x=(self.linear(x[0]), None), columns=columns, size=size)
        return out, columns

    def message(self, x_j, columns):
        return x_j * columns[:, :1]


def mlp(in_width, out_width, width):
    return torch.nn.Sequential(
        torch.nn.Linear(in_width, width, bias=False),
        torch.nn.BatchNorm1d(width),
        torch.nn.Tanh(),
        torch.nn.Dropout(0.3),
        torch.nn.Linear(width, out_width),
    )


class Noisy(ForOneX):
    def forward(self, x, edge_index):
        return super().forward(x + self.training * torch.randn_like(x), edge_index)


class Unseeded(ForOneX):
    def __init__(self, in_width, out_width):
        super().__init__(in_width, out_width)
        torch.nn.init.constant_(self.linear.bias, int.from_bytes(os.urandom(3)))


class Recomputing(ForOneX):
    def forward(self, x, edge_index):
        out = super().forward(x, edge_index)
        return checkpoint(functional.dropout, out, 0.5, self.training, use_reentrant=True)


class Averaging(ForOneX):
    def __init__(self, in_width, out_width):
        super().__init__(in_width, out_width)
        self.register_buffer("mean", torch.zeros(in_width))

    def forward(self, x, edge_index):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
        return super().forward(x, edge_index)


class Misspelt(ForOneX):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index) + self.baias


class Failing(ForOneX):
    """It works on the small graph that it is first tried on."""

    def __init__(self, in_width, out_width, crash=False):
        super().__init__(in_width, out_width)
        self.crash = crash

    def forward(self, x, edge_index):
        if edge_index.shape[1] > 40:
            if self.crash:
                os._exit(7)
            raise ValueError("too many edges for me")
        return super().forward(x, edge_index)
