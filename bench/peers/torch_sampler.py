"""Uniform sampling in plain torch operations, which run on a GPU and need no extension."""

import torch

from bench.peers.pyg_peer import Block, InEdges


def draw_distinct(sizes: torch.Tensor, count: int) -> torch.Tensor:
    """For each size, which is at least `count`, a row of `count` distinct numbers below it.

    Floyd's algorithm: its cost does not grow with the size, as sorting random keys would.
    """
    highest = sizes[:, None] - count + torch.arange(count, device=sizes.device)
    picks = torch.randint(2**62, highest.shape, device=sizes.device) % (highest + 1)
    for column in range(1, count):
        taken = (picks[:, :column] == picks[:, column, None]).any(1)
        picks[:, column] = torch.where(taken, highest[:, column], picks[:, column])
    return picks


def torch_hop(graph: InEdges, targets: torch.Tensor, fanout: int) -> Block:
    starts = graph.offsets[targets]
    degrees = graph.offsets[targets + 1] - starts
    # A vertex with too few neighbours draws every place up to the fanout, and keeps the real ones.
    picks = draw_distinct(degrees.clamp(min=fanout), fanout)
    destinations, columns = (picks < degrees[:, None]).nonzero(as_tuple=True)
    neighbours = graph.sources[starts[destinations] + picks[destinations, columns]]

    new = torch.zeros(len(graph.offsets) - 1, dtype=torch.bool, device=targets.device)
    new.index_fill_(0, neighbours, True).index_fill_(0, targets, False)
    vertices = torch.cat([targets, new.nonzero().squeeze(1)])
    places = vertices.new_empty(len(new))
    places[vertices] = torch.arange(len(vertices), device=targets.device)
    return Block(vertices, len(targets), places[neighbours], destinations)
