"""Temporal jobs: a target sees the graph as it was at its own time, and nothing later."""

import functools

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from client import Client, assert_same_losses
from noise import (
    assert_links_at_chance,
    assert_near,
    auc_error,
    given_splits,
    joined,
    random_edges,
    rows,
    vertices,
    warnings_with,
    without,
    write_dataset,
)

COUNT = 400
LINKS = {"task": "link_prediction"}
SAGE = {"type": "sage", "layers": 2, "hidden": 8}


@pytest.fixture
def random():
    return np.random.default_rng(19)


def timed_graph(random):
    """Many times tie, and some edges are dated before their sources."""
    nodes = vertices(random, COUNT, width=3) | {"time": random.integers(100, size=COUNT)}
    nodes |= {"label": random.integers(2, size=COUNT), "split": given_splits(random, COUNT)}
    edges = random_edges(random, nodes["id"], 12 * COUNT)
    return nodes, edges | {"time": random.integers(100, size=12 * COUNT)}


def dataset_of(cleave, nodes, edges, name="graph", **keys):
    return write_dataset(cleave.folder / name, [{"file": nodes}], [{"file": edges} | keys])


def plain_logits(nodes, edges, results, latest=None, window=None, at=None):
    """GraphSAGE without ages, by recursion from each vertex at its own time, or from `at`."""
    weights = load_file(results.model_file)
    sources, destinations = edges["src"] - 1000, edges["dst"] - 1000
    times = np.maximum(edges["time"], nodes["time"][sources])

    @functools.cache
    def row(vertex, time, layer):
        if layer < 0:
            return nodes["features"][vertex]
        seen = (destinations == vertex) & (times <= time) & (times > time - (window or 1000))
        history = sorted(zip(times[seen], sources[seen], strict=True))[-(latest or 0) :]
        own = row(vertex, time, layer - 1)
        messages = [row(source, time, layer - 1) for _, source in history] or [0 * own]
        out = weights[f"convs.{layer}.lin_l.weight"] @ np.mean(messages, axis=0)
        out += weights[f"convs.{layer}.lin_l.bias"] + weights[f"convs.{layer}.lin_r.weight"] @ own
        return out if layer == 1 else np.maximum(out, 0)

    return np.array([row(vertex, time, 1) for vertex, time in at or enumerate(nodes["time"])])


@pytest.mark.parametrize(
    ("sampler", "keys"),
    [
        ({"type": "neighbor"}, {}),
        ({"type": "latest"}, {"latest": 3}),
        ({"type": "neighbor", "window": 15}, {"window": 15}),
    ],
)
def test_logits_are_those_of_a_plain_recursion(cleave, random, sampler, keys):
    nodes, edges = timed_graph(random)
    results = cleave.train(
        dataset_of(cleave, nodes, edges),
        model=SAGE | {"edge_ages": False},
        sampler=sampler | {"fanouts": [3, 3]},
        parallel={"workers": 3},
    )
    expected = plain_logits(nodes, edges, results, **keys)
    for own in (results, cleave.infer(results.folder, parallel__workers=2)):
        np.testing.assert_allclose(own.column("logits", nodes["id"]), expected, atol=1e-4)
    asked = cleave.json("predict", "--model", results.folder, 1007, 1003)["predictions"]
    np.testing.assert_allclose([own["logits"] for own in asked], expected[[7, 3]], atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        {"type": "gat", "heads": 2, "embed_ids": True},
        {"type": "gin", "layer": {"pre_norm": True}},
        {"type": "rgcn", "layer": {"normalization": "batch"}},
    ],
    ids=lambda model: model["type"],
)
def test_any_division_of_the_work_gives_one_result(
    cleave, separate_cluster, tmp_path, random, model
):
    nodes, edges = timed_graph(random)
    dataset = dataset_of(cleave, nodes, edges | {"amount": random.normal(size=12 * COUNT)})
    job = {"model": model, "sampler": {"type": "neighbor"}}
    expected = cleave.train(dataset, **job)
    divisions = [(Client(tmp_path, separate_cluster.address), {"workers": 2})]
    if model["type"] == "gin":
        divisions.append((cleave, {"workers": 4, "replicas": 2}))
    for client, parallel in divisions:
        results = client.train(dataset, parallel=parallel, **job)
        assert_same_losses(results.losses, expected.losses)
        assert results.report["metrics"]["test"].keys() == expected.report["metrics"]["test"].keys()
        assert len(results.column("logits", nodes["id"])) == COUNT


def test_columns_that_began_after_training_do_not_swamp_the_model(cleave, random):
    nodes, edges = timed_graph(random)
    late = nodes["time"] >= 70
    nodes["split"] = np.where(late, "test", "train")

    def with_columns(name, fee, score):
        columns = {"fee": np.where(late, fee, 0.0), "score": np.where(late, score, np.nan)}
        return dataset_of(cleave, nodes | columns, edges, name)

    mild = cleave.train(with_columns("mild", fee=1, score=0.5), model=SAGE)
    wild = cleave.train(with_columns("wild", fee=5000, score=-40), model=SAGE)
    assert np.array_equal(*(own.column("logits", nodes["id"]) for own in (mild, wild)))


