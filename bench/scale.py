"""How importing and training grow when the generated graph grows tenfold."""

import statistics
from pathlib import Path

from bench import reference_graph
from bench.jobs import amended, reference_job
from bench.outcome import Outcome, progress, table
from bench.processes import GIB, summed_pss
from bench.programs import ON_CPU, fresh_cleave
from bench.targets import Target, judge, ratios, spread
from bench.turns import COOL_DOWN_STEPS, WARM_UP_STEPS, Turn

GROWTH = 10
NAME = "reference"
IMPORT_TIME, EDGE_TIME = "Import time (s)", "Time for each sampled edge (ns)"
IMPORT_MEMORY, TRAINING_MEMORY = "Peak memory, importing (GiB)", "Peak memory, training (GiB)"
GROWTH_LIMITS = {IMPORT_TIME: 12, IMPORT_MEMORY: 12, TRAINING_MEMORY: 12, EDGE_TIME: 1.5}


def measure_times(graph: Path, steps: int, seed: int) -> dict[str, float]:
    job = reference_job(NAME, WARM_UP_STEPS + steps + COOL_DOWN_STEPS)
    with fresh_cleave() as cleave:
        imported = cleave.import_dataset(graph, NAME)
        report, _ = cleave.train(amended(job, train={"seed": seed}), *ON_CPU)
    turn = Turn.of(job, report, steps)
    per_edge = statistics.mean(turn.timed_seconds) / turn.edges_per_step
    return {IMPORT_TIME: imported.seconds, EDGE_TIME: 1e9 * per_edge}


def measure_memory(graph: Path, steps: int) -> dict[str, float]:
    with fresh_cleave() as cleave:
        imported = cleave.import_dataset(graph, NAME, gauge=summed_pss)
        _, trained = cleave.train(reference_job(NAME, steps), *ON_CPU, gauge=summed_pss)
    return {IMPORT_MEMORY: imported.peak_bytes / GIB, TRAINING_MEMORY: trained.peak_bytes / GIB}


def run(large: float, rounds: int, steps: int) -> Outcome:
    small = large / GROWTH
    graphs = {scale: reference_graph.cached(scale) for scale in (small, large)}
    results: dict[float, dict[str, list[float]]] = {
        scale: {measure: [] for measure in GROWTH_LIMITS} for scale in graphs
    }

    def record(scale: float, measured: dict[str, float]) -> None:
        for measure, value in measured.items():
            progress(f"scale {scale:g}: {measure} {value:.2f}")
            results[scale][measure].append(value)

    for scale, graph in graphs.items():
        record(scale, measure_memory(graph, steps))
    for seed in range(rounds):
        for scale, graph in graphs.items():
            record(scale, measure_times(graph, steps, seed))

    rows, targets = [], []
    for measure, limit in GROWTH_LIMITS.items():
        before, after = results[small][measure], results[large][measure]
        rows.append([measure, spread(before), spread(after)])
        title = f"{measure.partition(' (')[0]}: growth"
        targets.append(Target(title, ratios(after, before), "at most", limit))
    header = ["Measure", f"Scale {small:g}", f"Scale {large:g}"]
    return judge([table(header, rows)], {"scales": results}, targets)
