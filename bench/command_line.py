"""What the benchmarks' commands share: their argument types, and how they end."""

import argparse
import json
import math
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.outcome import Outcome


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def graph_scale(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def output_file(text: str) -> Path:
    """Checked at once, rather than after minutes of measuring."""
    if Path(text).is_dir() or not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a file in a folder that exists")
    return Path(text)


def conclude(benchmark: Callable[[], Outcome], machine: str, json_file: Path | None) -> int:
    """Runs a benchmark and shows its outcome. Returns the exit status."""
    try:
        outcome = benchmark()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stderr or ''}bench: {error}")
    print(f"{outcome.markdown}\n\nMeasured on {machine}.")
    if json_file:
        figures = {"machine": machine, **outcome.figures, "misses": outcome.misses}
        json_file.write_text(json.dumps(figures, indent=2) + "\n")
    for miss in outcome.misses:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if outcome.misses else 0
