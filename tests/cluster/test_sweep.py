"""`cleave sweep`, and jobs' names."""

import json
import statistics

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cleave as package
from client import ENDLESS, SMALL_JOB, Client
from clusters import ServedCluster
from processes import Background, wait_until


def runs_of(sweep):
    return [run for setting in sweep["settings"] for run in setting["runs"]]


def test_its_figures_are_those_of_separate_jobs(cleave, dataset):
    job = cleave.job_file(dataset, name="<First>", train={"seed": 5})
    vary = ["--vary", "train.lr=[1e-5, 0.02]", "--vary", "sampler.fanouts=[[3, 2], -1]"]
    said = cleave.run("sweep", job, *vary, "--seeds=2")
    folder = cleave.folder / "sweep"
    sweep = json.loads((folder / "sweep.json").read_text())
    means = [setting["val"]["mean"] for setting in sweep["settings"]]
    assert len(means) == 4
    assert means == sorted(means, reverse=True)
    best = sweep["settings"][0]
    assert sweep["best"] == best["values"]
    assert sweep["best"]["train.lr"] == 0.02

    flags = [f"--set={key}={value}" for key, value in best["values"].items()]
    alone = [cleave.train_file(job, *flags, f"--set=train.seed={seed}") for seed in (5, 6)]
    for split in ("val", "test"):
        scores = [results.accuracy(split) for results in alone]
        expected = {"mean": statistics.mean(scores), "std": statistics.stdev(scores)}
        assert best[split] == pytest.approx(expected)
    assert f"{best['val']['mean']:.2%} ± {best['val']['std']:.2%}" in said.stdout.splitlines()[1]
    assert cleave.train_file(folder / "job.yaml").losses == alone[0].losses
    assert "&lt;First&gt; train.lr=1e-5" in (folder / "sweep.html").read_text()

    listed = {job["id"]: job for job in cleave.json("jobs")}
    for run in runs_of(sweep):
        assert listed[run["id"]]["name"] == run["name"]
        assert listed[run["id"]]["test_score"] == run["test_score"]
    assert len({run["name"] for run in runs_of(sweep)}) == 8


def test_without_a_server_a_failed_run_loses_no_other(serverless, dataset):
    said = serverless.run(
        "sweep", serverless.job_file(dataset), "--vary=train.lr=[1e30, 0.01]", "--seeds=2", "--json"
    )
    sweep = json.loads(said.stdout)
    assert said.stderr.count("importing") == 1
    assert (sweep["best"], sweep["failed"]) == ({"train.lr": 0.01}, 2)
    assert [run["state"] for run in runs_of(sweep)] == ["succeeded"] * 2 + ["failed"] * 2
    assert "diverged" in runs_of(sweep)[-1]["error"]
    assert sweep["settings"][1]["val"] == {"mean": None, "std": None}


def test_private_workers_that_die_are_replaced(serverless, dataset):
    job = serverless.job_file(dataset)
    flags = ["--vary=train.epochs=[1, 100000000, 2]", "--workers=1", "--json"]
    out = serverless.folder / "out"
    with Background(serverless.home, "sweep", job, *flags, "--out", out) as sweep:
        wait_until(lambda: "[1/3]" in sweep.log(), "the first run")
        children = psutil.Process(sweep.process.pid).children(recursive=True)
        (worker,) = [child for child in children if "--with-sampler" in child.cmdline()]
        worker.kill()
        found = sweep.announcement()
        assert sweep.wait() == 0
    scored = {setting["values"]["train.epochs"]: setting["scored"] for setting in found["settings"]}
    assert scored == {1: 1, 100000000: 0, 2: 1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--vary=model.layers=[2, 99]"], "with model.layers=99"),
        (["--vary=model.hiden=[8]"], "did you mean 'model.hidden'"),
        (["--vary=model.hidden=[8,", "16]"], "in quotes"),
        (["--vary=train.lr=[0.01, 1e-2]"], "are the same job"),
        (["--vary=eval.metric=[accuracy, macro_f1]"], "ranks by one metric"),
        (["--vary=task=[node_classification, node_regression]"], "with task=node_regression"),
        (["--set=eval.every=0"], "ranks its settings by validation"),
        (["--seeds=2000000000"], "the most is 10000"),
    ],
)
def test_a_mistake_starts_nothing(cleave, dataset, flags, message):
    before = len(cleave.json("jobs"))
    assert message in cleave.run("sweep", cleave.job_file(dataset), *flags, status=2).stderr
    assert len(cleave.json("jobs")) == before
    assert not (cleave.folder / "sweep").exists()


