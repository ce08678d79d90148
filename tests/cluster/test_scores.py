"""A report's scores and baselines are scikit-learn's, and the terminal shows them in 80 columns."""

import contextlib
import dataclasses
import os
import pty
import re
import subprocess
import termios

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import graphs
from processes import DEADLINE_SECONDS, PROGRAM, environment

SPLITS = ("val", "test")
each_team = pytest.mark.parametrize("workers", [1, 3])


def train(cleave, graph, labels, workers, **job):
    dataset = dataclasses.replace(graph, labels=labels).write(cleave.folder / "graph")
    return cleave.train(dataset, train={"epochs": 3}, parallel={"workers": workers}, **job)


def check_scores(report, name, graph, scores_of, outputs, constant):
    """`scores_of(rows, outputs)` gives the model's metrics, and of `constant` the baseline's."""
    assert list(report["baselines"]) == [name]
    for split in SPLITS:
        rows = graph.splits == split
        assert report["metrics"][split] == pytest.approx(scores_of(rows, outputs[rows]), rel=1e-5)
        expected = scores_of(rows, np.tile(constant, (rows.sum(), 1)))
        assert report["baselines"][name][split] == pytest.approx(expected, rel=1e-5)


def check_by_class(report, split, truth, predicted, labels):
    expected = metrics.precision_recall_fscore_support(
        truth, predicted, labels=labels, zero_division=0
    )
    rows = report["by_class"][split]
    assert [row["class"] for row in rows] == report["classes"]
    for name, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert [row[name] for row in rows] == pytest.approx(values), name


def check_classes(results, graph, labels, positive=None):
    report, logits = results.report, results.column("logits", graph.ids)
    classes, truth = np.unique(labels, return_inverse=True)
    assert report["classes"] == classes.tolist()
    probabilities = results.column("probabilities", graph.ids)
    np.testing.assert_allclose(probabilities, softmax(logits, axis=1), rtol=1e-6)

    def scores_of(rows, outputs):
        predicted = outputs.argmax(1)
        scores = {
            "accuracy": metrics.accuracy_score(truth[rows], predicted),
            "macro_f1": metrics.f1_score(truth[rows], predicted, average="macro"),
        }
        if positive is not None:
            ranked = truth[rows] == positive, outputs[:, positive] - outputs[:, 1 - positive]
            scores["roc_auc"] = metrics.roc_auc_score(*ranked)
            scores["average_precision"] = metrics.average_precision_score(*ranked)
        return scores

    frequencies = np.bincount(truth[graph.splits == "train"])
    check_scores(report, "majority", graph, scores_of, logits, frequencies)
    for split in SPLITS:
        rows = graph.splits == split
        pairs, every = (truth[rows], logits[rows].argmax(1)), np.arange(len(classes))
        check_by_class(report, split, *pairs, every)
        expected = metrics.confusion_matrix(*pairs, labels=every)
        assert report["confusion_matrix"][split] == expected.tolist()


def check_curve(curve, truth, scores):
    """Each of its points is one of scikit-learn's, and they reach from end to end."""
    points = np.column_stack([curve["precision"], curve["recall"]])
    expected = np.column_stack(metrics.precision_recall_curve(truth, scores)[:2])
    assert np.abs(points[:, None] - expected).max(2).min(1).max() < 1e-6
    assert len(points) <= 101
    assert curve["recall"][-1] == 1
    gains = np.diff([0, *curve["recall"]])
    assert 0 <= gains.min() <= gains.max() <= 0.01 + 1 / truth.sum() + 1e-9


@each_team
def test_several_classes(cleave, graph, workers):
    # One class is clearly the commonest, and one too rare to be predicted.
    labels = np.where(graph.labels == "dog", "cat", graph.labels)
    labels[::25] = "fox"
    results = train(cleave, graph, labels, workers)
    check_classes(results, graph, labels)
    assert not {"positive_class", "precision_recall_curve"} & set(results.report)
    assert "fox" not in results.column("prediction", graph.ids)
    assert any("fox" in warning for warning in results.report["warnings"])


@pytest.mark.parametrize(("workers", "rare"), [(1, 1), (3, -1)])
def test_two_classes_of_which_the_rare_one_is_positive(cleave, graph, workers, rare):
    labels = np.where(graph.features[:, :2].sum(1) + np.arange(600) % 3 > 3, rare, -rare)
    assert 0.05 < (labels == rare).mean() < 0.3
    results = train(cleave, graph, labels, workers)
    assert results.report["positive_class"] == rare
    check_classes(results, graph, labels, positive=int(rare == 1))
    margins = rare * np.diff(results.column("logits", graph.ids))[:, 0]
    for split in SPLITS:
        rows = graph.splits == split
        curve = results.report["precision_recall_curve"][split]
        check_curve(curve, labels[rows] == rare, margins[rows])