def test_changing_or_deleting_the_future_changes_no_logit(cleave, random):
    nodes, edges = timed_graph(random)
    edges["amount"] = random.normal(size=12 * COUNT)
    results = cleave.train(dataset_of(cleave, nodes, edges))
    assert results.job["model"]["edge_ages"]
    early = nodes["time"] <= 60
    expected = results.column("logits", nodes["id"])

    past = rows(edges, edges["time"] <= 60)
    invented = random_edges(random, nodes["id"], 3000) | {"amount": random.normal(size=3000)}
    changed = nodes | {"features": np.where(early[:, None], 1, -3).astype("f") * nodes["features"]}
    future = joined(past, invented | {"time": random.integers(61, 500, size=3000)})
    inferred = cleave.infer(results.folder, "--dataset", dataset_of(cleave, changed, future, "new"))
    logits = inferred.column("logits", nodes["id"])
    np.testing.assert_allclose(logits[early], expected[early], atol=1e-5)
    assert not np.allclose(logits[~early], expected[~early], atol=1e-2)

    cut = dataset_of(cleave, rows(nodes, early), past, "cut", unknown="drop")
    logits = cleave.infer(results.folder, "--dataset", cut).column("logits", nodes["id"][early])
    np.testing.assert_allclose(logits, expected[early], atol=1e-5)


@pytest.mark.parametrize("later", [True, False])
def test_edges_give_a_label_away_only_if_they_came_first(cleave, random, later):
    """Each fraud has a chargeback, which the payment's own time may or may not know of."""
    count = 2000
    nodes = vertices(random, count, width=2) | {"time": 10 * np.arange(count)}
    nodes["label"] = random.integers(2, size=count)
    frauds = rows(nodes, nodes["label"] == 1)
    edges = {"src": np.full(len(frauds["id"]), 1000), "dst": frauds["id"]}
    dataset = dataset_of(cleave, nodes, edges | {"time": frauds["time"] + later})
    score = cleave.train(dataset, train={"epochs": 3}).report["metrics"]["test"]["roc_auc"]
    if later:
        assert_near(score, 0.5, auc_error(count / 20, count / 20), "the AUC")
    else:
        assert score > 0.99


def test_an_edge_task_sees_each_edges_own_past(cleave, random):
    """An edge's label says whether its destination had another in the ten before it."""
    count = 3000
    nodes = vertices(random, 16, width=1)
    edges = {end: random.choice(nodes["id"], count) for end in ("src", "dst")}
    edges |= {"id": np.arange(count), "time": np.arange(count), "amount": random.normal(size=count)}
    edges["label"] = np.array(
        [int(own in edges["dst"][max(0, i - 10) : i]) for i, own in enumerate(edges["dst"])]
    )
    edges["split"] = np.repeat(["train", "val", "test"], [2000, 500, 500])
    job = {"model": {"dropout": 0}, "train": {"epochs": 8}, "parallel": {"workers": 2}}
    results = cleave.train(dataset_of(cleave, nodes, edges), task="edge_classification", **job)
    # Nearly all of a test edge's recent history is held out too.
    assert results.report["metrics"]["test"]["roc_auc"] > 0.85

    cut = dataset_of(cleave, nodes, without(rows(edges, slice(2700)), "split"), "cut")
    np.testing.assert_allclose(
        cleave.infer(results.folder, "--dataset", cut).column("logits", edges["id"][:2700]),
        results.column("logits", edges["id"])[:2700],
        atol=1e-4,
    )


