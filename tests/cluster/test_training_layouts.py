"""Jobs on every kind of layout, jobs that move to another, and `study`."""

import json
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import graphs
from client import Client, assert_same_losses
from faults import wait_for_fault

JOB = {"train": {"epochs": 4, "batch_size": 70, "lr": 0.003}}
MOVING = {"train": {"epochs": 40, "batch_size": 70, "lr": 0.003}, "eval": {"every": 0}}
WORK_COUNTERS = ("sampled_edges", "feature_rows_loaded")


@pytest.fixture(scope="module")
def plain(cluster, dataset, tmp_path_factory):
    return Client(tmp_path_factory.mktemp("plain"), cluster.address).train(dataset, **JOB)


@pytest.fixture(scope="module")
def communities(tmp_path_factory):
    """A dataset whose edges mostly join vertices of one class."""
    random = np.random.default_rng(3)
    sources = random.integers(600, size=5000)
    destinations = (
        random.integers(150, size=5000) * 4 + (sources + (random.random(5000) < 0.03)) % 4
    )
    graph = graphs.labelled([sources, destinations], train=320, val=80, test=200, classes=4)
    return graph.write(tmp_path_factory.mktemp("communities"))


@pytest.fixture(scope="module")
def unmoved(cluster, communities, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("unmoved"), cluster.address)
    return client.train(communities, parallel={"workers": 2, "partitioner": "hash"}, **MOVING)


@pytest.mark.parametrize(
    "parallel",
    [
        {"workers": 1, "order": "rabbit"},
        {"workers": 2, "mode": "data", "order": "random"},
        {"workers": 3, "partitioner": "multilevel", "order": "gorder", "balance": "edges"},
        {"workers": 3, "partitioner": "bytegnn", "order": "degree", "balance": "train"},
        {"workers": 2, "partitioner": "hep", "order": "rcm"},
        {"workers": 2, "partitioner": "edge-hash"},
        {"workers": 4, "replicas": 2, "partitioner": "embedpart", "order": "embedpart"},
    ],
    ids=lambda parallel: "-".join(map(str, parallel.values())),
)
def test_no_layout_changes_the_result(cleave, graph, dataset, plain, parallel):
    results = cleave.train(dataset, parallel=parallel, **JOB)
    assert_same_losses(results.losses, plain.losses)
    assert results.report["validations"] == plain.report["validations"]
    np.testing.assert_allclose(
        results.column("logits", graph.ids), plain.column("logits", graph.ids), atol=2e-3
    )


@pytest.mark.parametrize(
    "start", [{"partitioner": "hash", "repartition": 2}, {"partitioner": "embedpart"}]
)
def test_a_job_moves_when_that_pays_and_keeps_its_losses(cleave, communities, unmoved, start):
    job = cleave.submit(communities, parallel={"workers": 2} | start, **MOVING)
    results = cleave.finish(job)
    (decision,) = results.report["decisions"]
    assert decision.startswith(f"repartitioned after step {5 * start.get('repartition', 1)}:")
    assert_same_losses(results.losses, unmoved.losses)
    for counter in WORK_COUNTERS:
        assert results.counters[counter] == unmoved.counters[counter]
    assert results.counters["bytes_exchanged"] < 0.3 * unmoved.counters["bytes_exchanged"]
    status = cleave.status(job)
    assert (status["attempt"], status["recoveries"], status["last_fault"]) == (2, 0, "")


def test_a_job_near_its_end_stays(cleave, communities, unmoved):
    parallel = {"workers": 2, "partitioner": "hash", "repartition": 39}
    results = cleave.train(communities, parallel=parallel, **MOVING)
    assert results.report["decisions"][0].startswith("kept the layout after step 195:")
    assert (results.losses, results.counters) == (unmoved.losses, unmoved.counters)


@pytest.mark.parametrize(
    ("workers", "why"), [(1, "the graph is in one part"), (2, "the job ends first")]
)
def test_a_job_says_why_it_never_pauses(cleave, communities, workers, why):
    results = cleave.train(communities, parallel={"workers": workers, "repartition": 2})
    assert results.report["decisions"] == [f"no repartitioning: {why}"]


