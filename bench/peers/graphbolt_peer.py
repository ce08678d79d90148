"""GraphBolt's pipeline, feeding DGL's layers."""

from collections.abc import Iterator

import dgl
import torch
from dgl import graphbolt

from bench.jobs import Job
from bench.peers import dgl_peer
from bench.peers.training import Batch, Loader

Convolutions = dgl_peer.Convolutions


def make_graph(
    sources: torch.Tensor, destinations: torch.Tensor, count: int
) -> graphbolt.FusedCSCSamplingGraph:
    # GraphBolt's own datasets have 32-bit ids too.
    graph = dgl_peer.make_graph(sources.int(), destinations.int(), count)
    offsets, sources, _ = graph.adj_tensors("csc")
    return graphbolt.fused_csc_sampling_graph(offsets, sources)


def make_loader(job: Job, graph: graphbolt.FusedCSCSamplingGraph, targets: torch.Tensor) -> Loader:
    dgl.seed(job["train"]["seed"])
    graphbolt.seed(job["train"]["seed"])
    items = graphbolt.ItemSet(targets.int(), names="seeds")
    seeds = graphbolt.ItemSampler(items, batch_size=job["train"]["batch_size"], shuffle=True)
    # GraphBolt lists fanouts from the input layer inward.
    loader = graphbolt.DataLoader(seeds.sample_neighbor(graph, job["sampler"]["fanouts"][::-1]))

    def epoch() -> Iterator[Batch]:
        return (dgl_peer.batch_of(data.input_nodes, data.seeds, data.blocks) for data in loader)

    return epoch
