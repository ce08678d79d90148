"""The engine alone on one GPU, against PyG and against the memory's bandwidth.

Needs only numpy, PyTorch and PyG. Exits 1 if it misses its target.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from bench import synthetic
from bench.command_line import conclude, graph_scale, output_file, positive
from bench.jobs import Report, reference_job
from bench.outcome import Outcome, describe_machine, progress, table
from bench.peers.pyg_resident import ResidentPyG
from bench.targets import Target, edges_agree, judge, ratios, spread

PRECISIONS = ("fp32", "tf32", "bf16")
ENGINE = "Cleave"
FLOOR_AIM = 2
# Far more than any cache holds.
COPY_BYTES = 2**30
# Copies are timed in runs, so that waiting for the device is a small part of the time.
COPY_RUNS, COPIES = 3, 10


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


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read and written in a second, in the fastest run of copies."""
    source = torch.ones(COPY_BYTES // 4, device=device)
    copy = torch.empty_like(source)
    seconds = []
    for _ in range(COPY_RUNS):
        started = time.perf_counter()
        for _ in range(COPIES):
            copy.copy_(source)
        # Reading a value waits for the device.
        copy[-1].item()
        seconds.append(time.perf_counter() - started)
    return 2 * COPIES * COPY_BYTES / min(seconds)


def step_ms(report: Report) -> float:
    """After a fifth of the steps. Not the median, as one step may do or await several's work."""
    steps = report["steps"]
    return 1000 * statistics.fmean(step["seconds"] for step in steps[len(steps) // 5 :])


def take_turns(
    arguments: argparse.Namespace, folder: str, pyg: ResidentPyG, precision: str
) -> dict[str, list[Report]]:
    job = reference_job(folder, arguments.steps)
    # The program trains the same job on write_raw's files. It prints, as JSON, a report's `steps`
    # and `counters.sampled_edges`, and `floor_bytes`: the least that a step must move.
    command = [arguments.engine, folder, arguments.device, precision, str(arguments.steps)]
    reports: dict[str, list[Report]] = {}
    for index in range(arguments.rounds):
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        for name, report in {ENGINE: json.loads(output), **pyg.train(job, precision)}.items():
            progress(f"{precision}, round {index + 1}, {name}: {step_ms(report):.2f} ms")
            reports.setdefault(name, []).append(report)
    return reports


def compare(precision: str, reports: dict[str, list[Report]], bandwidth: float) -> Outcome:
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

    floor_bytes = reports[ENGINE][0]["floor_bytes"]
    floor_ms = 1000 * floor_bytes / bandwidth
    floor = (
        f"A step must move {floor_bytes / 1e6:,.0f} MB, which takes {floor_ms:.3f} ms at the "
        f"{bandwidth / 1e9:,.0f} GB/s of a copy. Cleave takes "
        f"{spread([ms / floor_ms for ms in times[ENGINE]])} times that; the aim is {FLOOR_AIM}."
    )

    theirs = {name: count for name, count in edges.items() if name != ENGINE}
    targets = [edges_agree(edges[ENGINE], theirs)]
    if precision == "fp32":
        fastest = min(theirs, key=lambda name: statistics.median(speedups[name]))
        targets.append(Target(f"Speed-up over {fastest}", speedups[fastest], "at least", 3))
    figures = {"step_ms": times, "edges_per_step": edges, "floor_ms": floor_ms}
    return judge([table(header, rows), floor], figures, targets)


def run(arguments: argparse.Namespace) -> Outcome:
    device = torch.device(arguments.device)
    bandwidth = copy_bandwidth(device)
    progress("generating the graph")
    graph = synthetic.generate(arguments.scale)
    pyg = ResidentPyG(graph, device)
    with tempfile.TemporaryDirectory(prefix="cleave-bench-") as folder:
        write_raw(graph, Path(folder))
        outcomes = {
            precision: compare(precision, take_turns(arguments, folder, pyg, precision), bandwidth)
            for precision in PRECISIONS
        }
    return Outcome(
        "\n\n".join([*(outcome.markdown for outcome in outcomes.values()), *pyg.notes]),
        {"bytes_per_second": bandwidth, **{name: own.figures for name, own in outcomes.items()}},
        [f"{name}: {miss}" for name, own in outcomes.items() for miss in own.misses],
    )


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
