"""The benchmarks generate the graph they claim, and can fail. Nothing here is timed."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

from bench import (
    budget,
    embeddings,
    forecasts,
    gpu,
    growth,
    processes,
    reference_graph,
    synthetic,
    timed_graph,
    turns,
)
from bench.chart import bar_chart
from bench.command_line import conclude
from bench.jobs import STAGES, amended, reference_job
from bench.peer_process import Peer, PeerProcess
from bench.peers import temporal
from bench.peers.pyg_peer import InEdges, pyg_lib_hop
from bench.peers.torch_sampler import draw_distinct, torch_hop
from bench.speed import gat
from bench.targets import Target, judge

SCALE, VERTICES = 0.002, 4898


@pytest.fixture(scope="module")
def generated():
    return synthetic.generate(SCALE)


def report_of(seconds=1.0, edges=1000, losses=(1.0,) * 20):
    return {
        "steps": [{"loss": loss, "seconds": seconds} for loss in losses],
        "counters": {"sampled_edges": edges, "feature_rows_loaded": 1},
        "stages": dict.fromkeys(STAGES, 0.0),
    }


def test_the_graph_has_its_shape_and_no_loop_or_repeat(generated):
    assert generated.features.shape == (VERTICES, 100)
    assert (generated.low < generated.high).all()
    assert len(set(zip(generated.low, generated.high, strict=True))) == len(generated.low)
    degrees = np.diff(generated.in_edges()[0])
    assert 40 < degrees.mean() < 57
    assert degrees.max() > 10 * degrees.mean()
    assert np.mean(generated.splits == 0) == pytest.approx(0.08, abs=0.015)


def test_the_raw_files_hold_the_same_graph_as_the_dataset(generated, tmp_path):
    reference_graph.write(tmp_path / "graph", SCALE)
    gpu.write_raw(generated, tmp_path)
    nodes, edges = (pq.read_table(tmp_path / f"graph/{n}.parquet") for n in ("nodes", "edges"))
    pairs = list(zip(*edges.to_pydict().values(), strict=True))

    def raw(name, kind):
        return np.fromfile(tmp_path / f"{name}.bin", kind)

    destinations = np.repeat(np.arange(VERTICES), np.diff(raw("offsets", "<i8")))
    in_edges = list(zip(destinations.tolist(), raw("sources", "<i4").tolist(), strict=True))
    assert in_edges == sorted(pairs + [pair[::-1] for pair in pairs])
    assert raw("features", "<f4").reshape(VERTICES, -1).tolist() == nodes["features"].to_pylist()
    assert raw("labels", "<i4").tolist() == nodes["label"].to_pylist()
    codes = {"train": 1, "val": 2, "test": 3}
    assert raw("splits", "u1").tolist() == [codes[split] for split in nodes["split"].to_pylist()]
    assert reference_graph.stored_bytes(tmp_path / "graph") == 400 * VERTICES + 8 * len(in_edges)


@pytest.mark.parametrize("hop", [torch_hop, pyg_lib_hop])
def test_a_peer_draws_the_fanout_of_distinct_neighbours(generated, hop):
    offsets, sources = generated.in_edges()
    targets = torch.arange(300, 0, -1)
    block = hop(InEdges(torch.from_numpy(offsets), torch.from_numpy(sources)), targets, 20)
    assert block.vertices[: block.outputs].equal(targets)
    assert len(block.vertices.unique()) == len(block.vertices)
    assert (block.destinations.diff() >= 0).all()
    for place, target in enumerate(targets):
        drawn = block.vertices[block.sources[block.destinations == place]].tolist()
        neighbours = set(sources[offsets[target] : offsets[target + 1]])
        assert len(drawn) == len(neighbours.intersection(drawn)) == min(20, len(neighbours))


def test_a_peer_starts_each_job_afresh_and_says_why_it_failed(tmp_path):
    reference_graph.write(tmp_path / "graph", SCALE)
    job = amended(reference_job(tmp_path / "graph", 3), model={"hidden": 8})
    with PeerProcess(Peer("PyG", tuned=True), job["dataset"]) as peer:
        whole, brief = peer.train(job, steps=3), peer.train(job, steps=1)
        assert [step["loss"] for step in brief["steps"]] == [whole["steps"][0]["loss"]]
        # The batches that it only sampled count too.
        assert brief["counters"] == pytest.approx(whole["counters"], rel=0.03)
        with pytest.raises(subprocess.CalledProcessError) as failure:
            peer.train(amended(job, train={"lr": -1}), steps=1)
    assert "learning rate" in failure.value.stderr


def test_the_gpu_benchmark_needs_neither_arrow_nor_psutil():
    # PyG asks for psutil itself, so it is loaded before the two are barred.
    code = "import sys, torch_geometric; sys.modules.update(pyarrow=None, psutil=None)\n"
    root = Path(gpu.__file__).parents[1]
    subprocess.run([sys.executable, "-c", code + "import bench.gpu"], cwd=root, check=True)


def test_the_torch_sampler_draws_evenly():
    torch.manual_seed(0)
    counts = draw_distinct(torch.full([20_000], 8), 5).flatten().bincount()
    assert counts.tolist() == pytest.approx([12_500] * 8, rel=0.03)


@pytest.mark.parametrize(
    ("pyg", "miss"),
    [
        (report_of(seconds=2.1), None),
        (report_of(seconds=1.9), "Speed-up over the fastest peer (PyG, tuned): 1.90"),
        (report_of(seconds=2.1, edges=1100), "Widest gap in sampled edges, % (PyG, tuned): 9.09"),
    ],
)
def test_one_peer_that_is_too_fast_or_does_other_work_is_a_miss(monkeypatch, tmp_path, pyg, miss):
    def giving(result):
        return SimpleNamespace(train=lambda *_: result)

    peers = {"DGL, tuned": giving(report_of(seconds=3)), "PyG, tuned": giving(pyg)}
    monkeypatch.setattr(gat, "warm_peers", lambda *_: contextlib.nullcontext(peers))
    outcome = gat.compare(turns.Trial(giving((report_of(), None)), tmp_path, rounds=1, steps=5))
    assert [text.partition(", but")[0] for text in outcome.misses] == ([miss] if miss else [])


def test_steps_that_warm_up_or_cool_down_are_not_timed():
    report = report_of()
    for index, step in enumerate(report["steps"]):
        step["seconds"] = index
    assert turns.Turn.of(reference_job("graph", 20), report, 4).timed_seconds == [3, 4, 5, 6]


@pytest.mark.parametrize(
    ("values", "status"), [([1.0, 1.4, 1.5], 0), ([1.3, 1.39, 9.0], 1), ([float("nan")], 1)]
)
def test_the_median_round_sets_the_exit_status(tmp_path, capsys, values, status):
    outcome = judge([], {}, [Target("Speed-up", values, "at least", 1.4)])
    assert conclude(lambda: outcome, "a machine", tmp_path / "figures.json") == status
    assert capsys.readouterr().out.count("MISSED") == status
    assert len(json.loads((tmp_path / "figures.json").read_text())["misses"]) == status


@pytest.mark.parametrize(
    ("held", "met"),
    [
        (report_of(losses=[1.0, 1.0] + [1.005] * 18), [True, True, True]),
        (report_of(edges=1001), [False, True, True]),
        (report_of(losses=[1.0, 1.0001] + [1.0] * 18), [True, False, True]),
        (report_of(losses=[1.0] * 19 + [1.02]), [True, True, False]),
        (report_of(losses=[1.0] * 19 + [None]), [True, True, False]),
    ],
)
def test_a_budget_may_not_change_the_result(held, met):
    assert [target.met for target in budget.same_result(report_of(), held)] == met


def test_each_daemon_is_held_to_the_budget_plus_its_own_idle_size():
    held = SimpleNamespace(idle={"store": 20, "worker": 300}, peak={"store": 151, "worker": 500})
    assert [target.met for target in budget.within_budget(held, 100)] == [False, True]


def test_growth_beyond_twelve_times_is_a_miss():
    (miss,) = growth.compare(20, growth.Cost(1, 2, 30), growth.Cost(12, 25, 30)).misses
    assert miss.startswith("Growth in wall time: 12.50")


def test_peak_memory_counts_a_commands_children():
    child = "import time; held = b'x' * 2**27; time.sleep(1)"
    command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, child]
    assert 2**27 < processes.run(command, os.environ, processes.summed_pss).peak_bytes < 2**28


def test_the_chart_is_xml_with_bars_in_proportion():
    chart = ElementTree.fromstring(bar_chart("A & B", {"<slow>": 2.0, "Cleave": 0.5}, "Cleave"))
    fast, slow = (float(bar.get("width")) for bar in chart.findall("{*}rect"))
    assert slow == pytest.approx(4 * fast)
    assert {"A & B", "<slow>", "0.50 s"} <= {text.text for text in chart.findall("{*}text")}


@pytest.mark.parametrize("sampler", temporal.STRATEGIES)
def test_the_temporal_peer_draws_the_fanout_from_the_past(tmp_path, sampler):
    reference_graph.write(tmp_path / "graph", SCALE)
    timed_graph.write(tmp_path / "graph", folder := tmp_path / "timed")
    edges = pq.read_table(folder / "edges.parquet").to_pandas()
    born, asked = (temporal.read_times(folder / f"{n}.parquet") for n in ("nodes", "targets"))
    assert len(asked.unique()) > 0.99 * VERTICES and (asked > born).all()
    assert all((born.numpy()[edges[end]] <= edges["time"]).all() for end in ("src", "dst"))
    edges = pd.concat([edges, edges.rename(columns={"src": "dst", "dst": "src"})])

    job = {"sampler": {"type": sampler, "fanouts": [5, 5]}, "train": {"batch_size": 20}}
    loader = temporal.make_loader(job, temporal.read_graph(folder), torch.arange(20), asked[:20])
    (batch,) = loader()
    block = batch.blocks[0]
    assert [own.outputs for own in batch.blocks] == [len(batch.blocks[1].vertices), 20]
    # Each row belongs to one target's tree, and the targets come first.
    cutoffs = dict(enumerate(asked[batch.targets].tolist()))
    for row in range(block.outputs):
        drawn = block.sources[block.destinations == row]
        cutoffs |= dict.fromkeys(drawn.tolist(), cutoffs[row])
        own = edges[(edges["dst"] == int(block.vertices[row])) & (edges["time"] < cutoffs[row])]
        allowed = own.nlargest(5, "time") if sampler == "latest" else own
        assert len(set(allowed["src"]) & set(block.vertices[drawn].tolist())) == min(5, len(own))


def test_the_forecasts_tables_are_cut_as_relbench_does(cora, tmp_path):
    if not (cora.parent / "f1").is_dir():
        pytest.skip("CLEAVE_TEST_DATA has no folder f1")
    latest = {}
    for name in ("driver-dnf", "driver-dnf-uncut"):
        (folder := tmp_path / name).mkdir()
        forecasts.CASES[name].write(cora.parent, folder)
        races, results = (pd.read_csv(folder / f"{n}.csv") for n in ("races", "results"))
        assert results["raceId"].isin(races["raceId"]).all()
        assert pd.read_csv(folder / "targets.csv")["time"].max() > "2013"
        latest[name] = races["date"].max()
    assert latest["driver-dnf"] == "2009-11-01" and latest["driver-dnf-uncut"] > "2020"


def test_a_forecast_misses_by_a_low_score_or_a_high_error():
    def runs(*scores):
        return [{"val": 0, "test": one, "baselines": {"mean": 5}, "seconds": 1} for one in scores]

    outcome = forecasts.summarize(
        {
            "driver-dnf": runs(0.7, 0.72),
            "driver-dnf-uncut": runs(0.5),
            "driver-top3": runs(0.74, 0.8),
            "driver-position": runs(4.1, 4.3),
        }
    )
    assert [miss.partition(",")[0] for miss in outcome.misses] == ["driver-dnf", "driver-position"]


def test_the_embeddings_benchmark_fails_a_process_over_its_budget_or_a_table_within_it():
    def misses(peaks, table_bytes=150):
        targets = embeddings.memory_targets({"store": 30}, peaks, 100, table_bytes)
        return [target.measure.split()[-1] for target in targets if not target.met]

    assert misses({"store": 130, "client": 100}) == []
    assert misses({"store": 131, "client": 101}) == ["store", "client"]
    assert misses({"store": 130}, table_bytes=99) == ["budget"]