def test_patience_can_end_a_job_where_it_would_have_paused(cleave, communities):
    train = {"epochs": 40, "lr": 0, "patience": 1}
    results = cleave.train(communities, parallel={"workers": 2, "repartition": 2}, train=train)
    assert (len(results.losses), results.report["decisions"]) == (10, [])


def test_a_move_survives_the_coordinator(two_pairs, harmful, communities):
    sections = MOVING | {"train": MOVING["train"] | {"epochs": 100_000_000}}
    job = harmful.submit(
        communities, parallel={"workers": 2, "partitioner": "embedpart"}, **sections
    )
    harmful.wait_for(job, lambda s: s["attempt"] == 2 and s["step"] > 5, "the move")
    two_pairs.restart("coordinator")
    wait_for_fault(harmful, job, "coordinator")
    status = harmful.wait_for(job, lambda s: s["attempt"] > 2 and s["step"] > 20, "more steps")
    assert status["resumed_step"] == 5
    assert status["attempt"] == 2 + status["recoveries"]


def test_a_study_measures_the_real_job(cleave, communities, unmoved):
    jobs = cleave.json("jobs")
    job_file = cleave.job_file(
        communities, parallel={"workers": 4, "mode": "data", "min_workers": 4}
    )
    flags = ["--workers", "1,3", "--partitioners", "metis,embedpart", "--orders", "native,rcm"]
    said = cleave.json("study", job_file, *flags, "--steps", 4, "--model", unmoved.folder)
    assert said == json.loads((cleave.folder / "study/study.json").read_text())
    assert cleave.json("jobs") == jobs
    trials = {(t["workers"], t["partitioner"], t["order"]): t for t in said["trials"]}
    layouts = [(3, name, order) for name in ("metis", "embedpart") for order in ("native", "rcm")]
    assert list(trials) == [(1, None, "native"), (1, None, "rcm"), (3, "hash", "native"), *layouts]

    metis, hashed = trials[3, "metis", "native"], trials[3, "hash", "native"]
    overrides = [word for key in metis["set"] for word in ("--set", key)]
    real = cleave.train_file(job_file, *overrides, "--set", "train.max_steps=8")
    assert metis["bytes_exchanged"] == real.counters["bytes_exchanged"] / 8
    assert hashed["sampled_edges_crossing"] == pytest.approx(2 / 3, abs=0.03)
    assert metis["sampled_edges_crossing"] == pytest.approx(metis["edge_cut"], abs=0.05)
    assert trials[3, "embedpart", "rcm"]["embedding_seconds"] > 0
    for trial in trials.values():
        total = trial["layout_seconds"] + 10 * trial["step_seconds"]
        assert trial["job_seconds"] == pytest.approx(total)
    saved = 5 * (hashed["step_seconds"] - metis["step_seconds"])
    cost = max(0, metis["layout_seconds"] - hashed["layout_seconds"])
    assert metis["epochs_to_amortise"] == (pytest.approx(cost / saved) if saved > 0 else None)
    assert said["recommendation"]["job_seconds"] == min(t["job_seconds"] for t in trials.values())


def test_a_study_without_a_server_writes_a_page_that_stands_alone(serverless, graph):
    dataset = graph.write(serverless.folder / "<script>&")
    flags = ["--partitioners", "ldg", "--orders", "native", "--samplers", "labor", "--steps", 1]
    printed = serverless.run("study", serverless.job_file(dataset), *flags, "--out", "s").stdout
    assert "--set sampler.type=labor" in printed
    assert "changes the result" in printed
    page = (serverless.folder / "s/study.html").read_text()
    assert "&lt;script&gt;&amp;" in page
    assert not any(text in page for text in ("<script", "href=", "src=", "url("))
    charts = [
        ET.fromstring(f"<svg{text.partition('</svg>')[0]}</svg>") for text in page.split("<svg")[1:]
    ]
    assert [len(chart.findall("rect")) for chart in charts] == [3] * 8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--workers", 9], "needs 9 workers, but the server has 4"),
        (["--samplers", "weighted"], "no column 'weight'"),
        (["--orders", "embedpart"], "needs --model"),
        (["--partitioners", "metsi"], "metsi"),
    ],
)
def test_a_study_that_cannot_finish_does_not_start(cleave, dataset, flags, message):
    refusal = cleave.run("study", cleave.job_file(dataset), *flags, status=2).stderr
    assert message in refusal
    assert "trial 1" not in refusal
