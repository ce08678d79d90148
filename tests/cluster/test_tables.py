"""Related tables, from `cleave init` to predictions."""

import datetime
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from processes import ROOT

RETAIL = ROOT / "examples/retail"


def days(numbers):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers, unit="D")


def shop_tables(seed):
    """Has a key with gaps and dangling values, a table with no id, and decoy keys and times."""
    random = np.random.default_rng(seed)
    people, orders = np.arange(1, 101), np.arange(1, 401)
    skus = [f"sku-{number}" for number in range(40)]
    buyers = random.integers(1, 106, len(orders)).astype(float)
    buyers[random.random(len(orders)) < 0.1] = np.nan
    return {
        "people": pd.DataFrame(
            {
                "dob": days(-random.integers(8000, 20000, 100)),
                "buyer_id": people,
                "age": random.integers(18, 70, 100),
                "joined": days(random.integers(0, 10, 100)),
            }
        ),
        "products": pd.DataFrame({"price": random.random(40), "sku": skus}),
        "orders": pd.DataFrame(
            {
                "id": orders,
                "buyer_id": buyers,
                "updated": days(random.integers(100, 200, 400)),
                "placed": days(random.integers(10, 100, 400)),
                "status_id": random.integers(1, 5, 400),
            }
        ),
        "lines": pd.DataFrame(
            {"orderId": random.choice(orders, 900), "what": random.choice(skus, 900)}
        ),
        "notes": pd.DataFrame(
            {"order_id": random.choice(orders, 90), "grade": ["1", "2", "x"] * 30}
        ),
        "churn": pd.DataFrame(
            {
                "buyer_id": np.tile(people, 5),
                "asked": days(np.repeat([20, 40, 60, 80, 100], 100)),
                "label": random.integers(0, 2, 500),
            }
        ),
    }


def write(tables, folder, ending="csv"):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        save = table.to_csv if ending == "csv" else table.to_parquet
        save(folder / f"{name}.{ending}", index=False)
    return folder


def draft(client, folder):
    return yaml.safe_load(client.run("init", folder, "--out", "-").stdout)


def by_type(entries, key="type"):
    return {entry[key]: entry for entry in entries}


def published(name):
    if not os.environ.get("CLEAVE_TEST_DATA"):
        pytest.skip(f"set CLEAVE_TEST_DATA to a folder that holds the dataset {name}")
    return Path(os.environ["CLEAVE_TEST_DATA"]).resolve() / name


@pytest.mark.parametrize(("seed", "ending"), [(0, "csv"), (1, "parquet"), (2, "csv")])
def test_init_finds_what_was_planted(serverless, tmp_path, seed, ending):
    manifest = draft(serverless, write(shop_tables(seed), tmp_path / "shop", ending))
    for entry in [*manifest["nodes"], *manifest["edges"], *manifest["targets"]]:
        del entry["file"]
    mixed = {"kinds": {"grade": "category"}} if ending == "csv" else {}
    assert manifest == {
        "nodes": [
            {
                "type": "note",
                "generate_ids": True,
                "references": {"order_id": "order"},
                "time_from": "order_id",
                **mixed,
            },
            {
                "type": "order",
                "columns": {"id": "id", "time": "placed"},
                "references": {"buyer_id": "people"},
                "kinds": {"status_id": "category"},
            },
            {"type": "people", "columns": {"id": "buyer_id", "time": "joined"}},
            {"type": "product", "columns": {"id": "sku"}},
        ],
        "edges": [
            {
                "type": "line",
                "from": "order",
                "to": "product",
                "undirected": True,
                "columns": {"src": "orderId", "dst": "what"},
            }
        ],
        "targets": [
            {"type": "people", "columns": {"id": "buyer_id", "time": "asked", "label": "label"}}
        ],
    }


def test_init_replaces_nothing(serverless, tmp_path):
    folder = write(shop_tables(0), tmp_path / "shop")
    assert serverless.json("init", folder)["manifest"] == (folder / "dataset.yaml").read_text()
    (folder / "dataset.yaml").write_text("mine")
    assert "exists" in serverless.json("init", folder, status=2)["error"]
    assert (folder / "dataset.yaml").read_text() == "mine"
    assert "no .csv" in serverless.json("init", write({}, tmp_path / "empty"), status=2)["error"]


def test_init_warns_of_dates_and_numbers_that_it_cannot_read(serverless, tmp_path):
    orders = pd.DataFrame({"id": [1, 2], "date": ["01/02/2024", "03/02/2024"], "sum": ["$5", "$7"]})
    dates, sums = serverless.json("init", write({"orders": orders}, tmp_path / "shop"))["warnings"]
    assert dates.startswith("orders, column date: is not taken for the rows' time")
    assert sums.startswith("orders, column sum: is made a category, since '$5'")


