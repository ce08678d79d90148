"""Benchmarks of Cleave against its peers. Each exits 1 if it misses a target."""

import argparse
import statistics
import sys
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

from bench import (
    accuracy,
    append,
    budget,
    ddp,
    defaults,
    edge_tasks,
    embeddings,
    encoders,
    forecasts,
    growth,
    inference,
    layouts,
    loaders,
    published,
    reference_graph,
    scale,
    shards,
    speed,
    unequal,
    whole_commands,
)
from bench.chart import bar_chart
from bench.command_line import conclude, graph_scale, output_file, positive
from bench.outcome import Outcome, describe_machine
from bench.synthetic import REFERENCE_SCALE
from bench.turns import CLEAVE

ON_REAL_GRAPHS = {"layouts": layouts, "infer": inference}
SCALE_HELP = "of the generated graph; 1 is 2.4 million vertices (default %(default)s)"


def add_turns(command: argparse.ArgumentParser, rounds: int) -> None:
    command.add_argument(
        "--rounds", type=positive, default=rounds, help="turns of each (default %(default)s)"
    )
    command.add_argument("--steps", type=positive, default=10, help="timed a turn (default 10)")


def add_only(
    command: argparse.ArgumentParser, names: Collection[str], usual: Collection[str] = ()
) -> None:
    """Without --only, those in `usual` run, or all if it is empty."""
    others = [name for name in names if usual and name not in usual]
    command.add_argument(
        "--only",
        nargs="+",
        choices=names,
        default=list(usual or names),
        metavar="NAME",
        help="of %(choices)s" + (f"; by default all but {', '.join(others)}" if others else ""),
    )


def add_graph(command: argparse.ArgumentParser) -> None:
    graph = command.add_mutually_exclusive_group()
    graph.add_argument(
        "graph",
        type=Path,
        nargs="?",
        metavar="GRAPH_DIR",
        help="nodes.parquet, edges.parquet and dataset.yaml; by default a generated graph",
    )
    graph.add_argument("--scale", type=graph_scale, default=REFERENCE_SCALE, help=SCALE_HELP)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    commands = parser.add_subparsers(dest="benchmark", required=True)

    def add_command(name: str, module: ModuleType) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.add_argument("--json", type=output_file, metavar="FILE", help="save the figures")
        return command

    command = add_command("accuracy", accuracy)
    command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds the datasets' folders")
    command.add_argument("--seeds", type=positive, default=5, help="runs to average (default 5)")
    command.add_argument("--only", choices=accuracy.DATASETS, help="one dataset instead of all")

    command = add_command("defaults", defaults)
    command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds the datasets' folders")
    command.add_argument("--seeds", type=positive, default=3, help="runs to average (default 3)")
    add_only(command, defaults.DATASETS)

    command = add_command("edges", edge_tasks)
    command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds the datasets' folders")
    command.add_argument("--seeds", type=positive, default=3, help="runs to average (default 3)")

    command = add_command("forecasts", forecasts)
    command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds the datasets' folders")
    command.add_argument("--seeds", type=positive, default=3, help="runs to average (default 3)")
    add_only(command, forecasts.CASES)

    command = add_command("published", published)
    command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds the datasets' folders")
    add_only(command, published.CASES)

    command = add_command("encoders", encoders)
    command.add_argument(
        "--rows", type=positive, default=100_000, help="of the smaller table (default %(default)s)"
    )

    command = add_command("growth", growth)
    add_only(command, growth.COMPARISONS)

    command = add_command("speed", speed)
    add_graph(command)
    add_turns(command, rounds=3)
    add_only(command, speed.COMPARISONS, speed.DEFAULT_COMPARISONS)
    command.add_argument("--chart", type=output_file, metavar="FILE", help="draw step times as SVG")

    command = add_command("commands", whole_commands)
    add_graph(command)
    command.add_argument("--rounds", type=positive, default=3, help="turns of each (default 3)")
    add_only(command, whole_commands.COMPARISONS)

    command = add_command("scale", scale)
    command.add_argument(
        "--scale", type=graph_scale, default=1.0, help="of the larger graph (default 1)"
    )
    add_turns(command, rounds=2)

    command = add_command("budget", budget)
    command.add_argument("--scale", type=graph_scale, default=1.0, help=SCALE_HELP)
    command.add_argument(
        "--memory",
        type=budget.byte_size,
        metavar="SIZE",
        help="each daemon's budget, such as 512MiB; by default a sixteenth of the graph",
    )
    command.add_argument("--steps", type=positive, default=20, help="to train (default 20)")
    command.add_argument("--evaluate", action="store_true", help="also evaluate at the end")

    command = add_command("embeddings", embeddings)
    command.add_argument(
        "--vertices", type=positive, default=embeddings.VERTICES, help="(default %(default)s)"
    )
    command.add_argument(
        "--memory",
        type=budget.byte_size,
        default="2GiB",
        metavar="SIZE",
        help="each daemon's budget (default %(default)s)",
    )
    command.add_argument("--steps", type=positive, default=20, help="to train (default 20)")
    command.add_argument(
        "--checkpoint", action="store_true", help="also take one, of four times the table's size"
    )

    for name, suite in ON_REAL_GRAPHS.items():
        command = add_command(name, suite)
        command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds the datasets")
        add_graph(command)
        add_only(command, suite.COMPARISONS)

    command = add_command("loaders", loaders)
    command.add_argument("data", type=Path, metavar="DATA_DIR", help="holds amazon_photo")
    add_graph(command)
    add_only(command, loaders.CASES)
    command.add_argument("--rounds", type=positive, default=9, help="turns of each (default 9)")

    command = add_command("ddp", ddp)
    add_graph(command)
    add_turns(command, rounds=3)
    command.add_argument(
        "--mbits",
        type=positive,
        nargs="+",
        default=ddp.MEGABITS,
        help="of the link each way, in Mbit/s, beside no limit (default %(default)s)",
    )

    command = add_command("shards", shards)
    add_graph(command)
    command.add_argument("--rounds", type=positive, default=3, help="turns of each (default 3)")
    command.add_argument(
        "--mbits", type=positive, default=200, help="of each shard's link (default %(default)s)"
    )

    add_graph(add_command("unequal", unequal))
    add_graph(add_command("append", append))

    summary = "Generates graphs ahead of the benchmarks that use them, and prints their folders."
    command = commands.add_parser("graph", help=summary, description=summary)
    command.add_argument("scales", type=graph_scale, nargs="+", metavar="SCALE")

    arguments = parser.parse_args()
    if arguments.benchmark == "speed" and arguments.chart and "step" not in arguments.only:
        parser.error("--chart needs the comparison step")
    if getattr(arguments, "graph", None) and not (arguments.graph / "nodes.parquet").is_file():
        parser.error(f"{arguments.graph} has no nodes.parquet")
    for name in layouts.DATASETS if arguments.benchmark in ON_REAL_GRAPHS else ():
        if not (arguments.data / name).is_dir():
            parser.error(f"{arguments.data} has no folder {name}")
    return arguments


