"""Trains, saves and infers with more learned embeddings than two workers' budgets hold."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import safe_open

from bench.jobs import EVALUATE_AT_END, Job
from bench.outcome import Outcome, progress, table
from bench.processes import MIB, Run, high_water_mark, resident
from bench.programs import ON_CPU, ONE_THREAD, fresh_cleave
from bench.targets import Target, judge

NAME = "featureless"
VERTICES, WIDTH, WORKERS = 10_000_000, 64, 2
TABLE_BYTES_PER_VERTEX = 4 * WIDTH


def write_graph(folder: Path, vertices: int) -> Path:
    """Each vertex has one in-edge, from a random source, and no features."""
    folder.mkdir()
    ids = np.arange(vertices)
    sources = np.random.default_rng(0).integers(vertices, size=vertices)
    pq.write_table(pa.table({"id": ids}), folder / "nodes.parquet")
    pq.write_table(pa.table({"src": sources, "dst": ids}), folder / "edges.parquet")
    return folder


def link_job(budget: int, steps: int, checkpoint: bool) -> Job:
    train = {"epochs": steps, "max_steps": steps, "batch_size": 1024, "lr": 0.01}
    return {
        "dataset": NAME,
        "task": "link_prediction",
        "model": {"type": "sage", "layers": 1, "hidden": WIDTH, "embedding": WIDTH},
        "link": {"negatives": 1},
        "sampler": {"fanouts": [10]},
        "train": train if checkpoint else train | {"checkpoint_seconds": 0},
        "eval": EVALUATE_AT_END | {"metric": "roc_auc"},
        "parallel": {"workers": WORKERS, "partitioner": "hash", "shares": "even"},
        "resources": {"memory": f"{budget}B"},
    }


def check_saved(folder: Path, vertices: int) -> None:
    """The model has every vertex's learned embedding, and the results every vertex's output."""
    with safe_open(folder / "model.safetensors", "numpy") as model:
        names = [name for name in list(model.keys()) if name.startswith("embeddings.")]
        shapes = [model.get_slice(name).get_shape() for name in names]
    rows = pq.read_metadata(folder / "embeddings.parquet").num_rows
    if shapes != [[vertices, WIDTH]] or rows != vertices:
        raise SystemExit(f"bench: {folder} has tables of {shapes} and {rows} rows of results")


def memory_targets(
    idle: dict[str, int], peaks: dict[str, int], budget: int, table_bytes: int
) -> list[Target]:
    """A command has no idle size, so all its memory counts."""
    above_idle = {name: peak - idle.get(name, 0) for name, peak in peaks.items()}
    return [
        Target("The table over one budget", [table_bytes / budget], "at least", 1),
        *(
            Target(f"Peak above idle, in budgets: {name}", [size / budget], "at most", 1)
            for name, size in above_idle.items()
        ),
    ]


def run(vertices: int, budget: int, steps: int, checkpoint: bool) -> Outcome:
    runs: dict[str, Run] = {}
    with fresh_cleave() as cleave, cleave.cluster(WORKERS, *ON_CPU, *ONE_THREAD) as cluster:
        server = ("--server", cluster.address)
        idle = {name: resident(pid) for name, pid in cluster.pids.items()}
        graph = write_graph(cleave.folder / "graph", vertices)
        runs["cleave import"] = cleave.import_dataset(
            graph, NAME, *server, "--memory", f"{budget}B", gauge=high_water_mark
        )
        progress("imported")
        report, runs["cleave train"] = cleave.train(
            link_job(budget, steps, checkpoint), *server, gauge=high_water_mark
        )
        progress(f"trained in {runs['cleave train'].seconds:.0f} s")
        check_saved(cleave.results, vertices)
        # Only the saved model is needed from here on, and the rest takes much of the disk.
        cleave.timed("delete", "--job", cleave.last_job(*server), *server)
        (cleave.results / "embeddings.parquet").unlink()
        settings = (f"--set=parallel.workers={WORKERS}", f"--set=resources.memory={budget}B")
        runs["cleave infer"] = cleave.measured(
            *("infer", "--model", cleave.results, "--out", cleave.inferred),
            *(*server, *settings, "--set=parallel.partitioner=hash"),
            gauge=high_water_mark,
        )
        check_saved(cleave.inferred, vertices)
        peaks = {name: high_water_mark(pid) for name, pid in cluster.pids.items()}

    peaks |= {name: own.peak_bytes for name, own in runs.items()}
    table_bytes = vertices * TABLE_BYTES_PER_VERTEX
    memory = [
        [name, f"{idle[name] / MIB:,.0f}" if name in idle else "", f"{peak / MIB:,.0f}"]
        for name, peak in peaks.items()
    ]
    parts = [
        f"{vertices:,} vertices have a table of {table_bytes / MIB:,.0f} MiB, and twice that of "
        f"Adam's moments. Each daemon has {budget / MIB:,.0f} MiB.",
        "\n".join(f"- {decision}" for decision in report["decisions"]),
        table(["Process", "Idle (MiB)", "Peak (MiB)"], memory),
        table(
            ["Command", "Time (s)"], [[name, f"{own.seconds:.0f}"] for name, own in runs.items()]
        ),
    ]
    figures = {
        "budget_bytes": budget,
        "table_bytes": table_bytes,
        "idle": idle,
        "peaks": peaks,
        "seconds": {name: own.seconds for name, own in runs.items()},
        "step_seconds": [step["seconds"] for step in report["steps"]],
    }
    return judge(parts, figures, memory_targets(idle, peaks, budget, table_bytes))
