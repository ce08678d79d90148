"""Related tables and appends from Python, against the same tables in files."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml

import cleave as package
from client import SMALL_JOB

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

START = pd.Timestamp("2024-01-01")
IDS = {"customer": "customer_id", "order": "order_id"}
KEYS = {
    "ids": IDS,
    "times": {"order": "placed"},
    "references": {"order": {"customer_id": "customer"}, "line": {"order_id": "order"}},
    "time_from": {"line": "order_id"},
}
ENTRIES = {
    "customer": {"columns": {"id": "customer_id"}},
    "order": {
        "columns": {"id": "order_id", "time": "placed"},
        "references": KEYS["references"]["order"],
    },
    "line": {"references": KEYS["references"]["line"], "time_from": "order_id"},
}


def retail(seed=0):
    """Vertex tables and targets. Some orders have no customer, and three have an unknown one."""
    random = np.random.default_rng(seed)

    def days(first, last, count):
        return START + pd.to_timedelta(random.integers(first, last, count), "D")

    buyers = pd.Series(random.integers(40, size=200)).mask(random.random(200) < 0.1)
    buyers[:3] = 999
    nodes = {
        "customer": pd.DataFrame(
            {
                "customer_id": random.permutation(40),
                "time": days(-50, 0, 40).strftime("%Y-%m-%d"),
                "city": random.choice(["Oslo", "Köln", "\\N"], 40),
            }
        ),
        "order": pd.DataFrame(
            {
                "order_id": [f"o{number}" for number in range(200)],
                "customer_id": buyers,
                "placed": days(0, 100, 200),
                "time": random.uniform(1, 9, 200),
            }
        ),
        "line": pd.DataFrame(
            {
                "id": np.arange(300),
                "order_id": [f"o{number}" for number in random.integers(200, size=300)],
                "price": random.uniform(1, 50, 300),
            }
        ),
    }
    targets = pd.DataFrame({"customer_id": np.tile(np.arange(40), 4)})
    targets["time"] = START + pd.to_timedelta(np.repeat([30, 50, 70, 90], 40), "D")
    targets["label"] = random.choice(["stays", "leaves"], 160)
    targets["split"] = np.repeat(["train", "train", "val", "test"], 40)
    return nodes, targets


def write(folder, sections):
    """Each section of the manifest is a list of (frame, the rest of its entry)."""
    folder.mkdir()
    manifest = {section: [] for section in sections}
    for section, entries in sections.items():
        for number, (frame, entry) in enumerate(entries):
            file = f"{section}-table{number}.parquet"
            pd.DataFrame(frame).sample(frac=1, random_state=0).to_parquet(
                folder / file, index=False
            )
            manifest[section].append(entry | {"file": file})
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return folder


def write_retail(folder):
    nodes, targets = retail()
    entries = [(frame, ENTRIES[kind] | {"type": kind}) for kind, frame in nodes.items()]
    asked = (targets, {"type": "customer", "columns": {"id": "customer_id"}})
    return write(folder, {"nodes": entries, "targets": [asked]})


def import_retail(client, **changes):
    nodes, targets = retail()
    return client.import_dataset(
        **{"nodes": nodes, "targets": {"customer": targets}} | KEYS | changes
    )


def edges_by_id(dataset):
    found = {}
    for kind in dataset.edge_types:
        sources, destinations = dataset.edge_index(kind)
        ends = dataset.ids(kind[0])[sources].tolist(), dataset.ids(kind[2])[destinations].tolist()
        found[kind] = sorted(zip(*ends, strict=True))
    return found


def assert_same_graph(actual, expected):
    assert actual.vertex_types == expected.vertex_types
    assert actual.edge_columns == expected.edge_columns
    assert edges_by_id(actual) == edges_by_id(expected)
    for kind in (own.name for own in expected.vertex_types):
        ordered = actual.in_order(expected.ids(kind), kind)
        np.testing.assert_array_equal(ordered.features(None, kind), expected.features(None, kind))


def assert_same_training(client, actual, expected):
    """This covers what the arrays do not show: times, categories, labels and splits."""
    job = SMALL_JOB | {"model": {"layers": 2, "hidden": 8}, "progress": False}
    ours, theirs = (client.train(dataset, **job) for dataset in (actual, expected))
    assert ours.model == theirs.model and ours.predictions == theirs.predictions
    return ours


def test_keys_become_the_edges_that_a_join_gives(python_client):
    nodes, _ = retail()
    with pytest.warns(UserWarning, match="3 keys in 'customer_id' name no customer"):
        dataset = import_retail(python_client)
    assert nodes["order"]["customer_id"].dtype == float
    joined = nodes["order"].merge(nodes["customer"], on="customer_id")
    pairs = sorted(zip(joined["order_id"], joined["customer_id"].astype(int), strict=True))
    edges = edges_by_id(dataset)
    assert edges["order", "order.customer_id", "customer"] == pairs
    assert edges["customer", "rev_order.customer_id", "order"] == sorted(one[::-1] for one in pairs)
    assert [(own.timed, own.targets) for own in dataset.vertex_types] == [
        (True, 160), (True, 0), (True, 0),
    ]  # fmt: skip
    columns = {own.name: own.left_out or own.kind for own in dataset.vertex_types[2].columns}
    assert columns == {"time": "number", "placed": "time"}
    with pytest.raises(package.InvalidInputError, match="their targets have those"):
        dataset.labels("customer")


def test_frames_are_stored_as_their_files_are(python_client, tmp_path):
    from_files = python_client.import_dataset(write_retail(tmp_path / "retail"))
    assert_same_graph(import_retail(python_client), from_files)


def visits(seed, count):
    """A log without ids, with every kind of column, gaps and equal rows."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "Page": random.choice(["", "home", "Köln/straße", None], count),
            "user": pd.array(random.choice([-3, 0, 12, None], count), "Int64"),
            "spent": random.choice([-1.5, 0, 2, np.nan], count),
            "place": list(random.integers(-1, 1, (count, 2)) / 2),
            "left": START + pd.to_timedelta(random.choice([1, 2, np.nan], count), "D"),
            "time": random.integers(-1, 2, count),
        }
    )
    return pd.concat([rows, rows[:5]])


