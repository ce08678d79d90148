"""The engine alone on one GPU, against PyG and against the GPU's bandwidth and arithmetic.

Needs only numpy, PyTorch and PyG. Exits 1 if it misses its target.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from bench import synthetic
from bench.command_line import conclude, graph_scale, output_file, positive
from bench.floor import Limits, measure_limits
from bench.jobs import Report, reference_job
from bench.outcome import Outcome, describe_machine, progress, table
from bench.peers.pyg_resident import ResidentPyG
from bench.targets import Target, edges_agree, judge, ratios, spread

# The one with a target goes first, in case time runs out.
PRECISIONS = ("tf32", "fp32", "bf16")
ENGINE = "Cleave"
LEAST_TF32_SPEEDUP = 5
FLOOR_AIM = 2


def write_raw(graph: synthetic.Graph, folder: Path) -> None:
    offsets, sources = graph.in_edges()
    files = {
        "offsets": (offsets, "<i8"),
        "sources": (sources, "<i4"),
        "features": (graph.features, "<f4"),
        "labels": (graph.labels, "<i4"),
        "splits": (graph.splits + 1, "u1"),
    }
    for name, (values, kind) in files.items():
        np.asarray(values, kind).tofile(folder / f"{name}.bin")


def step_ms(report: Report) -> float:
    """After a fifth of the steps. Not the median, as one step may do or await several's work."""
    steps = report["steps"]
    return 1000 * statistics.fmean(step["seconds"] for step in steps[len(steps) // 5 :])


def take_turns(
    arguments: argparse.Namespace, folder: str, pyg: ResidentPyG, precision: str
) -> dict[str, list[Report]]:
    job = reference_job(folder, arguments.steps)
    # The program trains the same job on write_raw's files. It prints, as JSON, a report's `steps`
    # and `counters.sampled_edges`, and the least work of a step, `floor_bytes` and `floor_flops`.
    command = [arguments.engine, folder, arguments.device, precision, str(arguments.steps)]
    reports: dict[str, list[Report]] = {}
    for index in range(arguments.rounds):
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        for name, report in {ENGINE: json.loads(output), **pyg.train(job, precision)}.items():
            progress(f"{precision}, round {index + 1}, {name}: {step_ms(report):.2f} ms")
            reports.setdefault(name, []).append(report)
    return reports


def describe_floor(report: Report, times: list[float], limits: Limits) -> tuple[str, float]:
    """A paragraph, and the floor in milliseconds. A GPU can move bytes while it multiplies."""
    moving = 1000 * report["floor_bytes"] / limits.bytes_per_second
    multiplying = 1000 * report["floor_flops"] / limits.flops_per_second
    floor = max(moving, multiplying)
    return (
        f"A step must move {report['floor_bytes'] / 1e6:,.0f} MB, which takes {moving:.3f} ms at "
        f"the {limits.bytes_per_second / 1e9:,.0f} GB/s of a copy. It must do "
        f"{report['floor_flops'] / 1e9:,.1f} GFLOP, which takes {multiplying:.3f} ms at the "
        f"{limits.flops_per_second / 1e12:,.2f} TFLOP/s of a large GEMM. So the floor is "
        f"{floor:.3f} ms. Cleave takes {spread([ms / floor for ms in times])} times that; "
        f"the aim is {FLOOR_AIM}."
    ), floor


def compare(precision: str, reports: dict[str, list[Report]], limits: Limits) -> Outcome:
    times = {name: [step_ms(report) for report in own] for name, own in reports.items()}
    edges = {
        name: own[0]["counters"]["sampled_edges"] / len(own[0]["steps"])
        for name, own in reports.items()
    }
    losses = {name: own[0]["steps"][-1]["loss"] for name, own in reports.items()}
    speedups = {name: ratios(own, times[ENGINE]) for name, own in times.items()}
    rows = [
        [name, spread(times[name]), spread(ratio), f"{edges[name]:,.0f}", f"{losses[name]:.2f}"]
        for name, ratio in speedups.items()
    ]
    header = [precision, "Mean step (ms)", "Relative to Cleave", "Edges a step", "Last loss"]

    floor, floor_ms = describe_floor(reports[ENGINE][0], times[ENGINE], limits)

    theirs = {name: count for name, count in edges.items() if name != ENGINE}
    targets = [edges_agree(edges[ENGINE], theirs)]
    if precision == "tf32":
        fastest = min(theirs, key=lambda name: statistics.median(speedups[name]))
        measure = f"Speed-up over {fastest}"
        targets.append(Target(measure, speedups[fastest], "at least", LEAST_TF32_SPEEDUP))
    figures = {"step_ms": times, "edges_per_step": edges, "floor_ms": floor_ms, **asdict(limits)}
    figures["stage_seconds"] = reports[ENGINE][0]["stages"]
    return judge([table(header, rows), floor], figures, targets)


def run(arguments: argparse.Namespace) -> Outcome:
    device = torch.device(arguments.device)
    progress("generating the graph")
    graph = synthetic.generate(arguments.scale)
    pyg = ResidentPyG(graph, device)
    outcomes: dict[str, Outcome] = {}
    with tempfile.TemporaryDirectory(prefix="cleave-bench-") as folder:
        write_raw(graph, Path(folder))
        for precision in arguments.precision or PRECISIONS:
            limits = measure_limits(device, precision)
            reports = take_turns(arguments, folder, pyg, precision)
            outcomes[precision] = compare(precision, reports, limits)
            # Shown and saved now, since a later precision may fail or run out of time.
            print(f"{outcomes[precision].markdown}\n", flush=True)
            figures = {name: own.figures for name, own in outcomes.items()}
            if arguments.json:
                arguments.json.write_text(json.dumps(figures, indent=2) + "\n")
    misses = [f"{name}: {miss}" for name, own in outcomes.items() for miss in own.misses]
    return Outcome("\n\n".join(pyg.notes), figures, misses)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.gpu", description=__doc__)
    parser.add_argument(
        "engine", type=Path, metavar="ENGINE_PROGRAM", help="trains the reference job on raw files"
    )
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="(default cuda)")
    parser.add_argument(
        "--scale",
        type=graph_scale,
        default=synthetic.REFERENCE_SCALE,
        help="of the generated graph (default %(default)s)",
    )
    parser.add_argument(
        "--precision", choices=PRECISIONS, action="append", help="repeatable (default all)"
    )
    parser.add_argument("--rounds", type=positive, default=3, help="turns of each (default 3)")
    parser.add_argument("--steps", type=positive, default=200, help="a turn (default 200)")
    parser.add_argument("--json", type=output_file, metavar="FILE", help="save the figures")
    arguments = parser.parse_args()
    if not arguments.engine.is_file():
        parser.error(f"there is no program {arguments.engine}")
    arguments.engine = arguments.engine.absolute()
    machine = describe_machine()
    if arguments.device == "cuda":
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no GPU; --device cpu runs without one")
        machine = f"one {torch.cuda.get_device_name()} and {machine}"
    return conclude(lambda: run(arguments), machine, arguments.json)


if __name__ == "__main__":
    sys.exit(main())
