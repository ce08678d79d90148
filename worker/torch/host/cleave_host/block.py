"""One call's input: a fragment of a mini-batch, which DGL would call a block."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch


@dataclass
class Block:
    """The destinations are the first sources. A module for rows gets a block without edges."""

    x: torch.Tensor
    offsets: torch.Tensor  # Destination i has the edges from offsets[i] up to offsets[i + 1].
    sources: torch.Tensor
    edge_attr: torch.Tensor | None = None
    edge_type: torch.Tensor | None = None
    # In training, the vertices of at least the destinations. No layout changes these numbers.
    ids: torch.Tensor | None = None

    @property
    def destinations(self) -> int:
        return len(self.offsets) - 1

    @property
    def both_ends(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.x, self.x[: self.destinations]

    @cached_property
    def edge_index(self) -> torch.Tensor:
        targets = torch.repeat_interleave(self.offsets.diff(), output_size=len(self.sources))
        return torch.stack([self.sources, targets])

    def copied(self) -> "Block":
        """With inputs of its own, which a module may overwrite."""
        edge_attr = None if self.edge_attr is None else self.edge_attr.clone()
        return replace(self, x=self.x.clone(), edge_attr=edge_attr)

    def was_overwritten(self) -> bool:
        return any(own is not None and own._version > 0 for own in (self.x, self.edge_attr))

    def subset(self, first: int, end: int) -> "Block":
        """The block that a worker would have if it owned only these destinations."""
        edges = slice(int(self.offsets[first]), int(self.offsets[end]))
        sources = self.sources[edges]
        others = sources[(sources < first) | (sources >= end)].unique()
        kept = torch.cat([torch.arange(first, end, device=others.device), others])
        numbers = sources.new_empty(len(self.x))
        numbers[kept] = torch.arange(len(kept), device=kept.device)
        return Block(
            self.x[kept],
            self.offsets[first : end + 1] - edges.start,
            numbers[sources],
            None if self.edge_attr is None else self.edge_attr[edges],
            None if self.edge_type is None else self.edge_type[edges],
            None if self.ids is None else self.ids[kept],
        )

    def to(self, device: torch.device) -> "Block":
        names = ("x", "offsets", "sources", "edge_attr", "edge_type", "ids")
        present = {name: value for name in names if (value := getattr(self, name)) is not None}
        return replace(self, **{name: value.to(device) for name, value in present.items()})


def trial_block(width: int, edge_width: int, edge_types: int, *, rows_only: bool) -> Block:
    """A small block with a self-loop and a repeated edge, on which to learn a module's ways.

    Its counts of destinations, sources and edges all differ, also once PyG has added self-loops, so
    a tensor's first dimension says what its rows are.
    """
    random = torch.Generator().manual_seed(0)
    if rows_only:
        offsets, sources = torch.zeros(8, dtype=torch.int64), torch.zeros(0, dtype=torch.int64)
        return Block(torch.randn(7, width, generator=random), offsets, sources, ids=torch.arange(7))
    lists = [
        [1, 2, 7, 8, 12],
        [0, 0, 5, 9],
        [2, 3, 6, 7, 10, 11],
        [4, 7],
        [0, 1, 3, 8, 9, 12],
        [6, 7, 11],
        [1, 2, 4, 7, 10],
    ]
    sources = torch.tensor([source for own in lists for source in own])
    return Block(
        torch.randn(13, width, generator=random),
        torch.tensor([0, *map(len, lists)]).cumsum(0),
        sources,
        torch.randn(len(sources), edge_width, generator=random) if edge_width > 0 else None,
        torch.randint(max(edge_types, 1), (len(sources),), generator=random),
        torch.arange(13),
    )
