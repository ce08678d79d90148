"""Benchmarks of Cleave against its peers. Each exits 1 if it misses its target."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from bench import accuracy, speed
from bench.outcome import Outcome, describe_machine


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    commands = parser.add_subparsers(dest="benchmark", required=True)

    command = commands.add_parser("accuracy", help=accuracy.__doc__, description=accuracy.__doc__)
    command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds the datasets' folders")
    command.add_argument("--seeds", type=positive, default=5, help="runs to average (default 5)")
    command.add_argument("--only", choices=accuracy.DATASETS, help="one dataset instead of all")

    command = commands.add_parser("speed", help=speed.__doc__, description=speed.__doc__)
    command.add_argument(
        "graph",
        type=Path,
        nargs="?",
        metavar="GRAPH_DIR",
        help="nodes.parquet, edges.parquet and dataset.yaml; by default a generated graph",
    )
    command.add_argument("--rounds", type=positive, default=3, help="turns of each (default 3)")
    command.add_argument("--steps", type=positive, default=20, help="timed a turn (default 20)")

    for command in commands.choices.values():
        command.add_argument("--json", type=Path, metavar="FILE", help="also save the figures")
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> Outcome:
    if arguments.benchmark == "accuracy":
        return accuracy.run(arguments.data, arguments.seeds, arguments.only)
    return speed.run(arguments.graph, arguments.rounds, arguments.steps)


def main() -> int:
    arguments = parse_arguments()
    try:
        outcome = run(arguments)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stderr or ''}bench: {error}")
    machine = describe_machine()
    print(f"{outcome.markdown}\n\nMeasured on {machine}.")
    if arguments.json:
        figures = {"machine": machine, **outcome.figures, "misses": outcome.misses}
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")
    for miss in outcome.misses:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if outcome.misses else 0


if __name__ == "__main__":
    sys.exit(main())