def test_generated_ids_are_those_of_the_same_rows_in_a_file(python_client, tmp_path, monkeypatch):
    # Equal rows must be counted across chunks.
    monkeypatch.setattr("cleave._table.CHUNK_BYTES", 4096)
    users, first, later = {"id": [-3, 0, 12], "age": [1, 2, 3]}, visits(0, 300), visits(1, 40)
    entry = {"type": "visit", "generate_ids": True}
    sections = [(users, {"type": "user"}), (first, entry | {"references": {"user": "user"}})]
    expected = python_client.import_dataset(write(tmp_path / "log", {"nodes": sections}))
    actual = python_client.import_dataset(
        nodes={"user": users, "visit": first},
        references={"visit": {"user": "user"}},
        generate_ids=["visit"],
    )
    assert len(set(actual.ids("visit"))) == len(first)
    np.testing.assert_array_equal(actual.features(None, "visit")[:, 0], first["spent"])
    assert_same_graph(actual, expected)
    assert_same_graph(
        python_client.append(actual, nodes={"visit": later}, generate_ids=True),
        python_client.append(expected, write(tmp_path / "later", {"nodes": [(later, entry)]})),
    )


def test_frames_forecast_as_their_files_do(python_client, tmp_path):
    from_files = python_client.import_dataset(write_retail(tmp_path / "retail"))
    results = assert_same_training(python_client, import_retail(python_client), from_files)
    rows = results.predictions.to_pandas()
    expected = retail()[1].sort_values(["customer_id", "time"])
    assert rows["id"].tolist() == expected["customer_id"].tolist()
    assert rows["time"].tolist() == expected["time"].tolist()
    saved = pq.read_table(results.save(tmp_path / "saved") / "predictions.parquet")
    assert results.predictions.to_pylist() == saved.to_pylist()

    dates = [START + pd.Timedelta(days=30), START + pd.Timedelta(days=90)]
    expected = rows.set_index(["id", "time"]).loc[[(7, date) for date in dates], "logits"]
    for model in (results, tmp_path / "saved"):
        asked = python_client.predict(model, [7, 7], times=dates)
        assert asked["time"].to_pylist() == dates
        np.testing.assert_allclose(asked["logits"].to_pylist(), np.stack(expected), atol=1e-4)
    once = python_client.predict(results, [7], times="2024-01-31")
    np.testing.assert_allclose(once["logits"][0].as_py(), expected.iloc[0], atol=1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ids": None}, r"nodes\['customer'\]: has no column 'id'.*say so in ids="),
        ({"ids": IDS | {"ordr": "x"}}, "ids names 'ordr'.*did you mean 'order'"),
        ({"generate_ids": True}, "it must list vertex types, or be True if nodes has one"),
        ({"generate_ids": ["lin"]}, "generate_ids names 'lin'.*did you mean 'line'"),
        ({"generate_ids": "order"}, "both ids and generate_ids"),
        ({"times": {"order": "plced"}}, r"nodes\['order'\]: has no column 'plced'"),
        ({"times": None}, "column time: .*says when its row came to exist"),
        ({"times": ["placed"]}, "it must be a column's name, or a dict"),
        ({"references": {"customer_id": "customer"}}, "for each vertex type it must map"),
        ({"references": {"line": {"order_id": "ordr"}}}, "ordr"),
        ({"time_from": {"line": "price"}}, "must be one of the key columns"),
        ({"time_from": {"order": "customer_id"}}, "both times and time_from"),
        ({"kinds": {"order": {"placed": "category"}}}, "is the time"),
        ({"targets": {"id": [1], "time": [5]}}, "say which the targets are of"),
        ({"targets": {"customer": {"id": [1], "label": [0]}}}, "has no column 'time'"),
        ({"targets": {"customer": {"id": [1, 2], "time": [5, None]}}}, "time: has an empty cell"),
    ],
)
def test_a_wrong_key_or_time_is_named(python_client, given, message):
    with pytest.raises(package.InvalidInputError, match=message):
        import_retail(python_client, **given)


