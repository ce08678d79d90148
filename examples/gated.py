"""A PyG layer, written as for one machine."""

import torch
from torch_geometric.nn import MessagePassing


class GatedConv(MessagePassing):
    """A vertex weighs each neighbour's message by a gate that sees them both."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(aggr="mean")
        self.gate = torch.nn.Linear(2 * in_channels, 1)
        self.neighbours = torch.nn.Linear(in_channels, out_channels)
        self.root = torch.nn.Linear(in_channels, out_channels)

    def forward(
        self, x: tuple[torch.Tensor, torch.Tensor], edge_index: torch.Tensor
    ) -> torch.Tensor:
        return self.neighbours(self.propagate(edge_index, x=x)) + self.root(x[1])

    def message(self, x_i: torch.Tensor, x_j: torch.Tensor) -> torch.Tensor:
        return self.gate(torch.cat([x_i, x_j], dim=1)).sigmoid() * x_j
