"""The reference job, and the parts of a report that Cleave and the peers have in common."""

from pathlib import Path
from typing import Any

Job = dict[str, Any]
Report = dict[str, Any]

STAGES = ("sampling", "loading", "forward", "backward", "exchange", "update")
# The last step is always validated, so this many epochs between validations leaves only that one.
EVALUATE_AT_END = {"every": 1_000_000}


def reference_job(dataset: Path | str, steps: int) -> Job:
    return {
        "dataset": str(dataset),
        "model": {"type": "sage", "layers": 3, "hidden": 256, "dropout": 0.5},
        "sampler": {"fanouts": [15, 10, 5]},
        "train": {"epochs": steps, "max_steps": steps, "batch_size": 1024, "lr": 0.003, "seed": 0},
        "eval": {"every": 0},
    }


def amended(job: Job, **sections: dict[str, Any]) -> Job:
    """A copy of the job with these keys set in these sections."""
    return job | {name: job.get(name, {}) | keys for name, keys in sections.items()}
