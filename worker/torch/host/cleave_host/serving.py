"""Answers the worker's requests. python_modules.cc makes them, and says where each array lies.

A module's shared file starts with its distinct tensors, packed as float32, and then has as many
values again for their gradients. The worker owns the weights, and writes them before each pass.
"""

import sys

import torch

from cleave_host.block import Block
from cleave_host.channel import Channel, Message
from cleave_host.hosted_module import HostedModule
from cleave_host.one_result import AllReduce
from cleave_host.shared_files import SharedFiles


def serve(channel: Channel, job: Message) -> None:
    """`job` is the first request, which describes the modules."""
    sys.path[:0] = job["paths"]
    torch.set_num_threads(job["threads"])
    if job["device"] != "cpu" and not torch.cuda.is_available():
        job["device"] = "cpu"
    files = SharedFiles()

    def all_reduce(values: torch.Tensor) -> torch.Tensor:
        shared = files.view(job["reduced"], len(values)).copy_(values)
        channel.send({"all_reduce": len(values)})
        channel.receive()
        return shared.to(values, copy=True)

    served = [Served(HostedModule(spec, job), spec["file"], files) for spec in job["modules"]]
    channel.send({"device": job["device"], "modules": [own.describe() for own in served]})
    while True:
        request = channel.receive()
        own = served[request["module"]]
        if request["pass"] == "backward":
            own.backward(request)
        elif request["pass"] == "training":
            own.train(request, all_reduce)
        else:
            own.evaluate(request)
        channel.send({})


class Served:
    """Moves a module's tensors to and from the shared memory, and keeps its autograd graph."""

    def __init__(self, hosted: HostedModule, file: int, files: SharedFiles) -> None:
        self._hosted = hosted
        self._files = files
        sizes = [value.numel() for value in hosted.state]
        weights, gradients = files.view([file, 0], 2, sum(sizes))
        self._weights, self._gradients = weights.split(sizes), gradients.split(sizes)
        for shared, initial in zip(self._weights, hosted.initial_state, strict=True):
            shared.copy_(initial.flatten())
        self._pass: tuple[torch.Tensor, torch.Tensor] | None = None

    def describe(self) -> Message:
        hosted = self._hosted
        first_names: dict[int, str] = {}
        tensors = [
            {
                "name": name,
                "shape": list(value.shape),
                "trained": isinstance(value, torch.nn.Parameter) and value.requires_grad,
                "first_name": first_names.setdefault(id(value), name),
            }
            for name, value in hosted.named_tensors().items()
        ]
        return {
            "tensors": tensors,
            "problems": hosted.problems,
            "has_batch_norm": hosted.has_batch_norm,
            "updates_buffers": hosted.updates_buffers,
            "needs_source_ids": hosted.needs_source_ids,
            "takes_edge_features": hosted.convention.edge_attr is not None,
            "takes_edge_types": hosted.convention.edge_type is not None,
        }

    @torch.no_grad()
    def evaluate(self, request: Message) -> None:
        self._load_weights()
        self._write(request["out"], self._hosted.evaluate(self._block(request)))

    def train(self, request: Message, all_reduce: AllReduce) -> None:
        self._load_weights()
        # A worker without destinations must still join batch norm's all-reduces. Few layers take
        # an empty block, so it runs the trial block, whose rows do not count.
        counts = request["destinations"] > 0
        block = self._block(request) if counts else self._hosted.trial
        block.x = block.x.detach().requires_grad_(request["wants_gradient"])
        out = self._hosted.train(block, request["key"], all_reduce, counts=counts)
        self._pass = block.x, out
        if counts:
            self._write(request["out"], out)
        if self._hosted.updates_buffers:
            for shared, value in zip(self._weights, self._hosted.state, strict=True):
                shared.copy_(value.detach().flatten())

    def backward(self, request: Message) -> None:
        assert self._pass is not None
        (x, out), self._pass = self._pass, None
        counts = request["destinations"] > 0
        if out.requires_grad:
            given = self._files.view(request["gradient"], *out.shape) if counts else out * 0
            out.backward(given.detach().to(out))
        for shared, value in zip(self._gradients, self._hosted.state, strict=True):
            if value.grad is None:
                shared.zero_()
            else:
                shared.copy_(value.grad.to_dense().flatten())
                value.grad = None
        if counts and x.requires_grad:
            self._write(request["in_gradient"], torch.zeros_like(x) if x.grad is None else x.grad)

    @torch.no_grad()
    def _load_weights(self) -> None:
        for value, shared in zip(self._hosted.state, self._weights, strict=True):
            value.copy_(shared.view(value.shape))

    def _write(self, place: list[int], values: torch.Tensor) -> None:
        self._files.view(place, *values.shape).copy_(values.detach())

    def _block(self, request: Message) -> Block:
        view, hosted = self._files.view, self._hosted
        destinations, edges = request["destinations"], request.get("edges", 0)
        block = Block(
            view(request["x"], request["rows"], hosted.in_width),
            torch.zeros(destinations + 1, dtype=torch.int64),
            torch.zeros(0, dtype=torch.int64),
        )
        if not hosted.rows_only:
            block.offsets = view(request["offsets"], destinations + 1, dtype=torch.int64)
            block.sources = view(request["sources"], edges, dtype=torch.int32).long()
        if "edge_features" in request:
            block.edge_attr = view(request["edge_features"], edges, request["edge_width"])
        if "edge_types" in request:
            block.edge_type = view(request["edge_types"], edges).long()
        elif hosted.convention.edge_type:
            block.edge_type = torch.zeros_like(block.sources)
        if "ids" in request:
            block.ids = view(request["ids"], request["id_count"], dtype=torch.int64)
        return block.to(hosted.device)
