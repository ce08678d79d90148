"""Trains stock PyG and DGL models through Cleave's loaders, and times those beside their own."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench.accuracy import PHOTO_JOB
from bench.outcome import CORES, Outcome, progress, table
from bench.programs import ON_CPU, TUNING, fresh_cleave, required_variable, stock_variables
from bench.targets import Target, edges_agree, judge, ratios, spread

ROOT = Path(__file__).resolve().parents[1]
LEAST_ACCURACY = 92.2
# The reference job's batches, of which a turn takes the first few.
LARGE_JOB = {"sampler": {"fanouts": [15, 10, 5]}, "train": {"batch_size": 1024, "max_steps": 32}}


def ask(library: str, task: str, graph: Path, job: Any, server: str, *, tuned: bool) -> Any:
    python = sys.executable if library == "PyG" else required_variable("CLEAVE_DGL_PYTHON")
    variables = stock_variables() | (TUNING if tuned else {})
    variables |= {
        "CLEAVE_SERVER": server,
        "DGLBACKEND": "pytorch",
        "OMP_NUM_THREADS": str(CORES),
        "PYTHONPATH": f"{ROOT}:{ROOT / 'client/python'}",
    }
    progress(f"  {library}: {task} on {graph.name}")
    command = [python, "-m", "bench.peers.loaders", library, task, str(graph), json.dumps(job)]
    ran = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    return json.loads(ran.stdout.splitlines()[-1])


def run(data: Path, graph: Path) -> Outcome:
    photo = data / "amazon_photo"
    accuracies, times, targets, figures = [], [], [], {}
    with fresh_cleave() as cleave, cleave.cluster(1, *ON_CPU) as cluster:
        for library in ("PyG", "DGL"):
            scores = figures[library] = ask(
                library, "accuracy", photo, PHOTO_JOB, cluster.address, tuned=True
            )
            means = [
                f"{statistics.mean(own):.1f} ± {statistics.stdev(own):.1f}"
                for own in scores.values()
            ]
            accuracies.append([library, *means])
            targets.append(
                Target(
                    f"{library}'s accuracy, %",
                    [statistics.mean(scores["cleave"])],
                    "at least",
                    LEAST_ACCURACY,
                    ".1f",
                )
            )
            for name, folder, job, tuned in (
                ("Amazon Photo, stock", photo, PHOTO_JOB, False),
                ("Amazon Photo, tuned", photo, PHOTO_JOB, True),
                ("Reference graph, tuned", graph, LARGE_JOB, True),
            ):
                timed = figures[f"{library}, {name}"] = ask(
                    library, "speed", folder, job, cluster.address, tuned=tuned
                )
                seconds = timed["seconds"]
                milliseconds = [f"{1000 * statistics.median(own):.1f}" for own in seconds.values()]
                speed = ratios(seconds["own"], seconds["cleave"])
                times.append([library, name, *milliseconds, spread(speed)])
                targets.append(
                    edges_agree(
                        timed["edges"]["cleave"], {f"{library}, {name}": timed["edges"]["own"]}
                    )
                )
                if library == "PyG" and folder == photo:
                    targets.append(
                        Target(f"Speed over NeighborLoader, {name}", speed, "at least", 1)
                    )
    header = [
        "Library",
        "Graph",
        "Its loader (ms a batch)",
        "Cleave's",
        "Without the cache",
        "Speed",
    ]
    parts = [table(["Library", "Its loader (%)", "Cleave's (%)"], accuracies), table(header, times)]
    return judge(parts, figures, targets)
