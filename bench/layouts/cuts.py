"""Cuts and times of the partitioners, beside gpmetis."""

import re
import subprocess
from pathlib import Path

import numpy as np

from bench.layouts.setting import Setting
from bench.outcome import Outcome, progress, table
from bench.programs import required_variable
from bench.targets import Target, judge

PARTS = (4, 32)
METHODS = ("multilevel", "metis", "presample", "ldg", "spinner", "bytegnn", "dbh", "hdrf", "hep")


def write_for_gpmetis(setting: Setting, graph: Path, file: Path) -> int:
    """Returns the count of distinct undirected edges."""
    count, sources, destinations = setting.edges_of(graph)
    keys = np.concatenate([sources * count + destinations, destinations * count + sources])
    keys.sort()
    rows, columns = np.divmod(keys[np.diff(keys, prepend=-1) != 0], count)
    rows, columns = rows[rows != columns], columns[rows != columns]
    with file.open("w") as lines:
        print(count, len(rows) // 2, file=lines)
        for neighbors in np.split(columns + 1, rows.searchsorted(np.arange(1, count))):
            print(" ".join(map(str, neighbors.tolist())), file=lines)
    return len(rows) // 2


def run_gpmetis(file: Path, edges: int, parts: int) -> dict[str, float]:
    command: list[str | Path] = [required_variable("CLEAVE_GPMETIS"), file, str(parts)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (cut,), (seconds,) = (
        re.findall(rf"{key}:\s*([\d.]+)", printed) for key in ("Edgecut", "Partitioning")
    )
    return {"edge_cut": int(cut) / edges, "seconds": float(seconds)}


def compare(setting: Setting) -> Outcome:
    graphs = {name: setting.data / name for name in ("amazon_photo", "cnr-2000")}
    graphs["reference"] = setting.reference
    results, targets = {}, []
    for name, graph in graphs.items():
        file = setting.cleave.folder / "graph.metis"
        edges = write_for_gpmetis(setting, graph, file)
        for parts in PARTS:
            progress(case := f"{name}, {parts}")
            own = results[case] = {"gpmetis": run_gpmetis(file, edges, parts)}
            own |= {method: setting.partition(graph, method, parts) for method in METHODS}
            peer, ours = own["gpmetis"], own["multilevel"]
            most = round(100 * max(1.1 * peer["edge_cut"], peer["edge_cut"] + 0.005), 2)
            targets.append(
                Target(f"multilevel's cut, % ({case})", [100 * ours["edge_cut"]], "at most", most)
            )
            if name == "reference":
                speed = peer["seconds"] / ours["seconds"]
                targets.append(Target(f"multilevel's speed-up ({case})", [speed], "at least", 2))
    worst = max(own[method]["vertex_balance"] for own in results.values() for method in METHODS)
    targets.append(Target("Worst vertex balance", [worst], "at most", 1.05, ".3f"))
    rows = [
        [
            method,
            *(
                f"{own[method]['edge_cut']:.2%}, {own[method]['seconds']:.2f} s"
                for own in results.values()
            ),
        ]
        for method in ("gpmetis", *METHODS)
    ]
    return judge([table(["Graph, parts", *results], rows)], {"results": results}, targets)
