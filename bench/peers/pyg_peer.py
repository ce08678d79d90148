"""PyG's layers on a block for each layer.

NeighborLoader would draw one subgraph for all layers, which is other work than the job's: a vertex
keeps the neighbours it drew when first reached. So its back end is asked for one hop at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch_geometric import nn, utils
from torch_geometric.index import index2ptr

from bench.jobs import Job
from bench.peers.training import Batch, Loader


@dataclass(frozen=True)
class InEdges:
    offsets: torch.Tensor
    sources: torch.Tensor


@dataclass(frozen=True)
class Block:
    # The layer's input vertices, which start with its `outputs` destinations.
    vertices: torch.Tensor
    outputs: int
    # Indices into `vertices`, in the order of the destinations.
    sources: torch.Tensor
    destinations: torch.Tensor


# Draws up to a fanout of neighbours for each of some vertices.
Hop = Callable[[InEdges, torch.Tensor, int], Block]


def make_graph(sources: torch.Tensor, destinations: torch.Tensor, count: int) -> InEdges:
    destinations, order = utils.index_sort(destinations, max_value=count)
    return InEdges(index2ptr(destinations, count), sources[order])


def pyg_lib_hop(graph: InEdges, targets: torch.Tensor, fanout: int) -> Block:
    """On the CPU, as in NeighborLoader."""
    from pyg_lib.sampler import neighbor_sample

    sources, destinations, vertices, *_ = neighbor_sample(
        graph.offsets, graph.sources, targets, [fanout], csc=True, return_edge_id=False
    )
    return Block(vertices, len(targets), sources, destinations)


def make_loader(job: Job, graph: InEdges, targets: torch.Tensor, hop: Hop = pyg_lib_hop) -> Loader:
    """Samples where the graph is, and hands the batches over where the targets are."""
    device, seeds = targets.device, targets.to(graph.offsets.device)

    def moved(block: Block) -> Block:
        ends = block.sources.to(device), block.destinations.to(device)
        return Block(block.vertices, block.outputs, *ends)

    def epoch() -> Iterator[Batch]:
        shuffled = seeds[torch.randperm(len(seeds), device=seeds.device)]
        for batch in shuffled.split(job["train"]["batch_size"]):
            vertices = batch
            blocks: list[Block] = []
            for fanout in job["sampler"]["fanouts"]:
                blocks.insert(0, moved(hop(graph, vertices, fanout)))
                vertices = blocks[0].vertices
            edges = sum(len(block.sources) for block in blocks)
            yield Batch(vertices.to(device), batch.to(device), blocks, edges)

    return epoch


class Convolutions:
    """With `sparse`, GraphSAGE takes a sparse matrix, and so copies no row for each edge."""

    def __init__(self, job: Job, sparse: bool = True) -> None:
        self._attends = job["model"]["type"] == "gat"
        self._heads = job["model"].get("heads", 1)
        self._sparse = sparse and not self._attends

    def make(self, inputs: int, outputs: int, last: bool) -> torch.nn.Module:
        if not self._attends:
            return nn.SAGEConv(inputs, outputs)
        width = outputs if last else outputs // self._heads
        return nn.GATConv(inputs, width, self._heads, concat=not last)

    def apply(
        self, layer: torch.nn.Module, block: Block, rows: torch.Tensor, last: bool
    ) -> torch.Tensor:
        if self._sparse:
            edges = torch.sparse_csr_tensor(
                index2ptr(block.destinations, block.outputs),
                block.sources,
                rows.new_ones(len(block.sources)),
                size=(block.outputs, len(rows)),
            )
        else:
            edges = torch.stack([block.sources, block.destinations])
        return layer((rows, rows[: block.outputs]), edges)
