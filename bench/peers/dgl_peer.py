"""DGL's own data loader and layers."""

from collections.abc import Iterator

import dgl
import torch

from bench.jobs import Job
from bench.peers.training import Batch, Loader


def make_graph(sources: torch.Tensor, destinations: torch.Tensor, count: int) -> dgl.DGLGraph:
    # Sampling needs only the in-edges.
    return dgl.graph((sources, destinations), num_nodes=count).formats("csc")


def batch_of(inputs: torch.Tensor, targets: torch.Tensor, blocks: list[dgl.DGLGraph]) -> Batch:
    return Batch(inputs, targets, blocks, sum(block.num_edges() for block in blocks))


def make_loader(job: Job, graph: dgl.DGLGraph, targets: torch.Tensor) -> Loader:
    dgl.seed(job["train"]["seed"])
    # DGL lists fanouts from the input layer inward.
    fanouts = job["sampler"]["fanouts"][::-1]
    if job["sampler"].get("type") == "labor":
        sampler = dgl.dataloading.LaborSampler(fanouts)
    else:
        sampler = dgl.dataloading.NeighborSampler(fanouts, fused=True)
    loader = dgl.dataloading.DataLoader(
        graph, targets, sampler, batch_size=job["train"]["batch_size"], shuffle=True, num_workers=0
    )

    def epoch() -> Iterator[Batch]:
        return (batch_of(*sampled) for sampled in loader)

    return epoch


def with_self_loops(block: dgl.DGLGraph) -> dgl.DGLGraph:
    """dgl.add_self_loop refuses blocks. This keeps the edges by destination, so none is sorted."""
    offsets, sources, _ = block.adj_tensors("csc")
    own = torch.arange(len(offsets), dtype=offsets.dtype)
    offsets = offsets + own
    loops = offsets[:-1].long()
    drawn = torch.ones(len(sources) + len(loops), dtype=torch.bool).index_fill_(0, loops, False)
    merged = sources.new_empty(len(drawn)).masked_scatter_(drawn, sources)
    merged[loops] = own[:-1]
    return dgl.create_block(
        ("csc", (offsets, merged, torch.arange(len(merged), dtype=merged.dtype))),
        num_src_nodes=block.num_src_nodes(),
        num_dst_nodes=block.num_dst_nodes(),
    )


class Convolutions:
    def __init__(self, job: Job) -> None:
        self._attends = job["model"]["type"] == "gat"
        self._heads = job["model"].get("heads", 1)

    def make(self, inputs: int, outputs: int, last: bool) -> torch.nn.Module:
        if not self._attends:
            return dgl.nn.SAGEConv(inputs, outputs, "mean")
        width = outputs if last else outputs // self._heads
        # Every vertex has its loop, so DGL is spared the check.
        return dgl.nn.GATConv(inputs, width, self._heads, allow_zero_in_degree=True)

    def apply(
        self, layer: torch.nn.Module, block: dgl.DGLGraph, rows: torch.Tensor, last: bool
    ) -> torch.Tensor:
        if not self._attends:
            return layer(block, rows)
        heads = layer(with_self_loops(block), rows)
        return heads.mean(1) if last else heads.flatten(1)