def test_ctrl_c_cancels_its_jobs_and_keeps_the_scores_so_far(cleave, dataset):
    job = cleave.job_file(dataset, name="stopped")
    epochs = [1, *range(ENDLESS["train"]["epochs"], ENDLESS["train"]["epochs"] + 20)]
    out = cleave.folder / "out"
    with cleave.start("sweep", job, f"--vary=train.epochs={epochs}", "--out", out) as sweep:
        wait_until(lambda: "[1/21]" in sweep.log(), "the first run")
        sweep.press_ctrl_c()
        assert sweep.wait() == 130
    states = [job["state"] for job in cleave.json("jobs") if job["name"].startswith("stopped ")]
    assert sorted(set(states)) == ["cancelled", "succeeded"]
    assert json.loads((out / "sweep.json").read_text())["best"] == {"train.epochs": 1}


def test_it_may_be_larger_than_the_queue(dataset, tmp_path):
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator", "--max-queued", 1)
        cluster.start("store")
        cluster.start("worker-0", "--with-sampler")
        client = Client(tmp_path, cluster.address)
        sweep = client.json("sweep", client.job_file(dataset), "--seeds=5")
    assert [run["seed"] for run in runs_of(sweep) if run["state"] == "succeeded"] == [0, 1, 2, 3, 4]


def test_splits_are_varied_or_averaged(cleave, graph, tmp_path):
    folder = graph.write(tmp_path / "splits")
    nodes = graph.tables()["nodes"].drop_columns("split")
    for index in range(2):
        nodes = nodes.append_column(f"split{index}", pa.array(np.roll(graph.splits, 200 * index)))
    pq.write_table(nodes, folder / "nodes.parquet")
    job, splits = cleave.job_file(folder), "split=[split0, split1]"
    varied = cleave.json("sweep", job, "--vary", splits)["settings"]
    scores = {setting["values"]["split"]: setting["test"]["mean"] for setting in varied}
    assert scores["split1"] == cleave.train_file(job, "--set=split=split1").accuracy("test")
    assert scores["split0"] != scores["split1"]
    (averaged,) = cleave.json("sweep", job, "--average", splits)["settings"]
    assert averaged["test"]["mean"] == pytest.approx(statistics.mean(scores.values()))
    refused = cleave.json("sweep", job, "--vary=split=[split0, Split7]", status=2)
    assert "split is 'Split7'" in refused["error"]


def test_each_split_of_the_edges_has_its_own_import(cleave, tmp_path):
    random = np.random.default_rng(0)
    ends = random.choice(60 * 60, 400, replace=False)
    splits = {f"split{i}": random.choice(["train", "train", "val", "test"], 400) for i in range(2)}
    (tmp_path / "graph").mkdir()
    edges = pa.table({"src": ends // 60, "dst": ends % 60} | splits)
    pq.write_table(edges, tmp_path / "graph/edges.parquet")
    job = cleave.job_file(tmp_path / "graph", task="link_prediction")
    found = cleave.json("sweep", job, "--vary=split=[split0, split1]")
    best, other = (setting["test"]["mean"] for setting in found["settings"])
    again = cleave.train_file(tmp_path / "sweep/job.yaml")
    assert again.job["split"] == found["best"]["split"]
    assert again.report["metrics"]["test"][found["metric"]] == best != other


def test_python_sweeps(python_client, dataset):
    found = python_client.sweep(dataset, vary={"model.hidden": np.array([4, 24])}, **SMALL_JOB)
    scores = {own["values"]["model.hidden"]: own["val"]["mean"] for own in found["settings"]}
    alone = python_client.train(dataset, progress=False, **SMALL_JOB)
    assert scores[24] == alone.metrics["val"]["accuracy"] != scores[4]
    with pytest.raises(package.InvalidInputError, match="must be a list"):
        python_client.sweep(dataset, vary={"model.type": "gcn"})


def test_a_name_is_listed_with_the_scores(cleave, python_client, dataset):
    name = "Run #3: <b>'é'</b>"
    results = cleave.train_file(cleave.job_file(dataset, name="other"), "--name", name)
    assert results.job["name"] == name
    assert "<h1>Run #3: &lt;b&gt;" in (results.folder / "report.html").read_text()
    row = cleave.run("jobs").stdout.splitlines()[-1]
    assert name in row
    scores = [f"{results.accuracy(split):.2%}" for split in ("val", "test")]
    assert row.split(name)[1].split()[2:5] == ["accuracy", *scores]
    status = python_client.jobs()[-1].status()
    assert (status.name, status.test_score) == (name, results.accuracy("test"))
    for source in (dataset, cleave.job_file(dataset)):
        assert python_client.submit(source, name=name, **SMALL_JOB).watch().name == name
    too_long = cleave.run("submit", cleave.job_file(dataset), "--name", "x" * 201, status=2)
    assert "200 bytes" in too_long.stderr
