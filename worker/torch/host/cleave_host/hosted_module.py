"""One of a model's modules: how it is built, checked and run."""

import json
from contextlib import nullcontext

import torch

from cleave_host.block import Block, trial_block
from cleave_host.calling import choose_convention
from cleave_host.channel import Message, RefusalError
from cleave_host.loading import build, find_factory, seed_everything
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
        states = []
        for _ in range(2):
            seed_everything(spec["seed"])
            widths = (self.in_width, self.out_width)
            self.module = build(factory, widths, json.loads(spec["args"]), edge_width).eval()
            # This first call also gives lazy parameters their shapes.
            self.convention = choose_convention(self.module, self.trial)
            states.append(self._copy_state())
        self.initial_state = states[-1]
        if not all(map(_same, *states)):
            self.problems.append("starts from weights that train.seed does not decide")

        self.module.to(self.device)
        self.trial = self.trial.to(self.device)
        self.state = self.distinct_tensors()
        self._one_result = OneResult(self.module)
        self.updates_buffers = False
        with torch.no_grad():
            self._check(trains=job["trains"])

    @property
    def has_batch_norm(self) -> bool:
        return bool(self._one_result.batch_norms)

    @property
    def needs_source_ids(self) -> bool:
        return Rows.SOURCES in self._one_result.dropouts

    def named_tensors(self) -> dict[str, torch.Tensor]:
        state = self.module.state_dict(keep_vars=True)
        return {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}

    def distinct_tensors(self) -> list[torch.Tensor]:
        return list({id(value): value for value in self.named_tensors().values()}.values())

    def train(
        self, block: Block, key: int, all_reduce: AllReduce | None, *, counts: bool = True
    ) -> torch.Tensor:
        if self.problems:
            seed_everything(key)  # A resumed job then still repeats its steps.
        mode = self._one_result.during(block, key, all_reduce, counts=counts)
        with mode if mode.dropouts or mode.batch_norms else nullcontext():
            return self._call(block, training=True)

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
        out = self.convention(self.module, block)
        if isinstance(out, torch.Tensor) and out.shape == (block.destinations, self.out_width):
            return out
        found = list(out.shape) if isinstance(out, torch.Tensor) else f"a {type(out).__name__}"
        raise RefusalError(
            f"{self.name} was built for {self.out_width} outputs, and gave {found} for "
            f"{block.destinations} vertices. A layer with several heads needs concat: false in its "
            "args, or a function that divides the width between them"
        )

    def _copy_state(self) -> list[torch.Tensor]:
        return [value.detach().clone() for value in self.distinct_tensors()]

    def _check(self, *, trains: bool) -> None:
        """Tries it whole and split between two workers. The weights are overwritten afterwards."""
        for weight in self.module.parameters():
            # A gate that starts at zero would hide whatever lies behind it.
            weight.add_(torch.randn_like(weight), alpha=0.1)
        halves = [self.trial.subset(0, 3), self.trial.subset(3, self.trial.destinations)]
        whole = self._call(self.trial, training=False)
        if not _same(whole, self._call(self.trial, training=False)):
            self.problems.append("is random even in evaluation")
        elif not _same(whole, torch.cat([self._call(half, training=False) for half in halves])):
            self.problems.append(
                "gives a vertex a row that depends on what else is in its batch, as a layer does "
                "that counts its sources' degrees or normalises over all rows"
            )
        elif trains:
            self._check_training(halves)

    def _check_training(self, halves: list[Block]) -> None:
        before = self._copy_state()
        with self._one_result.during(self.trial, 0, None):
            whole = self._call(self.trial, training=True)
        self._one_result.end_trial()
        changed = [old for old, new in zip(before, self.state, strict=True) if not _same(old, new)]
        self.updates_buffers = self.has_batch_norm or bool(changed)
        seed_everything(1)
        if not _same(whole, self.train(self.trial, 0, None)):
            self.problems.append(
                "draws random numbers in training, other than by dropout on its vertices or edges"
            )
        elif not _same(whole, torch.cat([self.train(half, 0, None) for half in halves])):
            self.problems.append("gives a vertex a row that depends on what else is in its batch")
        # Batch norm counts its batches in an integer.
        elif any(value.is_floating_point() for value in changed):
            self.problems.append("changes its buffers in training")
        elif {Rows.SOURCES, Rows.OTHER} & set(self._one_result.batch_norms):
            self.problems.append(
                "has batch norm over rows that several workers hold; model.layer.pre_norm is safe"
            )


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.shape != other.shape:
        return False
    return bool(torch.allclose(one.float(), other.float(), rtol=1e-3, atol=1e-4, equal_nan=True))
