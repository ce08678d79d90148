"""Jobs with few settings or none, on small tables as users have them."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from torch_geometric.data import Data

from client import Client, Results, assert_identical
from noise import (
    HELD_OUT,
    assert_links_at_chance,
    given_splits,
    joined,
    random_edges,
    reversed_edges,
    rows,
    vertices,
    warnings_with,
    without,
    write_dataset,
)

LINKS = {"task": "link_prediction"}
SMALL_MODEL = {"layers": 2, "hidden": 16}
BRIEF = {"model": SMALL_MODEL, "train": {"epochs": 20, "batch_size": 64, "lr": 0.01}}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def write_csv(folder, edges, nodes=None, *, undirected=False):
    folder.mkdir()
    manifest = {"edges": {"file": "edges.csv", "undirected": undirected}}
    pd.DataFrame(edges).to_csv(folder / "edges.csv", index=False)
    if nodes is not None:
        manifest["nodes"] = {"file": "nodes.csv"}
        pd.DataFrame(nodes).to_csv(folder / "nodes.csv", index=False)
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return folder


def job_file(client, dataset, **sections):
    """Has only the keys given, unlike `Client.job_file`."""
    path = client.folder / "own-job.yaml"
    path.write_text(yaml.safe_dump({"dataset": str(dataset)} | sections))
    return path


def train(client, dataset, **sections):
    return client.train_file(job_file(client, dataset, **sections))


def refusal(client, *command):
    """The error alone, without the import's summary before it."""
    return client.run(*command, status=2).stderr.partition("cleave: ")[2]


