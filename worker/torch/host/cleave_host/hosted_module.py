"""One of a model's modules: how it is built, checked and run."""

import json
import random
import sys
from contextlib import nullcontext
from dataclasses import replace

import torch

from cleave_host.block import Block, trial_block
from cleave_host.building import build
from cleave_host.calling import choose_convention
from cleave_host.channel import Message, RefusalError
from cleave_host.loading import find_factory
from cleave_host.one_result import AllReduce, OneResult, Rows

# An evaluation may span the graph, so its edges are taken about this many values at a time.
MOST_EDGE_VALUES = 2**24


class HostedModule:
    def __init__(self, spec: Message, job: Message) -> None:
        self.name: str = spec["name"]
        self.in_width: int = spec["in_width"]
        self.out_width: int = spec["out_width"]
        self.device = torch.device(job["device"])
        self.rows_only: bool = spec["rows_only"]
        edge_width = 0 if self.rows_only else job["edge_width"]
        self.trial = trial_block(
            self.in_width, edge_width, job["edge_types"], rows_only=self.rows_only
        )
        # Why its results may depend on the number of workers, as ends of sentences.
        self.problems: list[str] = []

        factory = find_factory(self.name, job["allowed"])
        # During the trials, and afterwards if they show that it works in place.
        self._copies_inputs = True
        self._overwrites_inputs = False
        outs = []
        for _ in range(2):
            _seed_everything(spec["seed"])
            widths = (self.in_width, self.out_width)
            self.module = build(factory, widths, json.loads(spec["args"]), edge_width).eval()
            # This first call also gives lazy parameters their shapes.
            self.convention = choose_convention(self.module, self.trial)
            self.initial_state = self._copy_state()
            outs.append(self._call(self.trial, training=False))

        self.module.to(self.device)
        self.trial = self.trial.to(self.device)
        self.state = self.distinct_tensors()
        self._one_result = OneResult(self.module)
        self.updates_buffers = False
        with torch.no_grad():
            self._check(trains=job["trains"])
        self._copies_inputs = self._overwrites_inputs
        if not _same(*outs):
            self.problems.append("starts from weights that train.seed does not decide")

    @property
    def has_batch_norm(self) -> bool:
        return bool(self._one_result.batch_norms)

    @property
    def needs_source_ids(self) -> bool:
        return Rows.SOURCES in self._one_result.dropouts

    def named_tensors(self) -> dict[str, torch.Tensor]:
        state = self.module.state_dict(keep_vars=True)
        return {
            name: value
            for name, value in state.items()
            if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value)
        }

    def distinct_tensors(self) -> list[torch.Tensor]:
        return list({id(value): value for value in self.named_tensors().values()}.values())

    def train(
        self, block: Block, key: int, all_reduce: AllReduce | None, *, counts: bool = True
    ) -> torch.Tensor:
        if self.problems:
            # It is on one worker, and runs as in plain PyTorch. A resumed job repeats its steps.
            _seed_everything(key)
        mode = self._one_result.during(block, key, all_reduce, counts=counts)
        with mode if (mode.dropouts or mode.batch_norms) and not self.problems else nullcontext():
            out = self._call(block, training=True)
        if self.updates_buffers:
            self.state = self.distinct_tensors()  # It may have assigned new ones.
        return out

    def evaluate(self, block: Block) -> torch.Tensor:
        most = MOST_EDGE_VALUES // max(self.in_width, self.out_width) + 1
        if len(block.sources) <= most or self.problems:
            return self._call(block, training=False)
        wanted = torch.arange(most, len(block.sources), most, device=self.device)
        cuts = sorted({0, *torch.searchsorted(block.offsets, wanted).tolist(), block.destinations})
        parts = map(block.subset, cuts, cuts[1:])
        return torch.cat([self._call(part, training=False) for part in parts])

    def _call(self, block: Block, *, training: bool) -> torch.Tensor:
        if self.module.training != training:
            self.module.train(training)
        given = block.copied() if self._copies_inputs else block
        out = self.convention(self.module, given)
        self._overwrites_inputs |= self._copies_inputs and given.was_overwritten()
        if isinstance(out, torch.Tensor) and out.shape == (block.destinations, self.out_width):
            return out
        found = list(out.shape) if isinstance(out, torch.Tensor) else f"a {type(out).__name__}"
        advice = (
            "A layer that keeps its width needs model.input_layer and model.output_layer"
            if found == [block.destinations, self.in_width]
            else "A layer with several heads needs concat: false in its args, or a function that "
            "divides the width between them"
        )
        raise RefusalError(
            f"{self.name} was built for {self.out_width} outputs, and gave {found} for "
            f"{block.destinations} vertices. {advice}"
        )

    def _copy_state(self) -> list[torch.Tensor]:
        return [value.detach().clone() for value in self.distinct_tensors()]

    def _check(self, *, trains: bool) -> None:
        """Tries it whole and split between workers. The weights are overwritten afterwards."""
        for weight in filter(lambda own: isinstance(own, torch.nn.Parameter), self.state):
            # A gate that starts at zero would hide whatever lies behind it.
            weight.add_(torch.randn_like(weight), alpha=0.1)
        # Their largest degrees differ, which matters to a layer that pads neighbourhoods.
        parts = list(map(self.trial.subset, (0, 3, 4), (3, 4, self.trial.destinations)))
        whole = self._call(self.trial, training=False)
        if not _same(whole, self._call(self.trial, training=False)):
            self.problems.append("is random even in evaluation")
        elif not _same(whole, torch.cat([self._call(part, training=False) for part in parts])):
            self.problems.append(
                "gives a vertex a row that depends on what else is in its batch, as a layer does "
                "that counts its sources' degrees or normalises over all rows"
            )
        elif trains:
            self._check_training(parts)

    def _check_training(self, parts: list[Block]) -> None:
        before = self._copy_state()
        with self._one_result.during(self.trial, 0, None):
            self._call(self.trial, training=True)
        self._one_result.end_trial()
        self.state = self.distinct_tensors()
        changed = [old for old, new in zip(before, self.state, strict=True) if not _same(old, new)]
        self.updates_buffers = self.has_batch_norm or bool(changed)
        if not all(map(_same, self._trial_step(seed=1), self._trial_step(seed=2))):
            self.problems.append(
                "draws random numbers in training, other than by dropout on its vertices or edges"
            )
        elif not _same(
            self.train(self.trial, 0, None),
            torch.cat([self.train(part, 0, None) for part in parts]),
        ):
            self.problems.append("gives a vertex a row that depends on what else is in its batch")
        # Batch norm counts its batches in an integer.
        elif any(value.is_floating_point() for value in changed):
            self.problems.append("changes its buffers in training")
        elif {Rows.SOURCES, Rows.OTHER} & set(self._one_result.batch_norms):
            self.problems.append(
                "has batch norm over rows that several workers hold; model.layer.pre_norm is safe"
            )

    @torch.enable_grad()
    def _trial_step(self, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Its outputs and its inputs' gradient, for which it may compute its dropout again."""
        _seed_everything(seed)
        x = self.trial.x.clone().requires_grad_()
        out = self.train(replace(self.trial, x=x), 0, None)
        if out.requires_grad:
            out.square().sum().backward()
        self.module.zero_grad()
        return out.detach(), x.detach() if x.grad is None else x.grad


def _seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.shape != other.shape:
        return False
    return bool(torch.allclose(one.float(), other.float(), rtol=1e-3, atol=1e-4, equal_nan=True))
