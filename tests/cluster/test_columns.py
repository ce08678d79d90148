"""Raw columns: their kinds, their encoders, and what a model makes of next week's rows."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from safetensors import safe_open

from client import assert_identical, assert_same_losses

ROWS = 600
JOB = {"model": {"dropout": 0}, "train": {"epochs": 4, "batch_size": 128}}


def customers(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    words = [f"word{number}" for number in range(40)]
    table = pd.DataFrame(
        {
            "id": np.arange(rows),
            "label": random.integers(0, 2, rows),
            "split": random.choice(["train", "val", "test"], rows, p=[0.6, 0.2, 0.2]),
            "score": random.normal(size=rows).round(3),
            "income": random.lognormal(10, 1.5, rows).round(),
            "age": random.integers(18, 90, rows).astype(float),
            "city": random.choice(["Oslo", "New York", "Lima", "Pune", None], rows),
            "bio": [" ".join(random.choice(words, 6)) for _ in range(rows)],
            "joined": pd.to_datetime(random.integers(1.5e9, 1.7e9, rows), unit="s"),
            "taste": list(random.integers(-8, 8, (rows, 3)) / 4),
            "email": [f"user{number}@example.org" for number in range(rows)],
            "row": random.permutation(rows) + 1,
            "fax": [None] * rows,
        }
    )
    table.loc[random.random(rows) < 0.1, "age"] = np.nan
    return table


def write(folder, table, *, csv=False, edges=None, undirected=True, **entry):
    """By default each vertex has only a loop, so its prediction depends on its own row alone."""
    folder.mkdir(parents=True)
    name = "nodes.csv" if csv else "nodes.parquet"
    if csv:
        lists = (
            {"taste": table["taste"].map(lambda row: str(row.tolist()))} if "taste" in table else {}
        )
        table.assign(**lists).to_csv(folder / name, index=False, na_rep="NA")
    else:
        table.to_parquet(folder / name, index=False)
    ends = {"src": table["id"], "dst": table["id"]} if edges is None else edges
    pd.DataFrame(ends).to_csv(folder / "edges.csv", index=False)
    manifest = {
        "nodes": {"file": name, **entry},
        "edges": {"file": "edges.csv", "undirected": undirected},
    }
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return folder


def random_edges(rows=ROWS):
    return dict(
        zip(("src", "dst"), np.random.default_rng(1).integers(0, rows, (2, 3 * rows)), strict=True)
    )


def kinds_of(cleave, folder):
    (described,) = cleave.json("import", folder)["vertex_types"]
    return {column["name"]: column["left_out"] or column["kind"] for column in described["columns"]}


def encoders_of(results):
    with safe_open(results.model_file, "numpy") as file:
        return json.loads(file.metadata()["cleave.encoders"])


@pytest.mark.parametrize("csv", [False, True], ids=["parquet", "csv"])
def test_kinds_are_inferred_and_can_be_overridden(cleave, tmp_path, csv):
    table = customers().assign(
        zip=lambda rows: 10_000 + rows["id"] % 7, paid=lambda rows: rows["id"] * 37 + 5
    )
    table["order_id"] = table["paid"]
    expected = {
        **dict.fromkeys(["score", "income", "age", "zip", "paid"], "number"),
        **dict.fromkeys(["email", "row", "order_id"], "identifier"),
        **{
            "city": "category",
            "bio": "text",
            "joined": "timestamp",
            "taste": "vector",
            "fax": "empty",
        },
    }
    plain = write(tmp_path / "plain", table, csv=csv)
    assert kinds_of(cleave, plain) == expected
    assert "email, row, order_id: only identifies a row" in cleave.run("import", plain).stdout

    kinds = {"zip": "category", "row": "number", "email": "text"}
    stated = write(tmp_path / "stated", table, csv=csv, kinds=kinds, ignore=["bio"])
    del expected["bio"]
    assert kinds_of(cleave, stated) == expected | kinds


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"kinds": {"city": "word"}}, "must be number, category"),
        ({"kinds": {"town": "category"}}, "has no column 'town'"),
        ({"ignore": ["town"]}, "has no column 'town'"),
        ({"kinds": {"bio": "number"}}, "row 2, column bio"),
        ({"kinds": {"bio": "timestamp"}}, "row 2, column bio"),
        ({"text_model": "any"}, "needs the columns to embed"),
    ],
)
def test_a_manifest_that_does_not_fit_the_columns_is_refused(cleave, tmp_path, entry, words):
    folder = write(tmp_path / "bad", customers(30), csv=True, **entry)
    assert words in cleave.json("import", folder, status=2)["error"]


def test_one_result_across_formats_row_order_workers_and_budgets(cleave, tmp_path):
    table, edges = customers(), random_edges()
    table.loc[::7, "bio"] = None
    parquet = write(tmp_path / "parquet", table, edges=edges)
    shuffled = write(tmp_path / "csv", table.sample(frac=1, random_state=0), csv=True, edges=edges)
    expected = cleave.train(parquet, **JOB)
    assert_identical(cleave.train(shuffled, **JOB), expected)
    for section in (
        {"parallel": {"workers": 3}},
        {"parallel": {"workers": 2, "mode": "data"}},
        {"resources": {"memory": "48MiB"}},
    ):
        other = cleave.train(parquet, **JOB, **section)
        assert_same_losses(other.losses, expected.losses)
        assert encoders_of(other) == encoders_of(expected)


def test_inputs_are_those_of_a_plain_reference(cleave, python_client, tmp_path):
    table = customers()[["id", "label", "split", "score", "age", "city", "bio", "joined"]]
    folder = write(tmp_path / "graph", table)
    model = cleave.train(folder, **JOB).folder
    inputs = python_client.import_dataset(folder).encoded(model).features()
    seen = (table["split"] == "train").to_numpy()

    def standardised(values):
        return np.nan_to_num((values - np.nanmean(values[seen])) / np.nanstd(values[seen]))

    def assert_same_columns(actual, expected):
        """In any order."""
        order = lambda rows: rows[:, np.lexsort(rows.round(3))]  # noqa: E731
        np.testing.assert_allclose(order(actual), order(expected), atol=1e-5)

    score, age, city, bio, joined = np.split(inputs, [1, 3, 8, 48], axis=1)
    np.testing.assert_array_equal(score[:, 0], table["score"].astype(np.float32))
    ages = table["age"].to_numpy()
    np.testing.assert_allclose(age, np.c_[standardised(ages), np.isnan(ages)], atol=1e-5)
    assert_same_columns(city, pd.get_dummies(table["city"], dummy_na=True).to_numpy(float))

    counts = pd.get_dummies(table["bio"].str.split().explode()).groupby(level=0).sum().to_numpy()
    rarity = 1 + np.log((1 + seen.sum()) / (1 + (counts[seen] > 0).sum(0)))
    weights = np.where(counts > 0, 1 + np.log(np.maximum(counts, 1)), 0) * rarity
    assert_same_columns(bio, weights / np.linalg.norm(weights, axis=1, keepdims=True))

    seconds = table["joined"].to_numpy().astype("datetime64[s]").astype(float)
    angles = [2 * np.pi * seconds / (days * 86400) for days in (365.2425, 7, 1)]
    cycles = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
    np.testing.assert_allclose(joined, np.c_[standardised(seconds), *cycles], atol=1e-5)


def test_held_out_rows_do_not_reach_the_encoders(cleave, tmp_path):
    table = customers()
    changed = table.copy()
    held_out = changed["split"] != "train"
    changed.loc[held_out, ["score", "income", "age"]] = [1e9, -5, np.nan]
    changed.loc[held_out, ["city", "bio"]] = ["Atlantis", "never seen before"]
    one, other = (
        cleave.train(write(tmp_path / name, rows), **JOB)
        for name, rows in [("a", table), ("b", changed)]
    )
    assert encoders_of(one) == encoders_of(other)
    assert one.losses == other.losses


SIGNALS = {
    "heavy tails": lambda random: (values := random.lognormal(8, 3, ROWS), values > np.exp(8)),
    "tiny": lambda random: (values := random.normal(0, 1e-6, ROWS), values > 0),
    "offset": lambda random: (values := random.normal(5, 1e-3, ROWS), values > 5),
    "gaps": lambda random: (
        values := random.choice([1.0, 2.0, 3.0, np.nan], ROWS),
        np.isnan(values),
    ),
    "category": lambda random: (
        np.char.add("c", (codes := random.integers(0, 20, ROWS)).astype(str)),
        codes % 2,
    ),
    "hour": lambda random: (
        times := pd.to_datetime(random.integers(1.5e9, 1.7e9, ROWS), unit="s"),
        times.hour < 12,
    ),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_is_learned_whatever_its_column(cleave, tmp_path, name):
    values, labels = SIGNALS[name](np.random.default_rng(2))
    table = customers()[["id", "split", "score"]].assign(x=values, label=np.asarray(labels, int))
    train = {"epochs": 20, "batch_size": 128}
    assert cleave.train(write(tmp_path / "graph", table), train=train).accuracy("test") > 0.9


def test_many_categories_are_hashed_into_few_inputs(cleave, tmp_path):
    rows, random = 12_000, np.random.default_rng(3)
    codes = random.integers(0, 700, rows)
    labels = random.integers(0, 2, 700)[codes]
    table = pd.DataFrame(
        {"id": range(rows), "shop": [f"s{code}" for code in codes], "label": labels}
    )
    job = {
        "model": {"layers": 2, "hidden": 32, "dropout": 0},
        "train": {"epochs": 6, "batch_size": 256},
    }
    results = cleave.train(write(tmp_path / "graph", table), **job)
    (encoder,) = encoders_of(results)["vertex_types"][0]["columns"]
    assert len(encoder["vocabulary"]) + encoder["buckets"] == 512
    # The categories with an input of their own would give about 0.73.
    assert results.accuracy("test") > 0.95


def test_next_weeks_rows_get_this_weeks_encoders(cleave, tmp_path):
    table = customers()
    trained = cleave.train(write(tmp_path / "graph", table), **JOB)
    # By themselves these few would have other means, categories, words and kinds.
    few = table[table["age"].isna() & (table["city"] == "New York")].head(3)
    novel = table.head(1).assign(id=10_000, city="Atlantis", score=np.nan, income=1e30, age=np.nan)
    later = pd.concat([few, novel]).drop(columns=["label", "split", "email"]).assign(extra=7)
    later = later[later.columns[::-1]].rename(columns={"city": "CITY"})
    folder = write(tmp_path / "later", later, csv=True)

    ids = few["id"].tolist()
    expected = trained.column("logits", table["id"].tolist())[ids]
    logits = cleave.infer(trained.folder, "--dataset", folder).column("logits", [*ids, 10_000])
    np.testing.assert_allclose(logits[:3], expected, atol=1e-4)
    assert np.abs(logits[3]).max() < 20
    answer = cleave.json("predict", "--model", trained.folder, "--dataset", folder, *ids)
    np.testing.assert_allclose(
        [row["logits"] for row in answer["predictions"]], expected, atol=1e-4
    )

    for name, rows, words in [
        ("renamed", later.rename(columns={"bio": "about"}), "needs the column 'bio'"),
        ("retyped", later.assign(income="high"), "the column 'income' as a number"),
    ]:
        other = write(tmp_path / name, rows)
        error = cleave.json("infer", "--model", trained.folder, "--dataset", other, status=2)
        assert words in error["error"]


def test_edges_that_the_files_give_both_ways_count_as_undirected(cleave, tmp_path):
    table, (src, dst) = customers(), random_edges().values()
    pairs = pd.DataFrame(
        {"src": np.minimum(src, dst), "dst": np.maximum(src, dst)}
    ).drop_duplicates()
    both = pd.concat([pairs, pairs.rename(columns={"src": "dst", "dst": "src"})]).drop_duplicates()
    mirrored = cleave.train(write(tmp_path / "both", table, edges=both, undirected=False), **JOB)
    ids = table["id"].tolist()
    inferred = cleave.infer(
        mirrored.folder, "--dataset", write(tmp_path / "flag", table, edges=pairs)
    )
    np.testing.assert_allclose(
        inferred.column("logits", ids), mirrored.column("logits", ids), atol=1e-4
    )
    one_way = write(tmp_path / "one", table, edges=pairs, undirected=False)
    error = cleave.json("infer", "--model", mirrored.folder, "--dataset", one_way, status=2)[
        "error"
    ]
    assert "another direction" in error


def test_an_append_gives_what_importing_the_whole_does(cleave, tmp_path):
    table, name = customers(), f"columns-{tmp_path.name}"
    stale = table.head(ROWS - 5).copy()
    stale["row"] = stale["row"].rank()
    stale.loc[:9, ["city", "bio", "age"]] = ["Atlantis", "old news", 1.0]
    cleave.run("import", write(tmp_path / "first", stale), "--name", name)
    changes = pd.concat([table.tail(5), table.head(10)]).drop(columns=["email", "row"])
    loops = {"src": table["id"].tail(5), "dst": table["id"].tail(5)}
    cleave.run(
        "append",
        name,
        write(tmp_path / "more", changes[changes.columns[::-1]], csv=True, edges=loops),
    )
    assert_identical(
        cleave.train(name, **JOB), cleave.train(write(tmp_path / "whole", table), **JOB)
    )

    renamed = write(tmp_path / "renamed", changes.rename(columns={"city": "town"}), edges=loops)
    assert "'city' is missing" in cleave.json("append", name, renamed, status=2)["error"]


def test_an_append_changes_only_the_columns_that_each_file_has(cleave, tmp_path):
    table, name = customers()[["id", "label", "split", "city", "taste"]], f"some-{tmp_path.name}"
    stale = table.assign(label=np.where(table["id"] < 50, 1 - table["label"], table["label"]))
    cleave.run("import", write(tmp_path / "first", stale), "--name", name)
    changes = tmp_path / "changes"
    changes.mkdir()
    table.head(50)[["id", "label"]].to_csv(changes / "labels.csv", index=False)
    table.tail(2).assign(taste=None).to_csv(changes / "rows.csv", index=False)
    (changes / "dataset.yaml").write_text("nodes: [{file: labels.csv}, {file: rows.csv}]")
    cleave.run("append", name, changes)
    whole = write(tmp_path / "whole", table.assign(taste=[*table["taste"][:-2], None, None]))
    assert_identical(cleave.train(name, **JOB), cleave.train(whole, **JOB))


def test_numbers_in_a_column_that_was_empty_are_not_taken_for_categories(cleave, tmp_path):
    table, name = customers(40)[["id", "score", "fax"]], f"empty-{tmp_path.name}"
    cleave.run("import", write(tmp_path / "first", table, csv=True), "--name", name)
    later = write(tmp_path / "later", table.assign(fax=table["score"]), csv=True)
    assert "'fax' is of another kind" in cleave.json("append", name, later, status=2)["error"]


def test_regression_targets_come_back_in_their_own_units(cleave, tmp_path):
    table = customers()[["id", "split", "age"]].dropna()
    table["label"] = 2.5e5 + 1000.5 * table["age"]
    job = {
        "task": "node_regression",
        "model": {"dropout": 0},
        "train": {"epochs": 25, "batch_size": 128},
    }
    results = cleave.train(write(tmp_path / "graph", table), parallel={"workers": 2}, **job)
    ids, tested = table["id"].tolist(), (table["split"] == "test").to_numpy()
    predictions = results.column("prediction", ids)
    rmse = np.sqrt(np.mean((predictions - table["label"])[tested] ** 2))
    assert rmse < 0.1 * table["label"].std()
    assert results.report["metrics"]["test"]["rmse"] == pytest.approx(rmse, rel=1e-3)
    np.testing.assert_allclose(
        cleave.infer(results.folder).column("prediction", ids), predictions, rtol=1e-5
    )


def test_embeddings_beside_features_are_learned_and_keep_the_features(cleave, tmp_path):
    table = customers()[["id", "split", "score"]].assign(label=lambda rows: (rows["score"] > 0) * 1)
    folder, ids = write(tmp_path / "graph", table, edges=random_edges()), table["id"].tolist()
    job = {"model": {"embed_ids": True, "embedding": 4}, "train": {"epochs": 8, "batch_size": 64}}
    one, three = (cleave.train(folder, parallel={"workers": count}, **job) for count in (1, 3))
    assert_same_losses(three.losses, one.losses)
    assert one.accuracy("test") > 0.8
    with safe_open(one.model_file, "numpy") as file:
        assert file.get_tensor("convs.0.lin_r.weight").shape == (24, 5)
        assert np.abs(file.get_tensor("embeddings.weight")).max() > 0.05
    np.testing.assert_allclose(
        cleave.infer(one.folder).column("logits", ids), one.column("logits", ids), atol=1e-4
    )