def communities(random, count=300):
    """Three classes, which four noisy columns and most of the edges give away."""
    labels = np.arange(count) % 3
    centres = np.array([[1.3, 0, -0.8, 0.2], [0.3, -0.7, 1, -1.9], [-0.2, 0.6, -1.3, 0.3]])
    numbers = (centres[labels] + random.normal(size=(count, 4))).round(4)
    nodes = {"id": np.arange(count), "label": labels}
    nodes["split"] = random.choice(["train", *HELD_OUT], count, p=[0.6, 0.2, 0.2])
    nodes |= dict(zip(("age", "spend", "visits", "score"), numbers.T, strict=True))
    sources, anywhere = random.integers(count, size=(2, 6 * count))
    alike = random.integers(count // 3, size=len(sources)) * 3 + labels[sources]
    destinations = np.where(random.random(len(sources)) < 0.8, alike, anywhere)
    return nodes, {"src": sources, "dst": destinations}


@pytest.fixture(scope="module")
def people():
    return communities(np.random.default_rng(1))


@pytest.fixture(scope="module")
def people_folder(people, tmp_path_factory):
    nodes, edges = people
    return write_csv(tmp_path_factory.mktemp("people") / "graph", edges, nodes, undirected=True)


@pytest.fixture(scope="module")
def by_default(cluster, people_folder, tmp_path_factory):
    """The results of a job that names only its dataset."""
    return train(Client(tmp_path_factory.mktemp("default"), cluster.address), people_folder)


def said_shares(results, rule):
    found = re.findall(rf"edges split (\d+)/(\d+)/(\d+) {rule}", str(results.report["decisions"]))
    assert len(found) == 1, results.report["decisions"]
    return [int(share) for share in found[0]]


def leaking_edges(results):
    (warning,) = warnings_with(results, "join a pair that is held out")
    return int(warning.split()[0].replace(",", ""))


# Links


def test_a_reverse_type_of_ones_own_does_not_leak(cleave, tmp_path, random):
    """PyG's ToUndirected() makes such a type."""
    nodes = [{"type": name, "file": vertices(random, 2000, width=8)} for name in ("user", "film")]
    rates = random_edges(random, nodes[0]["file"]["id"], 2000)
    edges = [
        {"type": "rates", "from": "user", "to": "film", "file": rates},
        {"type": "rev_rates", "from": "film", "to": "user", "file": reversed_edges(rates)},
    ]
    results = train(
        cleave,
        write_dataset(tmp_path / "graph", nodes, edges),
        link={"edge_types": "rates"},
        model={"type": "rgcn", "layers": 1, "hidden": 32, "dropout": 0},
        train={"epochs": 8, "batch_size": 128, "lr": 0.01},
        **LINKS,
    )
    assert_links_at_chance(results, 200)
    splits = results.report["edge_splits"]
    assert leaking_edges(results) == splits["val"] + splits["test"]
    shares = [100 * splits[name] / 2000 for name in ("train", *HELD_OUT)]
    assert said_shares(results, "at random") == pytest.approx(shares, abs=1)
    assert shares == pytest.approx([80, 10, 10], abs=4)


def test_training_rows_of_held_out_pairs_are_left_out_and_counted(cleave, tmp_path, random):
    """The file has each pair in both directions, and was split row by row."""
    pairs = random_edges(random, np.arange(400), 3000)
    splits = given_splits(random, 6000)
    edges = joined(pairs, reversed_edges(pairs)) | {"split": splits}
    results = train(
        cleave,
        write_csv(tmp_path / "graph", edges, undirected=True),
        model={"layers": 2, "hidden": 32, "dropout": 0},
        train={"epochs": 25, "lr": 0.01},
        **LINKS,
    )
    assert_links_at_chance(results, 550)
    leaking = np.sum((splits == "train") & (np.roll(splits, 3000) != "train"))
    assert leaking_edges(results) == leaking
    counts = {name: np.sum(splits == name) for name in ("train", *HELD_OUT)}
    expected = counts | {"train": counts["train"] - leaking, "left_out": leaking}
    assert results.report["edge_splits"] == expected | {"unseen_share": 0}


@pytest.mark.parametrize(
    ("count", "settings"),
    [(900, {}), (40, {}), (900, {"train": {"epochs": 1, "batch_size": 1024}})],
    ids=["small", "tiny", "one-batch"],
)
def test_a_timed_job_passes_messages(cleave, tmp_path, random, count, settings):
    edges = random_edges(random, np.arange(count // 3), count) | {"time": np.arange(count)}
    folder = write_csv(tmp_path / "graph", edges)
    results = train(cleave, folder, model=SMALL_MODEL, **settings, **LINKS)
    assert results.counters["sampled_edges"] > 0
    assert said_shares(results, "by time") == [80, 10, 10]
    assert not warnings_with(results, "held out")


def test_three_years_give_a_year_to_each_split(cleave, tmp_path, random):
    years = np.repeat([2021, 2022, 2023], [450, 270, 180])
    edges = random_edges(random, np.arange(300), 900) | {"time": years}
    folder = write_csv(tmp_path / "graph", edges)
    results = train(
        cleave, folder, model=SMALL_MODEL, train={"batch_size": 64, "epochs": 2}, **LINKS
    )
    assert set(results.report["metrics"]) == set(HELD_OUT)
    expected = {"train": 450, "val": 270, "test": 180, "left_out": 0}
    assert without(results.report["edge_splits"], "unseen_share") == expected
    assert said_shares(results, "by time") == [50, 30, 20]
    assert results.counters["sampled_edges"] > 0


def test_a_type_without_times_does_not_undo_the_split_by_time(cleave, tmp_path, random):
    ids = np.arange(300)
    edges = [
        {"type": "paid", "file": random_edges(random, ids, 900) | {"time": np.arange(900)}},
        {"type": "knows", "file": random_edges(random, ids, 300)},
    ]
    folder = write_dataset(tmp_path / "graph", edges=edges)
    results = train(cleave, folder, train={"epochs": 1}, **LINKS)
    assert results.job["link"]["edge_types"] == ["paid"]
    assert said_shares(results, "by time") == [80, 10, 10]


def test_starting_from_a_model_keeps_its_kind_of_split_or_warns(cleave, tmp_path, random):
    edges = random_edges(random, np.arange(300), 900) | {"time": np.arange(900)}
    folder = write_csv(tmp_path / "graph", edges)
    first = train(cleave, folder, link={"temporal": False}, train={"epochs": 1}, **LINKS)
    job = LINKS | {"train": {"epochs": 1, "init_from": str(first.folder)}}
    same = train(cleave, folder, **job)
    assert same.report["edge_splits"] == first.report["edge_splits"]
    assert not warnings_with(same, "another split")
    assert warnings_with(train(cleave, folder, link={"temporal": True}, **job), "another split")


def test_links_learn_embeddings_beside_features_that_say_little(cleave, tmp_path, random, people):
    nodes, edges = people
    table = {"id": nodes["id"], "plan": random.choice(["free", "paid"], len(nodes["id"]))}
    results = train(cleave, write_csv(tmp_path / "graph", edges, table, undirected=True), **LINKS)
    assert results.job["model"]["embed_ids"]
    # Knowing each vertex's community would give 0.77.
    assert results.report["metrics"]["test"]["roc_auc"] > 0.65


def test_links_stand_beside_popularity(cleave, tmp_path, random):
    """A few vertices get most of the edges, and nothing else can be predicted."""
    weights = 1 / np.arange(1, 301)
    ends = [random.integers(300, size=3000), random.choice(300, 3000, p=weights / weights.sum())]
    sources, destinations = np.unique(ends, axis=1)
    folder = write_csv(tmp_path / "graph", {"src": sources, "dst": destinations})
    results = train(cleave, folder, model=SMALL_MODEL, train={"epochs": 0}, **LINKS)
    for split in HELD_OUT:
        popularity = results.report["baselines"]["popularity"][split]
        assert set(popularity) == set(results.report["metrics"][split])
        assert popularity["roc_auc"] > 0.6
    assert warnings_with(results, "does not", "baseline")


# Columns


def test_a_model_refuses_other_columns_and_another_direction(cleave, tmp_path, people, by_default):
    nodes, edges = people
    shifted = without(nodes, "label", "split", "age") | {"region": nodes["id"] % 7}
    renamed = without(nodes, "age") | {"years": nodes["age"]}
    datasets = {
        write_csv(tmp_path / "shifted", edges, shifted, undirected=True): r"\bage\b",
        write_csv(tmp_path / "renamed", edges, renamed, undirected=True): r"\bage\b",
        write_csv(tmp_path / "one-way", edges, nodes): "direction",
    }
    model = ("--model", by_default.folder)
    for folder, cause in datasets.items():
        commands = [("infer", *model, "--dataset", folder)]
        commands += [("predict", *model, "--dataset", folder, 5)]
        if folder.name != "shifted":
            start = ("--set", f"train.init_from={by_default.folder}", "--set", f"dataset={folder}")
            commands += [("train", by_default.folder / "job.yaml", *start)]
        for command in commands:
            assert re.search(cause, refusal(cleave, *command)), command


def test_columns_in_another_order_give_the_same_logits(cleave, tmp_path, people, by_default):
    nodes, edges = people
    table = dict(reversed(without(nodes, "label", "split").items()))
    folder = write_csv(tmp_path / "graph", edges, table, undirected=True)
    inferred = cleave.infer(by_default.folder, "--dataset", folder)
    logits = (results.column("logits", nodes["id"].tolist()) for results in (inferred, by_default))
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_a_column_of_raw_amounts_does_no_harm(cleave, tmp_path, random):
    nodes, edges = communities(random, 999)
    nodes["income"] = random.lognormal(10.8, 0.5, 999).round()
    results = train(cleave, write_csv(tmp_path / "graph", edges, nodes), train={"epochs": 30})
    assert results.accuracy("test") > 0.9


def test_a_column_that_gives_the_label_away_is_pointed_out(cleave, tmp_path, random, people):
    nodes, edges = people
    told = np.where(nodes["id"] % 100 == 0, (nodes["label"] + 1) % 3, nodes["label"])
    revealing = {
        "outcome": np.array(["kept", "lost", "won"])[told],
        "refund": 100 * told + random.random(len(told)),
    }
    for name, values in revealing.items():
        folder = write_csv(tmp_path / name, edges, nodes | {name: values})
        results = train(cleave, folder, model=SMALL_MODEL, train={"epochs": 1})
        assert warnings_with(results, name, "label")
        assert not warnings_with(results, "visits")


# Labels


@pytest.mark.parametrize(("classes", "metric"), [(2, "roc_auc"), (3, "macro_f1")])
def test_rare_classes_are_not_judged_by_accuracy(cleave, tmp_path, random, classes, metric):
    labels = random.choice(classes, 3000, p=[1 - 0.03 * (classes - 1), *[0.03] * (classes - 1)])
    numbers = np.array([[0, 0], [1.5, 0.7], [-1.5, 0.7]])[labels] + random.normal(size=(3000, 2))
    nodes = {"id": np.arange(3000), "label": labels, "x": numbers[:, 0], "y": numbers[:, 1]}
    nodes["split"] = random.choice(["train", *HELD_OUT], 3000, p=[0.6, 0.2, 0.2])
    folder = write_csv(tmp_path / "graph", random_edges(random, nodes["id"], 6000), nodes)
    job = {"model": SMALL_MODEL, "train": {"epochs": 20, "batch_size": 256, "lr": 0.01}}
    results = train(cleave, folder, **job)
    assert results.job["eval"]["metric"] == metric
    if classes == 2:
        # No model can expect more than 0.88, and the standard error is 0.04.
        assert results.report["metrics"]["test"]["roc_auc"] > 0.72


def test_labels_of_minus_one_and_one_are_two_classes(cleave, python_client, tmp_path, people):
    nodes, edges = people
    nodes = nodes | {"label": np.where(nodes["label"] == 1, 1, -1)}
    tables = {"nodes": pd.DataFrame(nodes), "edges": pd.DataFrame(edges)}
    python_client.import_dataset(name="signed-tables", **tables)
    data = Data(
        x=torch.tensor(tables["nodes"][["age", "spend", "visits", "score"]].to_numpy(np.float32)),
        y=torch.tensor(nodes["label"]),
        edge_index=torch.tensor(np.stack([edges["src"], edges["dst"]])),
        **{f"{name}_mask": torch.tensor(nodes["split"] == name) for name in ("train", *HELD_OUT)},
    )
    python_client.import_dataset(data, name="signed-data")
    for dataset in (write_csv(tmp_path / "graph", edges, nodes), "signed-tables", "signed-data"):
        results = train(cleave, dataset, **BRIEF)
        predictions = results.column("prediction", nodes["id"].tolist())
        assert np.mean(predictions == nodes["label"]) > 0.9


@pytest.mark.parametrize("where", ["everywhere", "in training"])
def test_one_class_is_refused(cleave, tmp_path, people, where):
    nodes, edges = people
    alike = (nodes["split"] == "train") | (where == "everywhere")
    folder = write_csv(
        tmp_path / "graph", edges, nodes | {"label": np.where(alike, 1, nodes["label"])}
    )
    assert "class" in refusal(cleave, "train", job_file(cleave, folder))


def test_the_task_follows_from_the_labels(cleave, tmp_path, people):
    nodes, edges = people
    unlabelled = without(nodes, "label")
    prices = 250_000 + 30_000 * nodes["age"] + 0.5
    folder = write_dataset(
        tmp_path / "prices", [{"file": unlabelled | {"label": prices}}], [{"file": edges}]
    )
    results = train(cleave, folder, **BRIEF)
    assert results.job["task"] == "node_regression"
    errors = results.column("prediction", nodes["id"].tolist()) - prices
    for split in HELD_OUT:
        own = nodes["split"] == split
        rmse = results.report["metrics"][split]["rmse"]
        assert rmse == pytest.approx(np.sqrt(np.mean(errors[own] ** 2)), rel=1e-3)
        off_the_mean = prices[own] - prices[nodes["split"] == "train"].mean()
        baseline = results.report["baselines"]["mean"][split]["rmse"]
        assert baseline == pytest.approx(np.sqrt(np.mean(off_the_mean**2)), rel=1e-3)
        assert rmse < baseline / 2

    tags = {"old": (nodes["age"] > 0).astype(int), "loyal": (nodes["visits"] > 0).astype(int)}
    entry = {"file": unlabelled | tags, "values": list(tags)}
    results = train(cleave, write_dataset(tmp_path / "tags", [entry], [{"file": edges}]), **BRIEF)
    assert results.job["task"] == "multilabel_classification"


# What is chosen


def test_the_smallest_typed_graph_trains(cleave, tmp_path):
    users = {"id": [1, 2], "a": [1, 2], "label": [0, 1]}
    films = {"id": [1], "a": [1], "b": [0]}
    rated = {"type": "rated", "from": "user", "to": "film", "undirected": True}
    folder = write_dataset(
        tmp_path / "graph",
        [{"type": "user", "file": users}, {"type": "film", "file": films}],
        [rated | {"file": {"src": [1, 2], "dst": [1, 1]}}],
    )
    results = train(cleave, folder)
    assert results.job["model"]["type"] in ("rgcn", "rgat")
    assert results.column("prediction", users["id"], "user").tolist() == users["label"]


@pytest.mark.parametrize(("shift", "layer"), [(0, "gcn"), (1, "sage")])
def test_with_very_few_labels_gcn_needs_neighbours_of_one_class(
    cleave, tmp_path, random, shift, layer
):
    nodes, edges = communities(random)
    nodes["split"] = np.repeat(["train", *HELD_OUT], [30, 70, 200])
    edges["dst"] = (edges["dst"] + shift) % 300
    results = train(cleave, write_csv(tmp_path / "graph", edges, nodes, undirected=True))
    assert results.job["model"]["type"] == layer
    assert results.accuracy("test") > 0.8


def test_a_deep_model_gives_way_to_a_memory_budget(cleave, tmp_path, random):
    nodes = vertices(random, 20_000, width=300) | {"label": random.integers(2, size=20_000)}
    edges = {"file": random_edges(random, nodes["id"], 200_000), "undirected": True}
    folder = write_dataset(tmp_path / "graph", [{"file": nodes}], [edges])
    job = {"train": {"max_steps": 1}, "eval": {"every": 0}}
    assert train(cleave, folder, **job).job["model"]["layers"] == 8
    assert train(cleave, folder, resources={"memory": "64MiB"}, **job).job["model"]["layers"] == 3


def test_no_settings_give_a_good_model_beside_its_baseline(people, by_default):
    nodes, _ = people
    assert by_default.accuracy("test") > 0.9
    assert by_default.report["warnings"] == []
    commonest = np.bincount(rows(nodes, nodes["split"] == "train")["label"]).argmax()
    for split in HELD_OUT:
        majority = by_default.report["baselines"]["majority"][split]
        assert set(majority) == set(by_default.report["metrics"][split])
        share = np.mean(nodes["label"][nodes["split"] == split] == commonest)
        assert majority["accuracy"] == pytest.approx(share)
    assert "majority" in (by_default.folder / "report.html").read_text()


def test_training_goes_on_until_validation_stops_improving(people, by_default):
    job, report = by_default.job, by_default.report
    steps_per_epoch = -(-np.sum(people[0]["split"] == "train") // job["train"]["batch_size"])
    assert len(by_default.losses) < job["train"]["epochs"] * steps_per_epoch
    since_best = [entry for entry in report["validations"] if entry["step"] > report["best_step"]]
    assert len(since_best) == job["train"]["patience"]


def test_the_saved_job_gives_the_same_results(cleave, by_default):
    again = cleave.train_file(by_default.folder / "job.yaml")
    assert_identical(again, by_default)
    assert again.job == by_default.job


def test_the_saved_job_of_links_gives_the_same_results(cleave, shop_dataset):
    first = train(cleave, shop_dataset, train={"max_steps": 6}, **LINKS)
    again = cleave.train_file(first.folder / "job.yaml")
    assert (again.job, again.losses) == (first.job, first.losses)
    assert again.report["metrics"] == first.report["metrics"]
    assert again.model_file.read_bytes() == first.model_file.read_bytes()


def test_keys_that_are_set_keep_their_meaning(cleave, people, people_folder):
    own = {
        "model": {"type": "gcn", "layers": 3, "hidden": 8, "dropout": 0},
        "sampler": {"fanouts": [3, 2, 1]},
        # Nothing is learned, so any patience would end this job early.
        "train": {"epochs": 120, "batch_size": 100, "lr": 0, "weight_decay": 0},
        "eval": {"every": 1, "metric": "macro_f1"},
    }
    results = train(cleave, people_folder, **own)
    for section, keys in own.items():
        assert {key: results.job[section][key] for key in keys} == keys
    assert results.job["train"].get("patience") is None
    assert len(results.losses) == 120 * -(-np.sum(people[0]["split"] == "train") // 100)
    assert len({entry["macro_f1"] for entry in results.report["validations"]}) == 1


def test_the_terminal_has_the_choices_the_baseline_and_that_it_was_not_beaten(
    cleave, tmp_path, random, people
):
    nodes, edges = people
    noise = nodes | {"label": random.choice(["no", "yes"], len(nodes["id"]), p=[0.7, 0.3])}
    job = job_file(cleave, write_csv(tmp_path / "graph", edges, noise))
    run = cleave.run("train", job, "--out", tmp_path / "results")
    results, said = Results(tmp_path / "results"), run.stdout + run.stderr
    (warning,) = warnings_with(results, "does not", "baseline")
    assert warning in " ".join(said.split())
    assert "majority" in said
    chosen = results.job
    for choice in (chosen["model"]["type"], chosen["train"]["epochs"], chosen["eval"]["metric"]):
        assert re.search(rf"\b{choice}\b", said.replace(",", "")), said
