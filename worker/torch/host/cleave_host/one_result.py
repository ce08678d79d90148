"""Makes dropout and batch norm inside a module give one result on any number of workers.

Dropout's masks become hashes of what each row stands for, as those of Cleave's own layers are, and
batch norm takes its statistics over the rows of all workers.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from cleave_host.block import Block

AllReduce = Callable[[torch.Tensor], torch.Tensor]


class Rows(Enum):
    DESTINATIONS = "destinations"
    SOURCES = "sources"
    EDGES = "edges"
    OTHER = "other rows"


def _mix(x: torch.Tensor) -> torch.Tensor:
    """SplitMix64's output function. PyTorch has only signed integers, whose products wrap alike."""
    for shift, factor in ((30, -0x40A7B892E31B1A47), (27, -0x6B2FB644ECCEEE15), (31, 1)):
        x = (x ^ ((x >> shift) & (2 ** (64 - shift) - 1))) * factor
    return x


def _ranks(destinations: torch.Tensor) -> torch.Tensor:
    """Each edge's place among its destination's, which no layout changes."""
    ordered, order = destinations.sort(stable=True)
    places = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(places).scatter_(0, order, places)


class _SumOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, all_reduce: AllReduce) -> torch.Tensor:
        context.all_reduce = all_reduce
        return all_reduce(values)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.all_reduce(gradient), None


class OneResult(TorchFunctionMode):
    """Intercepts a module's training passes. The first one must be on a trial block."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        # What the rows were in each intercepted call of the trial. Real counts may coincide.
        self.dropouts: list[Rows] = []
        self.batch_norms: list[Rows] = []
        self._learned = False
        # PyG's layers may add and remove self-loops before they pass messages.
        self._hooks = [
            getattr(own, register)(self._note_edges)
            for own in module.modules()
            for register in (
                "register_propagate_forward_pre_hook",
                "register_edge_update_forward_pre_hook",
            )
            if hasattr(own, register)
        ]

    def during(
        self, block: Block, key: int, all_reduce: AllReduce | None, *, counts: bool = True
    ) -> "OneResult":
        """Prepares a pass. Without `all_reduce`, batch norm uses its running statistics."""
        self._block, self._key, self._all_reduce, self._counts = block, key, all_reduce, counts
        self._edge_index: torch.Tensor | None = None
        self._dropouts_done = 0
        return self

    def end_trial(self) -> None:
        self._learned = True
        if Rows.EDGES not in self.dropouts:
            for hook in self._hooks:
                hook.remove()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.dropout:
            function = self._dropout
        elif function is functional.batch_norm:
            function = self._batch_norm
        return function(*args, **(kwargs or {}))

    def _note_edges(self, _: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(inputs[0], torch.Tensor) and inputs[0].layout == torch.strided:
            self._edge_index = inputs[0]

    def _edge_destinations(self) -> torch.Tensor:
        return (self._block.edge_index if self._edge_index is None else self._edge_index)[1]

    def _rows_of(self, x: torch.Tensor, expected: list[Rows]) -> Rows:
        counts = {
            Rows.DESTINATIONS: self._block.destinations,
            Rows.SOURCES: len(self._block.x),
            Rows.EDGES: len(self._edge_destinations()),
        }
        fitting = (rows for rows in expected or counts if x.shape[:1] == (counts.get(rows),))
        return next(fitting, Rows.OTHER)

    def _dropout(
        self, x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> torch.Tensor:
        if not training or not 0 < p < 1:
            return functional.dropout(x, p, training, inplace)
        call = self._dropouts_done
        self._dropouts_done += 1
        rows = self._rows_of(x, self.dropouts[call : call + 1])
        if not self._learned:
            self.dropouts.append(rows)
        ids = self._block.ids
        if rows is Rows.OTHER or ids is None or (rows is Rows.SOURCES and len(ids) < len(x)):
            return functional.dropout(x, p, training, inplace)
        keys = _mix(_mix(ids + self._key) + call)
        if rows is Rows.EDGES:
            destinations = self._edge_destinations()
            # A layer for one `x` may add loops at other sources, whose rows are dropped anyway.
            keys = _mix(keys[destinations.clamp(max=len(keys) - 1)] + _ranks(destinations))
        columns = torch.arange(x.shape[1:].numel(), device=x.device)
        uniform = _mix(keys[: len(x), None] + columns) & (2**32 - 1)
        mask = (uniform >= int(p * 2**32)).view(x.shape) / (1 - p)
        return x.mul_(mask) if inplace else x * mask.to(x.dtype)

    def _batch_norm(
        self,
        x: torch.Tensor,
        running_mean: torch.Tensor | None,
        running_var: torch.Tensor | None,
        weight: torch.Tensor | None = None,
        bias: torch.Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> torch.Tensor:
        if training and not self._learned:
            self.batch_norms.append(self._rows_of(x, []))
        if not training or self._all_reduce is None:
            return functional.batch_norm(
                x, running_mean, running_var, weight, bias, running_mean is None, momentum, eps
            )
        rows = x.movedim(1, -1).reshape(-1, x.shape[1])
        share = float(self._counts)
        own = torch.cat([rows.sum(0), rows.new_full((1,), len(rows))]) * share
        sums = _SumOverWorkers.apply(own, self._all_reduce)
        count = max(sums[-1].item(), 1)
        mean = sums[:-1] / count
        squares = _SumOverWorkers.apply((rows - mean).square().sum(0) * share, self._all_reduce)
        if running_mean is not None and running_var is not None and count > 1:
            running_mean.lerp_(mean.detach(), momentum)
            running_var.lerp_(squares.detach() / (count - 1), momentum)
        out = (x.movedim(1, -1) - mean) * (squares / count + eps).rsqrt()
        out = out if weight is None else out * weight
        return (out if bias is None else out + bias).movedim(-1, 1)
