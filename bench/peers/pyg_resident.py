"""PyG with its features on the device, in each way that might be its fastest there."""

import itertools

import numpy as np
import torch
from torch_geometric.typing import WITH_PYG_LIB

from bench import synthetic
from bench.jobs import Job, Report
from bench.peers import pyg_peer, training
from bench.peers.pyg_peer import InEdges
from bench.peers.torch_sampler import torch_hop

LAYOUTS = {"edge list": False, "sparse matrix": True}


class ResidentPyG:
    def __init__(self, graph: synthetic.Graph, device: torch.device) -> None:
        targets = np.flatnonzero(graph.splits == synthetic.SPLITS.index("train"))
        arrays = graph.features, graph.labels, targets
        self._vertices = training.Vertices(*(torch.from_numpy(a).to(device) for a in arrays))
        offsets, sources = map(torch.from_numpy, graph.in_edges())
        self._samplers: dict[str, tuple[InEdges, pyg_peer.Hop]] = {
            "torch sampler": (InEdges(offsets.to(device), sources.to(device)), torch_hop)
        }
        # What a reader of the figures should know.
        self.notes = [f"PyG's torch sampler is plain torch operations on the device ({device})."]
        if WITH_PYG_LIB:
            self._samplers["pyg-lib sampler"] = InEdges(offsets, sources), pyg_peer.pyg_lib_hop
            self.notes.append("pyg-lib, NeighborLoader's back end, samples on the CPU.")
        else:
            self.notes.append("pyg-lib, NeighborLoader's back end, is absent and was not timed.")

    def train(self, job: Job, precision: str) -> dict[str, Report]:
        """A report for each sampler with each layout of the edges."""
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        reports = {}
        for sampler, (layout, sparse) in itertools.product(self._samplers, LAYOUTS.items()):
            name = f"PyG, {sampler}, {layout}"
            try:
                reports[name] = self._train(job, sampler, sparse, bf16=precision == "bf16")
            except RuntimeError as error:
                # PyTorch lacks some sparse products in bf16. Any other failure is a real one.
                if not sparse or precision != "bf16":
                    raise
                note = f"{name} failed in bf16: {str(error).splitlines()[0]}"
                if note not in self.notes:
                    self.notes.append(note)
        return reports

    def _train(self, job: Job, sampler: str, sparse: bool, bf16: bool) -> Report:
        torch.manual_seed(job["train"]["seed"])
        graph, hop = self._samplers[sampler]
        loader = pyg_peer.make_loader(job, graph, self._vertices.targets, hop)
        convolutions, steps = pyg_peer.Convolutions(job, sparse), job["train"]["max_steps"]
        return training.train(job, self._vertices, loader, convolutions, steps, bf16)
