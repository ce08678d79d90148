"""Trains stock PyG and DGL models through Cleave's loaders, and times those beside their own."""

import json
import statistics
import subprocess
import sys
from collections.abc import Collection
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
LIBRARIES = ("PyG", "DGL")
# The names that --only takes, such as dgl-reference.
CASES = {
    f"{library.lower()}-{case}": (library, case)
    for library in LIBRARIES
    for case in ("accuracy", "photo", "reference")
}
# Of Cleave's loader over the library's: what it must reach, and its aim.
SPEEDS = {"pyg-photo": (1, None), "dgl-reference": (1, 1.5)}
SPEED_HEADER = [
    "Library",
    "Graph",
    "Its loader (ms a batch)",
    "Cleave's",
    "Without the cache",
    "Speed",
]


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


class Comparison:
    """Collects the rows of both tables, and what is judged."""

    def __init__(self, server: str, rounds: int) -> None:
        self._server, self._rounds = server, rounds
        self._accuracies: list[list[str]] = []
        self._times: list[list[str]] = []
        self._targets: list[Target] = []
        self._figures: dict[str, Any] = {}

    def train(self, library: str, photo: Path) -> None:
        scores = ask(library, "accuracy", photo, PHOTO_JOB, self._server, tuned=True)
        self._figures[library] = scores
        means = [
            f"{statistics.mean(own):.1f} ± {statistics.stdev(own):.1f}" for own in scores.values()
        ]
        self._accuracies.append([library, *means])
        ours = [statistics.mean(scores["cleave"])]
        self._targets.append(
            Target(f"{library}'s accuracy, %", ours, "at least", LEAST_ACCURACY, ".1f")
        )

    def time(self, case: str, title: str, folder: Path, job: Any, *, tuned: bool) -> None:
        library, _ = CASES[case]
        title += ", tuned" if tuned else ", stock"
        name = f"{library}, {title}"
        job = job | {"rounds": self._rounds}
        timed = self._figures[name] = ask(library, "speed", folder, job, self._server, tuned=tuned)
        seconds, edges = timed["seconds"], timed["edges"]
        milliseconds = [f"{1000 * statistics.median(own):.1f}" for own in seconds.values()]
        speed = ratios(seconds["own"], seconds["cleave"])
        self._times.append([library, title, *milliseconds, spread(speed)])
        self._targets.append(edges_agree(edges["cleave"], {name: edges["own"]}))
        if case in SPEEDS:
            least, aim = SPEEDS[case]
            self._targets.append(Target(f"Speed over {name}", speed, "at least", least, aim=aim))

    def outcome(self) -> Outcome:
        tables = (
            (["Library", "Its loader (%)", "Cleave's (%)"], self._accuracies),
            (SPEED_HEADER, self._times),
        )
        parts = [table(header, rows) for header, rows in tables if rows]
        return judge(parts, self._figures, self._targets)


def run(data: Path, graph: Path, rounds: int, only: Collection[str]) -> Outcome:
    photo = data / "amazon_photo"
    with fresh_cleave() as cleave, cleave.cluster(1, *ON_CPU) as cluster:
        comparison = Comparison(cluster.address, rounds)
        for name in only:
            library, case = CASES[name]
            if case == "accuracy":
                comparison.train(library, photo)
            elif case == "photo":
                for tuned in (False, True):
                    comparison.time(name, "Amazon Photo", photo, PHOTO_JOB, tuned=tuned)
            else:
                comparison.time(name, "Reference graph", graph, LARGE_JOB, tuned=True)
    return comparison.outcome()
