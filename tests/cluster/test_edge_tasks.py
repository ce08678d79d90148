"""Edge classification and regression: what they learn, must not see, and write."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from client import assert_same_losses
from noise import (
    HELD_OUT,
    assert_near,
    auc_error,
    given_splits,
    joined,
    random_edges,
    reversed_edges,
    vertices,
    warnings_with,
    without,
    write_dataset,
)
from plain_network import PlainNetwork

TASKS = ("edge_classification", "edge_regression")
COUNT = 4000
# With learned embeddings, it has the means to learn its training edges by heart.
MEMORISING = {
    "model": {"dropout": 0, "hidden": 64},
    "train": {"epochs": 12, "batch_size": 256, "lr": 0.003},
    "eval": {"every": 1000},
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def labelled_edges(random, task, *, predictable=True):
    """A label has a term for each end and one for the edge's own column."""
    nodes = vertices(random, 200, width=4)
    edges = random_edges(random, nodes["id"], COUNT)
    edges |= {"id": np.arange(COUNT) * 3, "amount": random.normal(size=COUNT).astype("f")}
    giving, getting = random.normal(size=(2, 200))
    cause = giving[edges["src"] - 1000] + getting[edges["dst"] - 1000] + edges["amount"]
    cause = cause if predictable else random.normal(size=COUNT)
    edges["label"] = np.where(cause > 0, "yes", "no") if task == TASKS[0] else 500 + 40 * cause
    return nodes, edges | {"split": given_splits(random, COUNT)}


def dataset_of(cleave, nodes, edges, name="graph", **keys):
    listed = [{"file": nodes}] if nodes else []
    return write_dataset(cleave.folder / name, listed, [{"file": edges} | keys])


def outputs_by_id(results):
    table = pq.read_table(results.folder / "predictions.parquet").sort_by("id")
    name = "logits" if "logits" in table.column_names else "prediction"
    return np.array(table[name].to_pylist()).reshape(len(table), -1)


@pytest.mark.parametrize("task", TASKS)
def test_a_job_without_settings_learns_both_ends_and_the_edges_column(cleave, random, task):
    nodes, edges = labelled_edges(random, task)
    job = cleave.folder / "job.yaml"
    job.write_text(f"dataset: {dataset_of(cleave, nodes, edges)}")
    results = cleave.train_file(job)
    assert results.job["task"] == task
    table = pq.read_table(results.folder / "predictions.parquet").sort_by("id")
    for name in ("id", "src", "dst"):
        assert table[name].to_pylist() == edges[name].tolist()
    test, scores = edges["split"] == "test", results.report["metrics"]["test"]
    predicted = np.array(table["prediction"].to_pylist())[test].ravel()
    if task == TASKS[0]:
        assert scores["accuracy"] == pytest.approx(np.mean(predicted == edges["label"][test]))
        assert scores["accuracy"] > 0.83
    else:
        error = np.sqrt(np.mean((predicted - edges["label"][test]) ** 2))
        assert scores["rmse"] == pytest.approx(error, rel=1e-4)
        # Without any one of the three terms it would be 40.
        assert error < 25


@pytest.mark.parametrize("task", TASKS)
def test_one_result_and_the_same_from_infer(cleave, random, task):
    nodes, edges = labelled_edges(random, task)
    dataset = dataset_of(cleave, nodes, without(edges, "split"), undirected=True)
    job = {"task": task, "train": {"epochs": 2, "batch_size": 256, "lr": 0.001}}
    one = cleave.train(dataset, **job)
    for parallel in ({"workers": 3}, {"workers": 4, "replicas": 2}):
        results = cleave.train(dataset, parallel=parallel, **job)
        assert_same_losses(results.losses, one.losses)
        np.testing.assert_allclose(outputs_by_id(results), outputs_by_id(one), rtol=1e-3, atol=1e-2)
    inferred = cleave.infer(one.folder, parallel__workers=2)
    np.testing.assert_allclose(outputs_by_id(inferred), outputs_by_id(one), rtol=1e-5, atol=1e-4)