def run_speed(arguments: argparse.Namespace, graph: Path) -> Outcome:
    outcome = speed.run(graph, arguments.rounds, arguments.steps, arguments.only)
    if arguments.chart and (rounds := outcome.figures["step"].get("step_seconds")):
        seconds = {name: statistics.median(own) for name, own in rounds.items()}
        title = "Time for a GraphSAGE step (shorter is better)"
        arguments.chart.write_text(bar_chart(title, seconds, CLEAVE))
    return outcome


def run(arguments: argparse.Namespace) -> Outcome:
    if arguments.benchmark == "accuracy":
        return accuracy.run(arguments.data, arguments.seeds, arguments.only)
    if arguments.benchmark == "defaults":
        return defaults.run(arguments.data.resolve(), arguments.seeds, arguments.only)
    if arguments.benchmark == "edges":
        return edge_tasks.run(arguments.data.resolve(), arguments.seeds)
    if arguments.benchmark == "forecasts":
        return forecasts.run(arguments.data.resolve(), arguments.seeds, arguments.only)
    if arguments.benchmark == "published":
        return published.run(arguments.data.resolve(), arguments.only)
    if arguments.benchmark == "encoders":
        return encoders.run(arguments.rows)
    if arguments.benchmark == "growth":
        return growth.run(arguments.only)
    if arguments.benchmark == "scale":
        return scale.run(arguments.scale, arguments.rounds, arguments.steps)
    if arguments.benchmark == "embeddings":
        return embeddings.run(
            arguments.vertices, arguments.memory, arguments.steps, arguments.checkpoint
        )
    if arguments.benchmark == "budget":
        return budget.run(arguments.scale, arguments.memory, arguments.steps, arguments.evaluate)
    graph = arguments.graph or reference_graph.cached(arguments.scale)
    if arguments.benchmark == "layouts":
        return layouts.run(arguments.data, graph, arguments.only)
    if arguments.benchmark == "infer":
        return inference.run(arguments.data, graph, arguments.only)
    if arguments.benchmark == "commands":
        return whole_commands.run(graph.resolve(), arguments.rounds, arguments.only)
    if arguments.benchmark == "loaders":
        return loaders.run(
            arguments.data.resolve(), graph.resolve(), arguments.rounds, arguments.only
        )
    if arguments.benchmark == "ddp":
        return ddp.run(graph.resolve(), arguments.rounds, arguments.steps, arguments.mbits)
    if arguments.benchmark == "shards":
        return shards.run(graph.resolve(), arguments.rounds, arguments.mbits)
    if arguments.benchmark == "unequal":
        return unequal.run(graph.resolve())
    if arguments.benchmark == "append":
        return append.run(graph.resolve())
    return run_speed(arguments, graph)


def main() -> int:
    arguments = parse_arguments()
    if arguments.benchmark == "graph":
        for size in arguments.scales:
            print(reference_graph.cached(size))
        return 0
    return conclude(lambda: run(arguments), describe_machine(), arguments.json)


if __name__ == "__main__":
    sys.exit(main())