def test_related_tables_are_appended_as_their_files_are(python_client, tmp_path):
    # No call names the keys or the time again, and the stored kinds hold for "city".
    nodes = {
        "customer": {"customer_id": [40], "time": ["2024-02-01"], "city": [7]},
        "order": {
            "order_id": ["new", "o5"],
            "customer_id": [40, None],
            "placed": [START + pd.Timedelta(days=days) for days in (40, 41)],
            "time": [2, 3],
        },
        "line": {"id": [300], "order_id": ["new"], "price": [5]},
    }
    targets = {"customer_id": [40], "time": ["2024-04-01"], "label": ["stays"], "split": ["test"]}
    gone_target = {"id": [3], "time": ["2024-01-31"]}
    sections = {
        "nodes": [
            (frame, {"type": kind, "columns": {"id": IDS.get(kind, "id")}})
            for kind, frame in nodes.items()
        ],
        "targets": [(targets, {"columns": {"id": "customer_id"}}), (gone_target, {"remove": True})],
    }
    sections["nodes"].append(({"id": [0, 1]}, {"type": "line", "remove": True}))
    expected = python_client.append(import_retail(python_client), write(tmp_path / "new", sections))
    changes = {"nodes": nodes, "targets": targets, "remove_targets": gone_target, "ids": IDS}
    changes["remove_nodes"] = {"line": {"id": [0, 1]}}
    actual = python_client.append(import_retail(python_client).name, **changes)
    assert (actual.version, actual.repeated) == (2, False)
    assert [own.count for own in actual.vertex_types] == [41, 299, 201]
    assert ("new", 40) in edges_by_id(actual)["order", "order.customer_id", "customer"]
    assert_same_graph(actual, expected)
    assert python_client.append(actual, **changes).repeated
    assert_same_training(python_client, actual, expected)


def people(ids, random):
    count = len(ids)
    return pd.DataFrame(
        {
            "id": ids,
            "age": random.integers(18, 80, count),
            "zip": random.choice([10115, 80331], count),
            "place": list(random.normal(size=(count, 2))),
            "label": random.integers(100, size=count),
            "split": random.choice(["train", "val", "test"], count),
        }
    )


def links(ids, count, random):
    ends = {end: random.choice(ids, count) for end in ("src", "dst")}
    return pd.DataFrame(ends | {"channel": random.choice([1, 2], count)})


@pytest.mark.parametrize("seed", range(2))
def test_an_append_gives_the_graph_that_a_new_import_does(python_client, seed):
    random = np.random.default_rng(seed)
    how = {"kinds": {"zip": "category", "channel": "category"}, "values": True}
    nodes, edges = people(np.arange(60), random), links(np.arange(60), 200, random)
    # Ten are replaced and ten are new. They come in another order of columns, with a spare one.
    arriving = people(np.arange(50, 70), random)
    added, unlinked = (
        links(np.arange(5, 70), 40, random),
        edges[:20].drop_duplicates(["src", "dst"]),
    )
    with pytest.warns(UserWarning, match="'note' is not used, since an append adds no column"):
        actual = python_client.append(
            python_client.import_dataset(nodes=nodes, edges=edges, **how),
            nodes=arriving.assign(note="new").iloc[:, ::-1],
            edges=added,
            remove_nodes={"id": range(5)},
            remove_edges=unlinked[["src", "dst"]],
        )
    is_unlinked = edges.set_index(["src", "dst"]).index.isin(
        unlinked.set_index(["src", "dst"]).index
    )
    kept = edges[~is_unlinked & (edges["src"] >= 5) & (edges["dst"] >= 5)]
    now = {"nodes": pd.concat([nodes[5:50], arriving]), "edges": pd.concat([kept, added])}
    expected = python_client.import_dataset(**now, **how)
    assert_same_graph(actual, expected)
    np.testing.assert_array_equal(actual.labels(), expected.labels())
    np.testing.assert_array_equal(actual.mask("val"), expected.mask("val"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "there are no changes"),
        ({"nodes": {"id": [3], "years": [5]}}, "'age' is missing"),
        ({"nodes": {"id": [3], "age": ["old"]}}, "nodes, column age"),
        ({"remove_nodes": {"id": [9]}}, "remove_nodes, row 0.*no vertex '9' to remove"),
        ({"remove_edges": {"src": [2], "dst": [1]}}, "remove_edges"),
    ],
)
def test_a_wrong_append_stores_nothing(python_client, changes, message):
    tables = {"nodes": {"id": [1, 2], "age": [30, 40]}, "edges": {"src": [1], "dst": [2]}}
    dataset = python_client.import_dataset(**tables)
    with pytest.raises(package.InvalidInputError, match=message):
        python_client.append(dataset, **changes)
    assert python_client.dataset(dataset.name).version == 1
