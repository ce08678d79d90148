"""On labels and links that cannot be predicted, every task scores chance.

The models here learn their training rows by heart, so whatever leaks shows in the held-out scores.
Each job validates only its last step. Validation then selects nothing, and must score chance too.
"""

import math

import numpy as np
import pytest

from client import assert_same_losses
from noise import (
    HELD_OUT,
    assert_links_at_chance,
    assert_near,
    auc_error,
    given_splits,
    joined,
    random_edges,
    reversed_edges,
    rows,
    vertices,
    without,
    write_dataset,
)

TASKS = ("node_classification", "multilabel_classification", "node_regression")
LABELLED = 1500
LABELS = ["red", "round", "sweet"]
# The regression targets' mean and standard deviation, far from the scale that a model likes.
MEAN, DEVIATION = 500, 40
ENDS = 1000
PAIRS = 3000
# Ids that come after, before, and in the way of those of `vertices`.
NEW_IDS = {"last": 9999, "first": 7, "text": "new"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def with_one_more(nodes, vertex):
    return joined(nodes, rows(nodes, [0]) | {"id": np.array([vertex])})


def ids_like(edges, nodes):
    return edges | {end: edges[end].astype(nodes["id"].dtype) for end in ("src", "dst")}


# Vertex tasks


def labelled_vertices(random, task, *, predictable=False):
    nodes = vertices(random, LABELLED, width=48)
    causes = nodes["features"] if predictable else random.normal(size=(LABELLED, len(LABELS)))
    if task == "node_classification":
        return nodes | {"label": np.where(causes[:, 0] > 0, "yes", "no")}
    if task == "node_regression":
        return nodes | {"label": MEAN + DEVIATION * causes[:, 0].astype(float)}
    return nodes | {name: (causes[:, index] > 0).astype(int) for index, name in enumerate(LABELS)}


def vertex_entry(nodes):
    return {"file": nodes} | ({"values": LABELS} if LABELS[0] in nodes else {})


def write_labelled(folder, nodes, edges, *, undirected=False):
    edge_entry = {"file": ids_like(edges, nodes), "undirected": undirected}
    return write_dataset(folder, [vertex_entry(nodes)], [edge_entry])


def vertex_job(task, *, workers=1, epochs=30, **train):
    return {
        "task": task,
        "model": {"hidden": 128, "dropout": 0},
        "sampler": {"fanouts": [-1, -1]},
        "train": {"epochs": epochs, "batch_size": 1000, "lr": 0.02} | train,
        "eval": {"every": max(epochs, 1)},
        "parallel": {"workers": workers, "partitioner": "hash"},
    }


def assert_memorised(results):
    """A dot product cannot bring the loss of links near 0."""
    share = 0.85 if results.job["task"] == "link_prediction" else 0.25
    assert results.losses[-1] < share * results.losses[0]


def assert_vertices_at_chance(results):
    count = LABELLED // 10
    for split in HELD_OUT:
        metrics = results.report["metrics"][split]
        if results.job["task"] == "node_classification":
            assert_near(metrics["accuracy"], 0.5, 0.5 / math.sqrt(count), f"the {split} accuracy")
        elif results.job["task"] == "multilabel_classification":
            error = auc_error(count / 2, count / 2) / math.sqrt(len(LABELS))
            assert_near(metrics["roc_auc"], 0.5, error, f"the {split} AUC")
        else:
            # A model that has learned noise does worse than the mean, so only one side is bounded.
            error = DEVIATION / math.sqrt(2 * count)
            assert_near(min(metrics["rmse"], DEVIATION), DEVIATION, error, f"the {split} RMSE")


@pytest.mark.parametrize("task", TASKS)
def test_the_same_job_scores_well_on_labels_that_can_be_predicted(cleave, tmp_path, random, task):
    nodes = labelled_vertices(random, task, predictable=True)
    folder = write_labelled(tmp_path / "graph", nodes, random_edges(random, nodes["id"], 1500))
    metrics = cleave.train(folder, **vertex_job(task)).report["metrics"]["test"]
    if task == "node_regression":
        assert metrics["rmse"] < DEVIATION / 2
    else:
        assert metrics["roc_auc"] > 0.9


@pytest.mark.parametrize("task", TASKS)
def test_random_labels_with_a_given_split(cleave, tmp_path, random, task):
    nodes = labelled_vertices(random, task) | {"split": given_splits(random, LABELLED)}
    edges = random_edges(random, nodes["id"], 1500)
    repeated = joined(edges, rows(edges, slice(500)))
    folder = write_labelled(tmp_path / "graph", nodes, repeated, undirected=True)
    results = cleave.train(folder, **vertex_job(task, workers=2))
    assert_memorised(results)
    assert_vertices_at_chance(results)


@pytest.mark.parametrize("task", TASKS)
def test_random_labels_after_a_new_import(cleave, tmp_path, random, task):
    nodes = labelled_vertices(random, task)
    edges = random_edges(random, nodes["id"], 1500)
    first = cleave.train(write_labelled(tmp_path / "graph", nodes, edges), **vertex_job(task))
    assert_memorised(first)
    assert_vertices_at_chance(first)
    for name, vertex in NEW_IDS.items():
        folder = write_labelled(tmp_path / name, with_one_more(nodes, vertex), edges)
        job = vertex_job(task, epochs=1, lr=1e-4, init_from=str(first.folder))
        later = cleave.train(folder, **job)
        assert_vertices_at_chance(later)
        assert later.losses[0] < first.losses[0] / 2, "it did not start from the first model"


@pytest.mark.parametrize("task", TASKS)
def test_random_labels_after_appends(cleave, tmp_path, random, task):
    """Vertices come, go and come back. At last the whole is imported again."""
    nodes = labelled_vertices(random, task)
    late, returning = rows(nodes, slice(100)), rows(nodes, slice(100, 1200))
    edges = random_edges(random, nodes["id"][1200:], 300)
    name = f"chance-{task}"
    start = write_labelled(tmp_path / "start", rows(nodes, slice(100, None)), edges)
    cleave.run("import", start, "--name", name)
    cleave.run("append", name, write_dataset(tmp_path / "late", [vertex_entry(late)]))
    first = cleave.train(name, **vertex_job(task))
    assert_memorised(first)
    assert_vertices_at_chance(first)

    gone = {"file": {"id": returning["id"]}, "remove": True}
    cleave.run("append", name, write_dataset(tmp_path / "gone", [gone]))
    cleave.run("append", name, write_dataset(tmp_path / "back", [vertex_entry(returning)]))
    job = vertex_job(task, workers=2, epochs=1, lr=1e-4, init_from=str(first.folder))
    for dataset in (name, write_labelled(tmp_path / "whole", nodes, edges)):
        assert_vertices_at_chance(cleave.train(dataset, **job))


def test_held_out_targets_leave_no_trace_in_a_regression(cleave, tmp_path, random):
    """Not even in the scale of the targets."""
    nodes = labelled_vertices(random, "node_regression") | {"split": given_splits(random, LABELLED)}
    edges = random_edges(random, nodes["id"], 1500)
    changed = nodes | {"label": np.where(nodes["split"] == "train", 1, -100) * nodes["label"]}
    job = vertex_job("node_regression", epochs=2)
    one, other = (
        cleave.train(write_labelled(tmp_path / name, table, edges), **job)
        for name, table in (("one", nodes), ("other", changed))
    )
    assert one.losses == other.losses
    ids = nodes["id"].tolist()
    np.testing.assert_array_equal(one.column("prediction", ids), other.column("prediction", ids))


def test_a_drawn_split_depends_on_the_id_alone(python_client, tmp_path, random):
    nodes = labelled_vertices(random, "node_classification")
    edges = random_edges(random, nodes["id"][:50], 50)

    def splits(name, table):
        dataset = python_client.import_dataset(write_labelled(tmp_path / name, table, edges))
        return {
            split: {str(vertex) for vertex in dataset.ids()[dataset.mask(split)]}
            for split in ("train", *HELD_OUT)
        }

    drawn = splits("graph", nodes)
    for split, share in zip(drawn, (0.8, 0.1, 0.1), strict=True):
        error = math.sqrt(share * (1 - share) / LABELLED)
        assert_near(len(drawn[split]) / LABELLED, share, error, f"the share of {split}")
    others = {name: with_one_more(nodes, vertex) for name, vertex in NEW_IDS.items()}
    others["relabelled"] = nodes | {"label": random.permutation(nodes["label"])}
    others["fewer"] = rows(nodes, random.permutation(LABELLED // 2))
    for name, table in others.items():
        common = set(table["id"].astype(str)) & set(nodes["id"].astype(str))
        for split, members in splits(name, table).items():
            assert members & common == drawn[split] & common, (name, split)


# Links


def link_job(*, workers=1, epochs=12, model=None, link=None, **train):
    """GAT averages a vertex with its neighbours, so one message across a pair raises its score."""
    return {
        "task": "link_prediction",
        "model": {"type": "gat", "layers": 1, "hidden": 32, "dropout": 0} | (model or {}),
        "link": {"decoder": "dot", "negatives": 1} | (link or {}),
        "sampler": {"fanouts": [-1]},
        "train": {"epochs": epochs, "batch_size": 1024, "lr": 0.03} | train,
        "eval": {"every": max(epochs, 1)},
        "parallel": {"workers": workers, "partitioner": "hash"},
    }


def held_out_by(rule, random, edges):
    count = len(edges["src"])
    if rule == "given":
        return edges | {"split": given_splits(random, count)}
    # Ten edges share each time.
    return edges | {"time": np.arange(count) // 10} if rule == "time" else edges


def write_ratings(folder, nodes, rates, other, *, undirected=False):
    """Users rate films, both with the ids of `nodes`. `other` is a second edge type's entry."""
    entry = {"file": rates, "type": "rates", "from": "user", "to": "film", "undirected": undirected}
    node_entries = [{"file": nodes, "type": name} for name in ("user", "film")]
    return write_dataset(folder, node_entries, [entry, other])


def mirror(edges, name="seen_by"):
    table = without(reversed_edges(edges), "split")
    return {"file": table, "type": name, "from": "film", "to": "user"}


def copy(edges):
    return {"file": without(edges, "split"), "type": "saw", "from": "user", "to": "film"}


SECOND_TYPES = {
    "mirror": mirror,
    "rev": lambda edges: mirror(edges, "rev_rates"),
    "copy": copy,
    "undirected-copy": lambda edges: copy(edges) | {"undirected": True},
    "partial": lambda edges: mirror(rows(edges, np.arange(len(edges["src"])) % 3 > 0)),
    "timeless": lambda edges: mirror(without(edges, "time")),
    "later": lambda edges: mirror(edges | {"time": edges["time"] + 1}),
}


def test_the_same_job_scores_well_on_links_that_can_be_predicted(cleave, tmp_path, random):
    """Users rate the films of their own circle of twenty."""
    nodes = vertices(random, ENDS)
    users = random.choice(nodes["id"], 2 * PAIRS)
    pairs = np.unique([users, users // 20 * 20 + random.integers(20, size=len(users))], axis=1)
    rates = {"src": pairs[0], "dst": pairs[1]}
    folder = write_ratings(tmp_path / "graph", nodes, rates, mirror(rates))
    results = cleave.train(folder, **link_job(link={"edge_types": "rates"}))
    assert results.report["metrics"]["test"]["roc_auc"] > 0.85


@pytest.mark.parametrize(
    ("second", "rule", "workers"),
    [
        ("rev", "drawn", 1),
        ("mirror", "given", 2),
        ("mirror", "time", 1),
        ("copy", "drawn", 3),
        ("undirected-copy", "given", 1),
        ("partial", "drawn", 1),
        ("timeless", "time", 2),
        ("later", "time", 1),
    ],
)
def test_random_links_that_a_second_type_has_too(cleave, tmp_path, random, second, rule, workers):
    nodes = vertices(random, ENDS)
    rates = held_out_by(rule, random, random_edges(random, nodes["id"], PAIRS))
    folder = write_ratings(tmp_path / "graph", nodes, rates, SECOND_TYPES[second](rates))
    results = cleave.train(folder, **link_job(workers=workers, link={"edge_types": "rates"}))
    assert results.counters["sampled_edges"] > 0
    assert_links_at_chance(results, PAIRS // 10)


@pytest.mark.parametrize(
    ("second", "rule", "workers"),
    [("mirror", "drawn", 1), ("mirror", "given", 2), ("copy", "given", 1), ("partial", "given", 1)],
)
def test_random_links_whose_mirror_is_predicted_too(
    cleave, tmp_path, random, second, rule, workers
):
    nodes = vertices(random, ENDS)
    rates = held_out_by(rule, random, random_edges(random, nodes["id"], PAIRS))
    other = SECOND_TYPES[second](rates)
    folder = write_ratings(tmp_path / "graph", nodes, rates, other)
    job = link_job(workers=workers, link={"edge_types": ["rates", other["type"]]})
    results = cleave.train(folder, **job)
    assert_memorised(results)
    assert_links_at_chance(results, PAIRS // 10)


@pytest.mark.parametrize(
    ("reverse", "undirected", "rule", "workers"),
    [
        (False, False, "given", 1),
        (False, True, "given", 2),
        (True, False, "given", 2),
        (True, True, "given", 1),
        (False, True, "drawn", 1),
        (True, False, "drawn", 2),
        (True, False, "time", 1),
    ],
)
def test_random_links_that_are_listed_twice(
    cleave, tmp_path, random, reverse, undirected, rule, workers
):
    """With a given split, the second listing is for training. With times, both have the same."""
    nodes = vertices(random, ENDS)
    edges = held_out_by(rule, random, random_edges(random, nodes["id"], PAIRS))
    again = reversed_edges(edges) if reverse else edges
    if rule == "given":
        again = again | {"split": np.full(PAIRS, "train")}
    entry = {"file": joined(edges, again), "undirected": undirected}
    folder = write_dataset(tmp_path / "graph", [{"file": nodes}], [entry])
    results = cleave.train(folder, **link_job(workers=workers, epochs=8))
    assert_links_at_chance(results, PAIRS // 10)


def test_an_earlier_event_between_a_held_out_pair_still_counts(cleave, tmp_path, random):
    """The same random pairs meet in each of five weeks, which does predict the last."""
    nodes = vertices(random, ENDS)
    edges = random_edges(random, nodes["id"], PAIRS // 5)
    weeks = joined(*[edges] * 5) | {"time": np.arange(PAIRS)}
    folder = write_dataset(tmp_path / "graph", [{"file": nodes}], [{"file": weeks}])
    results = cleave.train(folder, **link_job())
    assert results.report["metrics"]["test"]["roc_auc"] > 0.9
    assert results.report["edge_splits"]["left_out"] == 0


@pytest.mark.parametrize(
    ("second", "rule", "workers"),
    [("mirror", "drawn", 2), ("copy", "given", 1), ("timeless", "time", 1)],
)
def test_a_batch_does_not_see_its_own_pairs(cleave, tmp_path, random, second, rule, workers):
    """The model is too small to learn the pairs by heart. Only a leak could lower its loss."""
    nodes = vertices(random, 3 * ENDS, width=16)
    rates = held_out_by(rule, random, random_edges(random, nodes["id"], PAIRS))
    folder = write_ratings(tmp_path / "graph", nodes, rates, SECOND_TYPES[second](rates))
    job = link_job(workers=workers, model={"type": "rgcn"}, link={"edge_types": "rates"})
    results = cleave.train(folder, **job)
    assert np.mean(results.losses[-5:]) > 0.85 * math.log(2)
    assert_links_at_chance(results, PAIRS // 10)


@pytest.mark.parametrize("model", ["gcn", "rgcn"])
def test_the_mirrors_of_held_out_links_might_as_well_not_exist(cleave, tmp_path, random, model):
    """This finds leaks too faint for a score to show, such as one through GCN's degrees."""
    nodes = vertices(random, 200)
    rates = held_out_by("given", random, random_edges(random, nodes["id"], 1500))
    job = link_job(epochs=2, model={"type": model}, link={"edge_types": "rates"})
    whole, clean = (
        cleave.train(write_ratings(tmp_path / name, nodes, rates, mirror(mirrored)), **job)
        for name, mirrored in (("whole", rates), ("clean", rows(rates, rates["split"] == "train")))
    )
    assert whole.counters["sampled_edges"] == clean.counters["sampled_edges"]
    assert_same_losses(whole.losses, clean.losses)
    for vertex_type in ("user", "film"):
        embeddings = (
            results.column("embedding", nodes["id"].tolist(), vertex_type)
            for results in (whole, clean)
        )
        np.testing.assert_allclose(*embeddings, atol=1e-4)


@pytest.mark.parametrize("undirected", [False, True])
def test_random_links_after_a_new_import(cleave, tmp_path, random, undirected):
    """Learned embeddings fit only the same ids. So each vertex has a feature of its own instead."""
    nodes = vertices(random, 300) | {"features": np.eye(300, dtype=np.float32)}
    edges = random_edges(random, nodes["id"], 2000)

    def write(name, table):
        entry = {"file": ids_like(edges, table), "undirected": undirected}
        return write_dataset(tmp_path / name, [{"file": table}], [entry])

    model = {"type": "sage", "hidden": 64}
    first = cleave.train(write("graph", nodes), **link_job(model=model, epochs=30))
    assert_memorised(first)
    assert_links_at_chance(first, 200)
    for name, vertex in NEW_IDS.items():
        job = link_job(model=model, epochs=1, lr=1e-4, init_from=str(first.folder))
        later = cleave.train(write(name, with_one_more(nodes, vertex)), **job)
        assert_links_at_chance(later, 200)
        assert later.losses[0] < 0.85 * first.losses[0], "it did not start from the first model"


@pytest.mark.parametrize("rule", ["drawn", "given"])
def test_random_links_after_an_append(cleave, tmp_path, random, rule):
    """It brings a vertex whose id sorts first, new links, and the old ones again, reversed."""
    nodes = vertices(random, ENDS)
    edges = held_out_by(rule, random, random_edges(random, nodes["id"], PAIRS + 300))
    old, new = rows(edges, slice(PAIRS)), rows(edges, slice(PAIRS, None))
    name = f"chance-links-{rule}"
    start = write_dataset(tmp_path / "start", [{"file": nodes}], [{"file": old}])
    cleave.run("import", start, "--name", name)
    first = cleave.train(name, **link_job())
    assert_memorised(first)
    assert_links_at_chance(first, PAIRS // 10)

    entries = [{"file": new}, {"file": without(reversed_edges(old), "split")}]
    vertex = {"file": {"id": [NEW_IDS["first"]]}}
    cleave.run("append", name, write_dataset(tmp_path / "changes", [vertex], entries))
    later = cleave.train(name, **link_job(workers=2, epochs=3, init_from=str(first.folder)))
    assert_links_at_chance(later, PAIRS // 10)


def test_random_links_after_older_ones_are_appended(cleave, tmp_path, random):
    """The latest fifth of all the edges then has many that the first model was trained on."""
    nodes = vertices(random, ENDS)
    edges = random_edges(random, nodes["id"], 3 * PAIRS) | {"time": np.arange(3 * PAIRS)}
    older, recent = rows(edges, slice(2 * PAIRS)), rows(edges, slice(2 * PAIRS, None))
    name = "chance-links-backfilled"
    start = write_dataset(tmp_path / "start", [{"file": nodes}], [{"file": recent}])
    cleave.run("import", start, "--name", name)
    first = cleave.train(name, **link_job())
    cleave.run("append", name, write_dataset(tmp_path / "changes", edges=[{"file": older}]))
    later = cleave.train(name, **link_job(epochs=1, lr=1e-4, init_from=str(first.folder)))
    for split in HELD_OUT:
        assert later.report["edge_splits"][split] == first.report["edge_splits"][split]
    assert_links_at_chance(later, PAIRS // 10)
