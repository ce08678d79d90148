"""Appending a hundredth of the vertices, with their edges, against importing the whole graph."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from bench.outcome import Outcome, progress, table
from bench.programs import ON_CPU, Cleave, fresh_cleave
from bench.reference_graph import MANIFEST
from bench.targets import Target, judge, ratios, spread

NEW_SHARE = 0.01
ROUNDS = 3
PARTS = (4, 32)


def divide(graph: Path, folder: Path) -> tuple[Path, Path, float]:
    """Writes the old graph and the changes. Also returns the share of edges that are new."""
    nodes, edges = (pq.read_table(graph / f"{name}.parquet") for name in ("nodes", "edges"))
    is_new = np.random.default_rng(0).random(len(nodes)) < NEW_SHARE
    new_ids = nodes["id"].to_numpy()[is_new]
    joins = np.isin(edges["src"].to_numpy(), new_ids) | np.isin(edges["dst"].to_numpy(), new_ids)
    for name, rows, links in (("old", ~is_new, ~joins), ("new", is_new, joins)):
        (folder / name).mkdir()
        pq.write_table(nodes.filter(rows), folder / name / "nodes.parquet", row_group_size=65_536)
        pq.write_table(edges.filter(links), folder / name / "edges.parquet")
        (folder / name / "dataset.yaml").write_text(MANIFEST)
    return folder / "old", folder / "new", float(joins.mean())


def partition(
    cleave: Cleave, name: str, parts: int, *flags: str
) -> tuple[dict[str, float], NDArray[np.int32]]:
    """The report, and the owners. Ids come by stable id, so an append's are the last."""
    out = cleave.folder / "parts.parquet"
    report = cleave.json("partition", name, "--parts", str(parts), "--out", out, *flags)
    return report, pq.read_table(out)["part"].to_numpy()


def run(graph: Path) -> Outcome:
    imports, appends, rows, targets = [], [], [], []
    with fresh_cleave() as cleave, cleave.cluster(1, *ON_CPU) as cluster:
        server = "--server", cluster.address
        old, new, edge_share = divide(graph, cleave.folder)
        before = {}
        for index in range(ROUNDS):
            imports.append(cleave.import_dataset(graph, "whole", *server).seconds)
            cleave.import_dataset(old, "grown", *server)
            if index == ROUNDS - 1:
                before = {parts: partition(cleave, "grown", parts, *server)[1] for parts in PARTS}
            appends.append(cleave.timed("append", "grown", new, *server))
            progress(f"round {index + 1}: import {imports[-1]:.2f} s, append {appends[-1]:.2f} s")
        for parts, owners in before.items():
            updated, after = partition(cleave, "grown", parts, *server)
            fresh, _ = partition(cleave, "whole", parts, *server)
            moved = 100 * float(np.mean(after[: len(owners)] != owners))
            cuts = [f"{100 * report['edge_cut']:.2f}" for report in (updated, fresh)]
            times = [f"{report['seconds']:.2f}" for report in (updated, fresh)]
            rows.append([str(parts), *cuts, *times, f"{updated['vertex_balance']:.3f}"])
            cut = updated["edge_cut"] / fresh["edge_cut"]
            targets += [
                Target(f"Old vertices moved, %, {parts} parts", [moved], "under", 2),
                Target(f"Cut over a fresh one, {parts} parts", [cut], "at most", 1.1),
            ]
    targets.append(
        Target("Append's time over import's", ratios(appends, imports), "under", 0.1, ".3f")
    )
    summary = (
        f"Import takes {spread(imports)} s. Appending {NEW_SHARE:.0%} of the vertices, with "
        f"{edge_share:.1%} of the edges, takes {spread(appends)} s."
    )
    header = ["Parts", "Updated cut (%)", "Fresh cut (%)", "Updating (s)", "Fresh (s)", "Balance"]
    figures = {"import_seconds": imports, "append_seconds": appends}
    return judge([summary, table(header, rows)], figures, targets)