def bursts(random, count):
    """Messages to one vertex come twenty in a row, so only the latest history tells the next."""
    destinations = np.repeat(random.integers(200, size=count // 20), 20)
    return {"src": random.integers(200, size=count), "dst": destinations, "time": np.arange(count)}


@pytest.mark.parametrize("split", ["given", "drawn"])
def test_a_link_is_scored_with_the_held_out_history_before_it(cleave, random, split):
    edges = bursts(random, 4000) | {"amount": random.normal(size=4000)}
    if split == "given":
        edges["split"] = np.repeat(["train", "val", "test"], [3200, 400, 400])
    dataset = write_dataset(cleave.folder / "bursts", edges=[{"file": edges}])
    one, three = (cleave.train(dataset, parallel={"workers": count}, **LINKS) for count in (1, 3))
    assert_same_losses(three.losses, one.losses)
    for results in (one, three):
        assert results.report["metrics"]["test"]["roc_auc"] > 0.85


@pytest.mark.parametrize("link", [{}, {"negatives": -1}, {"loss": "bpr", "negatives": 50}], ids=str)
def test_each_users_last_item_may_be_held_out_and_noise_scores_chance(cleave, random, link):
    users = 500
    items = np.array([random.choice(300, 8, replace=False) for _ in range(users)])
    edges = {"src": np.repeat(np.arange(users), 8), "dst": items.ravel()}
    edges["time"] = np.sort(random.integers(10_000, size=(users, 8)), axis=1).ravel()
    edges["split"] = np.tile(["train"] * 6 + ["val", "test"], users)
    entry = {"file": edges, "type": "bought", "from": "user", "to": "item", "undirected": True}
    dataset = write_dataset(cleave.folder / "shop", edges=[entry])
    job = LINKS | {"model": {"type": "rgcn"}, "link": link, "train": {"batch_size": 256}}
    results = cleave.train(dataset, parallel={"workers": 2}, **job)
    assert warnings_with(results, "later than held-out ones")
    assert_links_at_chance(results, users)
    assert_near(results.report["metrics"]["test"]["recall_at_10"], 10 / 293, 0.008, "recall")

    table = pd.read_parquet(results.folder / "embeddings.parquet").sort_values(["type", "id"])
    of_item, of_user = (np.stack(own["embedding"]) for _, own in table.groupby("type"))
    held_out, others = (
        np.sum(of_user * of_item[own], axis=1) for own in (items[:, -1], np.roll(items[:, -1], 1))
    )
    assert_near(np.mean(held_out > others), 0.5, 0.5 / np.sqrt(users), "the embeddings' AUC")


def test_held_out_edges_of_trainings_one_time_or_of_another_type_leave_no_trace(cleave, random):
    edges = random_edges(random, np.arange(60), 900) | {"split": given_splits(random, 900)}
    # The held-out edges join other vertices than training's, so that no pair is left out for them.
    held_out = edges["split"] != "train"
    losses = []
    for shift in (0, 1):
        moved = edges | {"src": np.where(held_out, 60 + (edges["src"] + shift) % 5, edges["src"])}
        entries = [
            {"type": "bought", "file": moved | {"time": np.full(900, 5)}},
            {"type": "viewed", "file": moved | {"time": np.full(900, 1)}},
        ]
        dataset = write_dataset(cleave.folder / str(shift), edges=entries)
        link = {"edge_types": "bought"}
        losses.append(cleave.train(dataset, link=link, eval={"every": 0}, **LINKS).losses)
    assert losses[0] == losses[1]


def test_lightgcn_is_inferred_as_it_was_trained_in_time(cleave, random):
    edges = bursts(random, 1000) | {"split": given_splits(random, 1000)}
    edges["src"] = np.arange(1000) + 200  # No pair repeats.
    dataset = write_dataset(cleave.folder / "bursts", edges=[{"file": edges}])
    job = {"model": {"type": "lightgcn", "dropout": 0}, "sampler": {"type": "neighbor"}}
    results = cleave.train(dataset, **job, **LINKS)
    trained, inferred = (
        np.stack(pd.read_parquet(own.folder / "embeddings.parquet")["embedding"])
        for own in (results, cleave.infer(results.folder))
    )
    np.testing.assert_allclose(inferred, trained, atol=1e-6)


@pytest.mark.parametrize("sampler", [{"temporal": False}, {"type": "neighbor", "window": "20"}])
def test_a_job_that_starts_from_a_model_keeps_its_keys_of_time(cleave, random, sampler):
    dataset = dataset_of(cleave, *timed_graph(random))
    first = cleave.train(dataset, sampler=sampler, train={"epochs": 0})
    second = cleave.train(dataset, train={"epochs": 0, "init_from": str(first.folder)})
    assert second.job["sampler"] == first.job["sampler"]


def test_the_report_counts_held_out_pairs_with_an_unseen_end(cleave, random):
    edges = bursts(random, 1000)
    edges["src"][-50:] += 1000
    dataset = write_dataset(cleave.folder / "newcomers", edges=[{"file": edges}])
    seen = np.concatenate([edges[end][:800] for end in ("src", "dst")])
    known = np.isin(edges["src"][800:], seen) & np.isin(edges["dst"][800:], seen)
    report = cleave.train(dataset, train={"epochs": 1}, **LINKS).report
    assert report["edge_splits"]["unseen_share"] == pytest.approx(1 - known.mean())


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"model": {"type": "gcn"}}, "set sampler.temporal: false"),
        ({"sampler": {"window": "3 months"}}, "as in 30d"),
        ({"sampler": {"temporal": False, "type": "latest"}}, "is for a temporal job"),
        ({"sampler": {"temporal": True}} | LINKS, "links have link.temporal"),
    ],
)
def test_what_cannot_work_is_refused(cleave, random, job, message):
    path = cleave.job_file(dataset_of(cleave, *timed_graph(random)), **job)
    assert message in cleave.run("submit", path, status=2).stderr
