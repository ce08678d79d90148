"""Halos against a layer at a time, on a web crawl and on a mesh."""

import statistics
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import synthetic
from bench.inference.runs import ROUNDS, agreement, latest_logits, slowest, train_briefly
from bench.jobs import Report
from bench.layouts.orders import write_trainable
from bench.layouts.setting import Setting
from bench.outcome import Outcome, progress, table
from bench.programs import ON_CPU
from bench.reference_graph import MANIFEST
from bench.targets import judge, ratios, spread

SIDE = 600
STRATEGIES = ("halo", "layerwise")
CASES = {
    "1 worker": [],
    "2 workers": ["--set", "parallel.workers=2"],
    "1 worker, 600 MiB": ["--set", "resources.memory=600MiB"],
}


def write_mesh(folder: Path) -> None:
    """A square grid under random ids."""
    random = np.random.default_rng(0)
    cells = random.permutation(SIDE * SIDE).reshape(SIDE, SIDE)
    features = random.standard_normal(cells.size * synthetic.FEATURE_WIDTH, dtype=np.float32)
    nodes = {
        "id": np.arange(cells.size),
        "label": random.integers(synthetic.CLASS_COUNT, size=cells.size),
        "features": pa.FixedSizeListArray.from_arrays(features, synthetic.FEATURE_WIDTH),
    }
    edges = {"src": np.append(cells[:-1], cells[:, :-1]), "dst": np.append(cells[1:], cells[:, 1:])}
    folder.mkdir()
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    pq.write_table(pa.table(edges), folder / "edges.parquet")
    (folder / "dataset.yaml").write_text(MANIFEST)


def hidden_share(report: Report) -> float:
    workers = report["inference"]["workers"]
    waiting, loading = (
        sum(w[key] for w in workers) for key in ("waiting_for_parts", "loading_parts")
    )
    return float(max(0, 1 - waiting / loading))


def compare(setting: Setting) -> Outcome:
    cleave = setting.cleave
    graphs = {"cnr-2000": cleave.folder / "crawl", "Mesh": cleave.folder / "mesh"}
    write_trainable(setting, graphs["cnr-2000"], cleave.folder / "shuffled-crawl")
    write_mesh(graphs["Mesh"])
    rows, targets, figures = [], [], {}
    for name, graph in graphs.items():
        model = train_briefly(cleave, graph)
        for case, settings in CASES.items():
            progress(f"  {name}, {case}")
            flags = [*settings, *ON_CPU, "--set", "infer.embeddings=none"]
            reports: dict[str, list[Report]] = {strategy: [] for strategy in STRATEGIES}
            logits = {}
            for strategy in STRATEGIES * ROUNDS:
                report, _ = cleave.infer(model, *flags, "--set", f"infer.strategy={strategy}")
                reports[strategy].append(report)
                logits[strategy] = latest_logits(cleave)
            halo, layerwise = ([slowest(r, "computing") for r in own] for own in reports.values())
            rows.append(
                [
                    f"{name}, {case}",
                    reports["halo"][0]["decisions"][0],
                    *(f"{statistics.median(own):.2f}" for own in (halo, layerwise)),
                    spread([100 * (1 - share) for share in ratios(halo, layerwise)], ".0f"),
                    spread([100 * hidden_share(report) for report in reports["halo"]], ".0f"),
                    cleave.infer(model, *flags)[0]["inference"]["strategy"],
                ]
            )
            targets.append(agreement(rows[-1][0], *logits.values()))
            figures[rows[-1][0]] = reports
    header = [
        "Case",
        "Halos",
        "Halo (s)",
        "Layerwise (s)",
        "Saved (%)",
        "Loading hidden (%)",
        "Auto",
    ]
    return judge([table(header, rows)], figures, targets)