def spoil(table, fault):
    """The table with its first row repeated, or with a gap in the column `fault`."""
    if fault == "repeat":
        return pd.concat([table, table[:1]])
    return table.convert_dtypes().assign(**{fault: lambda own: own[fault].mask(own.index == 3)})


@pytest.mark.parametrize("fault", ["repeat", "buyer_id", "asked"])
def test_a_bad_row_does_not_make_labels_an_input_unnoticed(cleave, tmp_path, fault):
    tables = shop_tables(0)
    people, bad = tables["people"], spoil(tables["churn"], fault)
    for name, table in (("targets", bad), ("churn", bad.assign(split="train"))):
        folder = write({"people": people, name: table}, tmp_path / name)
        manifest = yaml.safe_load(cleave.json("init", folder)["manifest"])
        assert [each["file"] for each in manifest["targets"]] == [f"{name}.csv"]
        assert f"{name}.csv, row" in cleave.json("import", folder, status=2)["error"]
    unnamed = {"people": people, "churn": bad.rename(columns={"label": "y"})}
    (warning,) = cleave.json("init", write(unnamed, tmp_path / "unnamed"))["warnings"]
    assert warning.startswith("churn, column y: is not taken for the label")


def test_init_keeps_an_edges_time_that_has_a_gap(cleave, tmp_path):
    tables = shop_tables(0)
    tables["lines"] = spoil(tables["lines"].assign(date=days(np.arange(900))), "date")
    folder = write(tables, tmp_path / "shop")
    (lines,) = yaml.safe_load(cleave.json("init", folder)["manifest"])["edges"]
    assert lines["columns"]["time"] == "date"
    assert "lines.csv, row 5" in cleave.json("import", folder, status=2)["error"]


def test_init_prefers_a_table_that_is_named_for_labels(cleave, tmp_path):
    shop = shop_tables(0)
    people, churn = shop["people"], shop["churn"]
    tables = {"people": people, "calls": churn.rename(columns={"label": "outcome"}), "churn": churn}
    manifest = draft(cleave, write(tables | {"targets": churn}, tmp_path / "timed"))
    assert [each["file"] for each in manifest["targets"]] == ["targets.csv"]
    assert set(by_type(manifest["nodes"])) == {"call", "people"}

    folder = write(tables | {"labels": churn[["buyer_id", "label"]][:100]}, tmp_path / "plain")
    cleave.run("init", folder)
    types = by_type(cleave.json("import", folder)["vertex_types"], "name")
    assert (types["people"]["targets"], types["people"]["labelled"]) == (0, 100)


def test_init_takes_times_from_a_key_without_gaps(cleave, tmp_path):
    shop = shop_tables(0)
    notes = pd.DataFrame({"id": range(90), "order_id": range(1, 91), "buyer_id": range(1, 91)})
    notes = spoil(notes, "order_id")
    for name, columns, key, warned in (
        ("both", ["id", "order_id", "buyer_id"], "buyer_id", "has gaps, so the rows take"),
        ("one", ["id", "order_id"], "order_id", "gives the rows their time, but has gaps"),
    ):
        tables = {"people": shop["people"], "orders": shop["orders"], "notes": notes[columns]}
        answer = cleave.json("init", write(tables, tmp_path / name))
        assert by_type(yaml.safe_load(answer["manifest"])["nodes"])["note"]["time_from"] == key
        (warning,) = answer["warnings"]
        assert warning.startswith(f"notes, column order_id: {warned}")
    cleave.run("import", tmp_path / "both")


def test_init_keeps_names_as_text_and_says_what_it_left_out(cleave, tmp_path):
    odd = 'a: [b], "c" # \u2028d'
    tables = {
        "no": pd.DataFrame({"null": ["u", "v", "w"], "007": days([1, 2, 2])}),
        "x [1]": pd.DataFrame({"id": [5, 6, 7], odd: ["u", "u", "v"], "time": ["1:02.5"] * 3}),
    }
    folder = write(tables, tmp_path / "odd")
    (folder / "broken.csv").write_text("a,b\n1,2\n3\n")
    (folder / "titled.csv").write_text("Export of Monday\n\nid;x\n1;0,5\n2;1,5\n")
    answer = cleave.json("init", folder, "--out", "elsewhere.yaml")
    nodes = by_type(yaml.safe_load(answer["manifest"])["nodes"])
    assert nodes["no"]["columns"] == {"id": "null", "time": "007"}
    assert (nodes["x [1]"]["references"], nodes["x [1]"]["time_from"]) == ({odd: "no"}, odd)
    assert [problem.split(",")[0] for problem in answer["left_out"]] == ["broken.csv"]
    imported = cleave.json("import", "elsewhere.yaml")
    assert [each["count"] for each in imported["vertex_types"]] == [3, 2, 3]