@each_team
def test_several_labels(cleave, graph, workers):
    # The first label is on most vertices, so that the baseline predicts it.
    truth = graph.features[:, :3] - np.median(graph.features[:, :3], axis=0) > [-1, 0.5, 1]
    labels = list(truth.astype(np.int8))
    results = train(cleave, graph, labels, workers, task="multilabel_classification")
    logits = results.column("logits", graph.ids)
    np.testing.assert_allclose(results.column("probabilities", graph.ids), expit(logits), rtol=1e-6)

    def scores_of(rows, outputs):
        return {
            "macro_f1": metrics.f1_score(truth[rows], outputs > 0, average="macro"),
            "micro_f1": metrics.f1_score(truth[rows], outputs > 0, average="micro"),
            "roc_auc": metrics.roc_auc_score(truth[rows], outputs),
            "average_precision": metrics.average_precision_score(truth[rows], outputs),
        }

    shares = truth[graph.splits == "train"].mean(0)
    check_scores(results.report, "majority", graph, scores_of, logits, shares - 0.5)
    for split in SPLITS:
        rows = graph.splits == split
        check_by_class(results.report, split, truth[rows], logits[rows] > 0, None)


@each_team
def test_regression_is_scored_in_the_targets_own_units(cleave, graph, workers):
    values = (graph.features[:, :2] * [300, 20] + [1000, -50]).astype(np.float32)
    results = train(cleave, graph, list(values), workers, task="node_regression")

    def scores_of(rows, outputs):
        errors = outputs - values[rows].astype(float)
        return {"rmse": np.sqrt((errors**2).mean()), "mae": np.abs(errors).mean()}

    mean = values[graph.splits == "train"].mean(0, dtype=float)
    predicted = results.column("prediction", graph.ids)
    check_scores(results.report, "mean", graph, scores_of, predicted, mean)


def test_infer_and_predict_give_the_same_probabilities(cleave, graph, dataset):
    trained = cleave.train(dataset)
    inferred = cleave.infer(trained.folder).column("probabilities", graph.ids)
    np.testing.assert_allclose(inferred, trained.column("probabilities", graph.ids), atol=1e-5)
    rows = cleave.json("predict", "--model", trained.folder, *graph.ids[:9])["predictions"]
    assert [row["probabilities"] for row in rows] == inferred[:9].tolist()


@pytest.fixture
def hopeless_job(cleave):
    """Has the longest metric's name, a huge cap on its steps, and a model that learns nothing."""
    graph = graphs.tangled(classes=2)
    graph.labels = np.where(np.random.default_rng(0).random(600) < 0.1, "fraud", "honest")
    return cleave.job_file(
        graph.write(cleave.folder / "graph"),
        train={"epochs": 100_000_000, "lr": 0, "patience": 2},
        eval={"every": 1, "metric": "average_precision"},
    )


def check_progress(lines):
    lines = [line for line in lines if "step " in line and "loss " in line]
    assert re.search(r"val average_precision \d+\.\d\d%  stopped early$", lines[-1])
    assert max(map(len, lines)) <= 80
    assert not [line for line in lines if " left" in line]


def test_the_printed_scores_stand_beside_the_baselines(cleave, hopeless_job):
    ran = cleave.run("train", hopeless_job, "--out", "results")
    check_progress(ran.stderr.splitlines())
    assert max(map(len, ran.stdout.splitlines())) <= 80
    job = re.search(r"submitted job (\S+)", ran.stderr)[1]
    answer = cleave.json("download", job, "--out", "again")
    for split in SPLITS:
        for name, score in answer["metrics"][split].items():
            baseline = answer["baselines"]["majority"][split][name]
            line = f"{split} {name} +{score:.2%} +majority baseline {baseline:.2%}"
            mark = " +<- eval.metric" if name == "average_precision" else ""
            assert re.search(f"^{line}{mark}$", ran.stdout, re.MULTILINE), ran.stdout
    assert any("majority" in warning for warning in answer["warnings"])
    for warning in answer["warnings"]:
        assert f"warning: {warning}\n" in ran.stdout.replace("\n  ", " ")


def test_the_live_line_fits_a_terminal(cleave, hopeless_job):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [PROGRAM, "train", hopeless_job, "--server", cleave.server, "--out", "results"]
    variables = environment(cleave.home) | {"TERM": "xterm"}
    # The little that it writes fits the terminal's buffer.
    subprocess.run(
        command,
        cwd=cleave.folder,
        env=variables,
        stderr=terminal,
        timeout=DEADLINE_SECONDS,
        check=True,
    )
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while more := file.read(4096):
            shown += more
    assert b"\r\x1b[K" in shown
    check_progress(shown.decode().replace("\x1b[K", "").splitlines())
