"""Regression, several labels, class weights, edge weights, and the metrics of each."""

import dataclasses

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss

import pyg
from typed_pyg import f1, roc_auc

WHOLE = {"model": {"dropout": 0}, "sampler": {"fanouts": [-1, -1]}}
STEPS = {"epochs": 5, "batch_size": 1000}


def check_steps(cleave, graph, dataset, loss_of, train=None, **job):
    """Compares the losses with PyG's, and returns the results of three workers."""
    job = WHOLE | job
    model = pyg.load_model(graph, cleave.train(dataset, train={"epochs": 0}, **job))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    targets = torch.from_numpy(graph.splits == "train")
    expected = []
    for _ in range(STEPS["epochs"]):
        loss = loss_of(pyg.forward(model, graph)[targets], targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    for parallel in ({"workers": 2, "mode": "data"}, {"workers": 3}):
        results = cleave.train(dataset, train=STEPS | (train or {}), parallel=parallel, **job)
        np.testing.assert_allclose(results.losses, expected, rtol=2e-4)
    return results


@pytest.mark.parametrize(("suffix", "width"), [("parquet", 1), ("csv", 1), ("parquet", 3)])
def test_regression(cleave, graph, tmp_path, suffix, width):
    values = graph.features[:, :width] * 2 + 0.25
    labels = list(values) if width > 1 else values[:, 0].tolist()
    labels[-1] = None
    dataset = dataclasses.replace(graph, labels=labels).write(tmp_path / "graph", suffix=suffix)
    wanted = torch.from_numpy(values).double()
    results = check_steps(
        cleave,
        graph,
        dataset,
        lambda out, rows: mse_loss(out, wanted[rows]),
        task="node_regression",
    )
    predicted = results.column("prediction", graph.ids).reshape(-1, width)
    errors = (predicted - values)[:-1][graph.splits[:-1] == "test"]
    expected = {"rmse": np.sqrt((errors**2).mean()), "mae": np.abs(errors).mean()}
    assert results.report["metrics"]["test"] == pytest.approx(expected, rel=1e-5)
    errors = [validation["rmse"] for validation in results.report["validations"]]
    assert results.report["best_step"] == np.argmin(errors) + 1 > 1
    (row,) = cleave.json("predict", "--model", results.folder, graph.ids[3])["predictions"]
    np.testing.assert_allclose(row["prediction"], predicted[3].squeeze(), atol=1e-5)


def test_a_job_that_is_judged_by_the_absolute_error_trains_for_it(cleave, graph, tmp_path):
    values = graph.features[:, :2] * 2 + 0.25
    dataset = dataclasses.replace(graph, labels=list(values)).write(tmp_path / "graph")
    wanted = torch.from_numpy(values).double()
    job = {"task": "node_regression", "eval": {"metric": "mae"}}
    check_steps(cleave, graph, dataset, lambda out, rows: l1_loss(out, wanted[rows]), **job)


@pytest.mark.parametrize("weights", [{}, {"balanced": True}, {"class_weights": [3, 0.5, 1]}])
def test_several_labels(cleave, graph, tmp_path, weights):
    truth = graph.features[:, :3] > 0.7
    dataset = dataclasses.replace(graph, labels=list(truth.astype(np.int8))).write(
        tmp_path / "graph"
    )
    share = truth[graph.splits == "train"].mean(0)
    positive = (
        (1 - share) / share if "balanced" in weights else weights.get("class_weights", [1] * 3)
    )

    def loss(out, rows):
        wanted = torch.from_numpy(truth).double()[rows]
        return binary_cross_entropy_with_logits(out, wanted, pos_weight=torch.tensor(positive))

    results = check_steps(cleave, graph, dataset, loss, weights, task="multilabel_classification")
    logits = results.column("logits", graph.ids)
    scores, truth = logits[graph.splits == "test"], truth[graph.splits == "test"]
    assert results.report["metrics"]["test"] == pytest.approx(
        {
            "micro_f1": f1(scores > 0, truth),
            "macro_f1": np.mean([f1(scores[:, i] > 0, truth[:, i]) for i in range(3)]),
            "roc_auc": np.mean([roc_auc(scores[:, i], truth[:, i]) for i in range(3)]),
            "average_precision": average_precision_score(truth, scores),
        }
    )
    rows = cleave.json("predict", "--model", results.folder, *graph.ids[:20])["predictions"]
    expected = [list(map(str, np.flatnonzero(own > 0))) for own in logits[:20]]
    assert [row["prediction"] for row in rows] == expected


@pytest.mark.parametrize("weights", [{"balanced": True}, {"class_weights": [0.5, 4]}])
def test_class_weights_and_a_rare_class(cleave, graph, tmp_path, weights):
    rare = graph.labels == "ant"
    dataset = dataclasses.replace(graph, labels=rare.astype(int)).write(tmp_path / "graph")
    share = rare[graph.splits == "train"].mean()
    weight = torch.tensor(weights.get("class_weights", [0.5 / (1 - share), 0.5 / share])).double()

    def loss(out, rows):
        return cross_entropy(
            out, torch.from_numpy(rare).long()[rows], weight, reduction="none"
        ).mean()

    results = check_steps(cleave, graph, dataset, loss, weights, eval={"metric": "roc_auc"})
    tested = graph.splits == "test"
    margins, truth = np.diff(results.column("logits", graph.ids))[tested, 0], rare[tested]
    assert results.report["metrics"]["test"] == pytest.approx(
        {
            "accuracy": np.mean((margins > 0) == truth),
            "macro_f1": (f1(margins > 0, truth) + f1(margins <= 0, ~truth)) / 2,
            "roc_auc": roc_auc(margins, truth),
            "average_precision": average_precision_score(truth, margins),
        }
    )
    assert "roc_auc" in results.report["validations"][0]


def test_edge_weights_enter_gcn_as_in_pyg(cleave, graph, tmp_path):
    edges = graph.edges[:, graph.edges[0] != graph.edges[1]]
    weights = np.random.default_rng(1).uniform(0, 3, edges.shape[1]).astype(np.float32)
    dataset = dataclasses.replace(graph, edges=edges, weights=weights).write(tmp_path / "graph")
    results = cleave.train(
        dataset, model={"type": "gcn", "edge_weights": True}, parallel={"workers": 2}
    )
    arrays = graph.features.astype(float), edges, weights.astype(float)
    expected = pyg.load_model(graph, results)(*map(torch.from_numpy, arrays)).detach()
    np.testing.assert_allclose(results.column("logits", graph.ids), expected, atol=1e-4)


def test_named_values_are_no_features_and_may_be_empty(cleave, tmp_path):
    (tmp_path / "nodes.csv").write_text("id;x;Price;y\n1;0,5;1,5;1\n2;1;;0\n3;2;7,25;1\n")
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n")
    manifest = "nodes: {file: nodes.csv, values: price}\nedges: {file: edges.csv}\n"
    (tmp_path / "dataset.yaml").write_text(manifest)
    (found,) = cleave.json("import", tmp_path, "--name", "priced")["vertex_types"]
    assert (found["feature_columns"], found["values"], found["labelled"]) == (
        ["x", "y"],
        ["Price"],
        2,
    )
    job = cleave.job_file("priced", task="node_classification")
    assert "set task: node_regression" in cleave.run("submit", job, status=2).stderr


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"task": "node_regression"}, "one label is 'ant'"),
        ({"task": "multilabel_classification"}, "values: [NAME, ...]"),
        ({"train": {"class_weights": [1, 2]}}, "has 2 entries, but the dataset has 5"),
        ({"train": {"class_weights": [1, -2]}}, "not negative"),
        ({"train": {"loss": "absolute"}}, "train.loss is for regression"),
        ({"eval": {"metric": "roc_auc"}}, "for two classes"),
        ({"eval": {"metric": "rmse"}}, "one of: accuracy, macro_f1"),
        ({"model": {"edge_weights": True}}, "no column 'weight'"),
        ({"link": {"negatives": 2}}, "is for the task link_prediction"),
    ],
)
def test_what_cannot_work_is_refused(cleave, dataset, sections, message):
    assert message in cleave.run("submit", cleave.job_file(dataset, **sections), status=2).stderr


def test_a_curve_needs_both_classes_in_validation(cleave, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,x,label,split\n1,0,a,train\n2,1,b,train\n3,0,a,val\n")
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n")
    job = cleave.job_file(tmp_path, eval={"metric": "roc_auc"})
    assert "needs both positives and negatives" in cleave.run("train", job, status=1).stderr