def test_the_decoder_and_its_gradients_are_pytorchs(cleave, random):
    """Without edges to sample, a full batch has nothing to leave out."""
    nodes, edges = labelled_edges(random, TASKS[0])
    dataset = dataset_of(cleave, nodes, edges)
    job = {"model": {"dropout": 0, "edge_labels": False}, "sampler": {"fanouts": 0}}
    start = cleave.train(dataset, task=TASKS[0], train={"max_steps": 0}, **job)
    train = {"epochs": 6, "batch_size": COUNT}
    results = cleave.train(dataset, task=TASKS[0], train=train, parallel={"workers": 3}, **job)

    network = PlainNetwork(start, nodes["features"], np.zeros((2, 0), int), np.zeros((0, 1)))
    weights, adam = network.weights, torch.optim.Adam(network.trained, lr=0.01)
    training = edges["split"] == "train"
    amounts = torch.from_numpy(edges["amount"][training, None]).double()
    labels = torch.from_numpy(edges["label"][training] == "yes").long()
    expected = []
    for _ in range(6):
        embeddings = network()
        u, v = (embeddings[edges[end][training] - 1000] for end in ("src", "dst"))
        rows = torch.cat([u, v, u * v, amounts], dim=1)
        for name in ("decoder.lins.0", "decoder.lins.1"):
            rows = rows @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]
            rows = rows.relu() if name.endswith("0") else rows
        logits = rows + amounts @ weights["decoder.skip.weight"].T
        loss = torch.nn.functional.cross_entropy(logits, labels)
        adam.zero_grad()
        loss.backward()
        adam.step()
        expected.append(loss.item())
    np.testing.assert_allclose(results.losses, expected, rtol=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_held_out_labels_change_no_prediction(cleave, random, task):
    nodes, edges = labelled_edges(random, task)
    held_out = edges["split"] != "train"
    shuffled = edges["label"].copy()
    shuffled[held_out] = random.permutation(shuffled[held_out])
    first, second = (
        cleave.train(
            dataset_of(cleave, nodes, edges | {"label": labels}, name, undirected=True),
            task=task,
            eval={"every": 1000},
        )
        for name, labels in (("true", edges["label"]), ("shuffled", shuffled))
    )
    assert first.losses == second.losses
    assert np.array_equal(outputs_by_id(first), outputs_by_id(second))
    assert load_file(first.model_file).keys() >= {"convs.0.lin_edge.weight"}


def both_ways(random, edges):
    """Each fact twice, with a split for each row."""
    return joined(edges, reversed_edges(edges)) | {"split": given_splits(random, 2 * COUNT)}


def repeated(random, edges):
    return joined(edges, edges) | {"split": given_splits(random, 2 * COUNT)}


def both_ways_with_repeats(random, edges):
    """A fifth of the facts are about a pair that has another, with a label of its own."""
    for end in ("src", "dst"):
        edges[end][: COUNT // 5] = edges[end][-COUNT // 5 :]
    return both_ways(random, edges)


NOISE = {
    "given-split": (lambda _, edges: edges, {}),
    "undirected": (lambda _, edges: edges, {"undirected": True}),
    "drawn-split": (lambda _, edges: without(edges, "split"), {"undirected": True}),
    "by-time": (lambda _, edges: without(edges, "split") | {"time": np.arange(COUNT)}, {}),
    "listed-both-ways": (both_ways, {}),
    "both-ways-drawn": (lambda random, edges: without(both_ways(random, edges), "split"), {}),
    "both-ways-with-repeats": (both_ways_with_repeats, {}),
    "repeated": (repeated, {}),
}


@pytest.mark.parametrize("form", NOISE)
def test_random_labels_score_chance(cleave, random, form):
    _, edges = labelled_edges(random, TASKS[0], predictable=False)
    change, keys = NOISE[form]
    dataset = dataset_of(cleave, None, change(random, without(edges, "id")), **keys)
    results = cleave.train(dataset, task=TASKS[0], **MEMORISING)
    assert np.mean(results.losses[-10:]) < 0.6, "it has learned too little for a leak to show"
    for split in HELD_OUT:
        score = results.report["metrics"][split]["roc_auc"]
        assert_near(score, 0.5, auc_error(COUNT / 20, COUNT / 20), f"the {split} AUC")
    has_copies = form in ("listed-both-ways", "both-ways-with-repeats", "repeated")
    assert bool(warnings_with(results, "a pair that is held out")) == has_copies


def test_a_batchs_own_labels_feed_no_message(cleave, random):
    """Each vertex has one edge, so its label would reach both its ends undiluted."""
    nodes = vertices(random, 2 * COUNT, width=1)
    edges = {"src": nodes["id"][:COUNT], "dst": nodes["id"][COUNT:]}
    edges["label"] = random.integers(2, size=COUNT)
    for name, table in (("once", edges), ("twice", joined(edges, reversed_edges(edges)))):
        dataset = dataset_of(cleave, nodes, table, name, undirected=True)
        results = cleave.train(dataset, task=TASKS[0], **MEMORISING)
        assert np.mean(results.losses[-10:]) > 0.67


def test_edges_of_one_pair_with_labels_of_their_own_all_train(cleave, random):
    nodes, edges = labelled_edges(random, TASKS[0], predictable=False)
    edges = both_ways(random, edges) | {"label": random.integers(2, size=2 * COUNT)}
    results = cleave.train(dataset_of(cleave, nodes, edges), task=TASKS[0], train={"epochs": 1})
    assert results.report["edge_splits"]["train"] == np.sum(edges["split"] == "train")


def test_unlabelled_edges_are_predicted_and_a_split_that_mixes_times_is_noted(cleave, random):
    nodes, edges = labelled_edges(random, TASKS[1])
    edges["label"][::3] = np.nan
    edges["time"] = np.arange(COUNT)
    results = cleave.train(dataset_of(cleave, nodes, edges), task=TASKS[1])
    assert np.isfinite(outputs_by_id(results)).sum() == COUNT
    assert warnings_with(results, "later than held-out ones")


def test_a_temporal_job_and_its_inference_see_no_later_edge(cleave, random):
    """As in a table of payments, pairs repeat and the latest have no label yet."""
    nodes, edges = labelled_edges(random, TASKS[1])
    edges = without(edges, "split") | {"time": np.arange(COUNT)}
    edges |= {end: random.choice(nodes["id"][:40], COUNT) for end in ("src", "dst")}
    edges["label"][-100:] = np.nan
    results = cleave.train(dataset_of(cleave, nodes, edges), task=TASKS[1])
    edges["amount"][-100:] += 3
    inferred = cleave.infer(
        results.folder, "--dataset", dataset_of(cleave, nodes, edges, "changed")
    )
    before, after = outputs_by_id(results), outputs_by_id(inferred)
    np.testing.assert_allclose(after[:-100], before[:-100], rtol=1e-5)
    assert np.all(after[-100:] > before[-100:])

    bare = dataset_of(cleave, nodes, without(edges, "label"), "unlabelled")
    assert warnings_with(
        cleave.infer(results.folder, "--dataset", bare), "reads the labels of known edges"
    )


def test_one_of_several_labelled_types_is_the_target(cleave, random):
    nodes, edges = labelled_edges(random, TASKS[0])
    other = random_edges(random, nodes["id"], 500) | {"label": random.integers(7, size=500)}
    listed = [{"type": "a", "file": other}, {"type": "b", "file": without(edges, "id")}]
    listed = [entry | {"undirected": True} for entry in listed]
    dataset = write_dataset(cleave.folder / "two", [{"file": nodes}], listed)
    assert (
        "name one as the job's target"
        in cleave.run("submit", cleave.job_file(dataset), status=2).stderr
    )
    first = cleave.train(dataset, target="b", model={"edge_features": False})
    assert first.report["classes"] == ["no", "yes"]
    train = {"init_from": str(first.folder)}
    assert cleave.train(dataset, train=train).job["target"] == "b"
    job = cleave.job_file(dataset, train=train, model={"edge_features": True})
    assert "the model to start from has none" in cleave.run("submit", job, status=2).stderr


def test_a_graph_without_edge_labels_is_refused(cleave, dataset):
    job = cleave.job_file(dataset, task=TASKS[0])
    assert "no edge has a value in column 'label'" in cleave.run("submit", job, status=2).stderr
