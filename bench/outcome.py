"""What a benchmark hands back, and how it is shown."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

CORES = len(os.sched_getaffinity(0))
Setting = TypeVar("Setting")


@dataclass(frozen=True)
class Outcome:
    markdown: str
    figures: dict[str, Any]
    misses: list[str]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def compare_each(
    comparisons: Mapping[str, tuple[str, Callable[[Setting], Outcome]]], setting: Setting
) -> Outcome:
    """Runs titled comparisons. A program that fails costs its own, not the figures of the rest."""
    sections, figures, misses = [], {}, []
    for name, (title, compare) in comparisons.items():
        progress(f"{name}:")
        started = time.monotonic()
        try:
            outcome = compare(setting)
        except subprocess.CalledProcessError as error:
            progress(error.stderr)
            failure = f"{error.cmd[0]} failed with status {error.returncode}"
            outcome = Outcome(f"Not measured: {failure}.", {}, [failure])
        progress(f"  took {time.monotonic() - started:.0f} s")
        sections.append(f"## {title}\n\n{outcome.markdown}")
        figures[name] = outcome.figures
        misses += [f"{name}: {miss}" for miss in outcome.misses]
    return Outcome("\n\n".join(sections), figures, misses)


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{CORES} cores of {model[1] if model else platform.machine()}"