def test_init_joins_parts_and_splits_and_reads_only_the_first_rows(serverless, tmp_path):
    count = 250_000
    users = pd.DataFrame({"user_id": np.arange(count), "x": 1})
    asked = {"user_id": count - 1 - np.arange(4), "time": days([1, 1, 2, 2]), "spent": 0.5}
    tables = {"users-1": users[:100], "users-2": users[100:], "train": pd.DataFrame(asked)}
    folder = write(tables | {"test": tables["train"]}, tmp_path / "large")
    with (folder / "users-2.csv").open("a") as file:
        file.write("a broken row\n" * 2)
    manifest = draft(serverless, folder)
    assert manifest["nodes"][0]["file"] == ["users-1.csv", "users-2.csv"]
    assert [(each["type"], each["split"], each["values"]) for each in manifest["targets"]] == [
        ("user", "test", "spent"),
        ("user", "train", "spent"),
    ]


def test_init_finds_the_examples_manifest(serverless):
    found, written = (
        draft(serverless, RETAIL),
        yaml.safe_load((RETAIL / "dataset.yaml").read_text()),
    )
    assert by_type(found["nodes"]) == by_type(written["nodes"])
    assert [each["file"] for each in found["targets"]] == ["targets.csv"]


def test_the_summary_counts_what_pandas_does_before_and_after_an_append(cleave, tmp_path):
    tables = shop_tables(3)
    folder = write(tables, tmp_path / "shop")
    cleave.run("init", folder)
    summary = cleave.run("import", folder, "--name", "related").stdout
    buyers = tables["orders"]["buyer_id"]
    linked, dangling = (buyers <= 100).sum(), (buyers > 100).sum()
    assert f"buyer_id to people: {linked} edges each way; {dangling} dangling" in summary
    for part in ("placed, as dates", "500, with times as dates", "by time"):
        assert part in summary
    assert "warning" not in summary

    changes = {
        "orders": tables["orders"][:3].assign(id=[901, 902, 903], buyer_id=[1, None, 500]),
        "notes": tables["notes"][:2].assign(order_id=901),
        "churn": pd.DataFrame({"id": [1], "time": days([120])}),
    }
    manifest = {
        "nodes": [
            {"type": "order", "file": "orders.csv"},
            {"type": "note", "file": "notes.csv", "generate_ids": True},
        ],
        "targets": {"file": "churn.csv"},
    }
    (write(changes, tmp_path / "changes") / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    appended = cleave.json("append", "related", "changes")
    types, edges = (
        by_type(appended["vertex_types"], "name"),
        by_type(appended["edge_types"], "name"),
    )
    assert (types["people"]["targets"], types["note"]["count"]) == (501, 92)
    assert [name for name, each in types.items() if each["timed"]] == ["note", "order", "people"]
    assert edges["order.buyer_id"]["count"] == edges["rev_order.buyer_id"]["count"] == linked + 1
    assert cleave.json("append", "related", "changes")["repeated"]


def test_a_row_that_came_before_its_vertex_can_be_sent_again(cleave, tmp_path):
    def send(command, rows, edges=None, **keys):
        """Returns whether it was a repeat, and the key's edges and dangling values."""
        manifest = {"nodes": [{"type": "user", "file": "rows.csv", **keys}]}
        tables = {"rows": pd.DataFrame(rows)}
        if edges:
            manifest["edges"] = {"type": "pays", "from": "user", "to": "user", "file": "pays.csv"}
            tables["pays"] = pd.DataFrame(edges)
        folder = write(tables, tmp_path / "sent")
        (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
        names = [folder, "--name", "early"] if command == "import" else ["early", folder]
        answer = cleave.json(command, *names)
        key = by_type(answer["edge_types"], "name")["user.boss"]
        return answer.get("repeated", False), key["count"], key["dropped"]

    def append(ids, bosses, edges=None):
        return send("append", {"id": ids, "boss": bosses}, edges)

    pays = {"src": [1], "dst": [1]}
    send("import", {"id": [1], "boss": [1]}, pays, references={"boss": "user"})
    assert append([2, 3], [7, 9]) == (False, 1, 2)
    assert append([2, 3], [7, 9]) == (True, 1, 2)
    assert append([7], [1]) == (False, 2, 2)
    assert append([2, 3], [7, 9]) == (False, 3, 1)
    assert append([2, 3], [7, 9]) == (True, 3, 1)
    assert append([7], [1]) == (True, 3, 1)
    assert send("append", {"id": [7]}, remove=True) == (False, 1, 2)
    # Rows of edges would be doubled.
    assert append([4], [8], pays) == (False, 1, 3)
    assert append([8], [1]) == (False, 2, 3)
    assert append([4], [8], pays) == (True, 2, 3)
    assert append([4], [8]) == (False, 3, 2)


def test_the_summary_warns_of_integer_times_beside_dates(cleave, tmp_path):
    tables = {
        "nodes": pd.DataFrame({"id": [1], "time": [20240131]}),
        "edges": pd.DataFrame({"src": [1], "dst": [1]}),
        "targets": pd.DataFrame({"id": [1], "time": days([0])}),
    }
    assert "seconds since 1970" in cleave.run("import", write(tables, tmp_path / "mixed")).stdout


@pytest.mark.parametrize("dated", [True, False])
def test_each_target_comes_back_with_its_time(cleave, tmp_path, dated):
    as_time = days if dated else np.array
    numbers = np.arange(120)
    targets = pd.DataFrame(
        {"id": numbers % 20, "time": as_time(10 + numbers // 20), "label": numbers % 3}
    )
    tables = {
        "nodes": pd.DataFrame({"id": range(20), "x": np.linspace(0, 1, 20)}),
        "edges": pd.DataFrame({"src": numbers % 20, "dst": numbers % 7, "time": as_time(numbers)}),
        "targets": targets,
    }
    results = cleave.train(write(tables, tmp_path / "graph"))
    inferred = cleave.infer(results.folder)
    for file in (results.folder / "predictions.parquet", inferred.folder / "embeddings.parquet"):
        table = pq.read_table(file)
        assert (pa.types.is_timestamp if dated else pa.types.is_int64)(table["time"].type)
        kind = datetime.datetime if dated else int
        assert all(isinstance(time, kind) for time in table["time"].to_pylist())
        assert sorted(
            zip(table["id"].to_pylist(), table["time"].to_pylist(), strict=True)
        ) == sorted(zip(targets["id"], targets["time"], strict=True))


def test_the_published_f1_tables_import_as_init_describes_them(cleave):
    folder = published("f1")
    nodes = yaml.safe_load(cleave.json("init", folder, "--out", "f1.yaml")["manifest"])["nodes"]
    results = by_type(nodes)["result"]
    assert set(results["references"]) == {"raceId", "driverId", "constructorId"}
    assert results["time_from"] == "raceId"
    assert by_type(nodes)["driver"]["columns"] == {"id": "driverId"}
    imported = cleave.json("import", "f1.yaml")
    types = by_type(imported["vertex_types"], "name")
    for entry in nodes:
        assert types[entry["type"]]["count"] == len(pd.read_csv(cleave.folder / entry["file"]))
    assert types["driver"]["targets"] == len(pd.read_csv(folder / "tasks/driver-dnf.csv.gz"))
    assert len(imported["edge_types"]) == 2 * 13
    assert not any(each["dropped"] for each in imported["edge_types"])


def test_the_published_f1_tables_need_only_their_keys_and_times(cleave):
    def entry(name, columns, **keys):
        file = str(published("f1") / f"{name}s.csv.gz")
        return {"type": name, "file": file, "columns": {"id": f"{name}Id", **columns}, **keys}

    references = {"driverId": "driver", "raceId": "race"}
    nodes = [
        entry("driver", {}),
        entry("race", {"time": "date"}),
        entry("result", {}, references=references, time_from="raceId"),
    ]
    (cleave.folder / "f1.yaml").write_text(yaml.safe_dump({"nodes": nodes}))
    result = by_type(cleave.json("import", "f1.yaml")["vertex_types"], "name")["result"]
    kinds = {column["name"]: column["kind"] for column in result["columns"]}
    assert (kinds["position"], kinds["positionText"]) == ("number", "category")
    assert result["timed"]
    assert "time" in kinds


def test_movielens_becomes_edges(cleave):
    cleave.run("init", published("movielens"), "--out", "movies.yaml")
    ratings = by_type(cleave.json("import", "movies.yaml")["edge_types"], "name")["rating"]
    assert ratings | {"from": "user", "to": "movie", "count": 100_836, "timed": True} == ratings
