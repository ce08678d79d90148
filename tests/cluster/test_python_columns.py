"""Raw columns from Python: against the same Parquet files, and a model's encoders against PyG."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import yaml
from safetensors.torch import load, save_file
from torch_geometric.data import Data
from torch_geometric.nn.models import GraphSAGE

import cleave as package
from cleave import pyg
from cleave._dates import parse_dates
from client import SMALL_JOB

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNT = 300
JOB = SMALL_JOB | {"model": SMALL_JOB["model"] | {"embed_ids": False}}
EDGES = {"src": [1, 2], "dst": [2, 3]}
KINDS = {"zip": "category", "seen": "timestamp", "price": "number", "vip": "category"}


def customers(seed):
    """A table with every kind of column, most with gaps, whose ids are in no order."""
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(list(values)).mask(random.random(COUNT) < 0.1)

    def times():
        return pd.to_datetime(random.integers(-(10**8), 17 * 10**8, COUNT), unit="s")

    ids = random.permutation(10 * COUNT)[:COUNT]
    income = random.lognormal(10, 2, COUNT)
    words = [f"word{number}" for number in range(40)]
    nodes = pd.DataFrame(
        {
            "id": ids,
            "income": with_gaps(income),
            "city": with_gaps(random.choice(["Köln", "Oslo", "New York"], COUNT)).astype(
                "category"
            ),
            "features": list(random.normal(size=(COUNT, 3))),
            "bio": with_gaps(" ".join(random.choice(words, 6)) for _ in range(COUNT)),
            "joined": with_gaps(times().tz_localize("UTC").tz_convert("Asia/Tokyo")),
            "born": with_gaps(times().strftime("%Y/%m/%d %H:%M")),
            "day": with_gaps(times().date),
            "active": with_gaps(random.random(COUNT) < 0.5).astype("boolean"),
            "place": [None if i % 9 == 0 else random.normal(50, 9, 2) for i in range(COUNT)],
            "email": [f"user{one}@example.org" for one in ids],
            "nothing": np.nan,
            "zip": with_gaps(random.choice([10115, 80331, 20095], COUNT)),
            "seen": with_gaps(random.integers(10**9, 17 * 10**8, COUNT)),
            "price": with_gaps(f"{price:.2f}" for price in random.uniform(0, 500, COUNT)),
            "vip": random.random(COUNT) < 0.3,
            "reason": random.choice(["a", "b"], COUNT),
            "label": (income * random.lognormal(0, 1, COUNT) > np.median(income)).astype(int),
        }
    )
    edges = pd.DataFrame({end: random.choice(ids, 4 * COUNT) for end in ("src", "dst")})
    return {"nodes": nodes, "edges": edges, "kinds": KINDS, "ignore": ["reason"]}


def columns_of(dataset, number=0):
    return {one.name: one.left_out or one.kind for one in dataset.vertex_types[number].columns}


def in_pyg(results, dataset, x, outputs):
    model = GraphSAGE(x.shape[1], JOB["model"]["hidden"], 2, outputs)
    model.load_state_dict(load(results.model))
    return model.eval()(torch.from_numpy(x), torch.from_numpy(dataset.edge_index())).detach()


def by_id(results, column, ids):
    return np.stack(results.predictions.to_pandas().set_index("id").loc[ids, column])


@pytest.fixture
def stored(python_client):
    return python_client.import_dataset(**customers(0))


def test_a_frame_trains_as_its_parquet_file_does(python_client, cleave, stored, tmp_path):
    given = customers(0)
    (folder := tmp_path / "customers").mkdir()
    given["nodes"].sample(frac=1, random_state=0).to_parquet(folder / "nodes.parquet")
    given["edges"].to_parquet(folder / "edges.parquet")
    nodes = {"file": "nodes.parquet", "kinds": KINDS, "ignore": ["reason"]}
    manifest = {"nodes": [nodes], "edges": [{"file": "edges.parquet"}]}
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    assert list(columns_of(stored).items()) == [
        ("income", "number"),
        ("city", "category"),
        ("features", "vector"),
        ("bio", "text"),
        ("joined", "timestamp"),
        ("born", "timestamp"),
        ("day", "timestamp"),
        ("active", "number"),
        ("place", "vector"),
        ("email", "identifier"),
        ("nothing", "empty"),
        *KINDS.items(),
    ]
    expected = cleave.train(folder, **JOB)
    results = python_client.train(stored, **JOB)
    assert results.steps["loss"].to_pylist() == expected.losses
    assert results.model == expected.model_file.read_bytes()


def test_pyg_reproduces_the_logits_from_encoded_rows(python_client, stored, tmp_path):
    results = python_client.train(stored, **JOB)
    later = customers(1)
    later["nodes"] = later["nodes"].iloc[:, ::-1].assign(city="Lima", place=None, extra=1.5)
    later = python_client.import_dataset(**later)
    for dataset, expected in ((stored, results), (later, python_client.infer(results, later))):
        x = results.encode(dataset)
        assert x.dtype == np.float32
        np.testing.assert_allclose(
            in_pyg(results, dataset, x, 2), by_id(expected, "logits", dataset.ids()), atol=1e-4
        )

    folder = results.save(tmp_path / "saved")
    for model in (results, folder, str(folder / "model.safetensors")):
        assert np.array_equal(later.encoded(model).features([7, 2, 7]), x[[7, 2, 7]])
    view = later.encoded(results)
    assert np.array_equal(view.in_order(later.ids()[::-1]).features(), x[::-1])
    assert view.vertex_types[0].feature_width == x.shape[1]
    for cache_bytes in (0, 1 << 30):
        batch = next(iter(pyg.NeighborLoader(view, [3], batch_size=20, cache_bytes=cache_bytes)))
        assert np.array_equal(batch.x, x[batch.n_id])

    renamed = customers(1)
    renamed["nodes"] = renamed["nodes"].rename(columns={"income": "salary"})
    with pytest.raises(package.InvalidInputError, match="'income'"):
        results.encode(python_client.import_dataset(**renamed))


def test_decoded_outputs_are_in_the_targets_units(python_client):
    given = customers(0)
    given["nodes"]["label"] = np.random.default_rng(0).normal(250_000, 40_000, COUNT)
    dataset = python_client.import_dataset(**given, precision="bf16")
    results = python_client.train(dataset, **JOB)
    outputs = in_pyg(results, dataset, results.encode(dataset), 1)
    expected = by_id(results, "prediction", dataset.ids())
    assert outputs.abs().max() < 100
    np.testing.assert_allclose(results.decode(outputs), expected[:, None], rtol=1e-4)
    np.testing.assert_allclose(results.decode(outputs[:, 0].numpy()), expected, rtol=1e-4)
    with pytest.raises(package.InvalidInputError, match=r"must be \(rows, 1\)"):
        results.decode(np.zeros((4, 2)))


def test_weights_without_encoders_take_features_as_stored(python_client, tmp_path):
    dataset = python_client.import_dataset(nodes={"id": [1, 2], "x": [1e6, 3]})
    save_file({"weight": torch.ones(1)}, tmp_path / "plain.safetensors")
    assert dataset.encoded(tmp_path / "plain.safetensors").features().tolist() == [[1e6], [3]]
    save_file({}, tmp_path / "damaged.safetensors", {"cleave.encoders": "{"})
    (tmp_path / "notes.txt").write_text("no model at all")
    for name, message in {
        "damaged.safetensors": "encoders that are damaged",
        "notes.txt": "not a safetensors file",
        "absent": "cannot read",
    }.items():
        with pytest.raises(package.InvalidInputError, match=message):
            dataset.encoded(tmp_path / name)


def test_a_loader_says_what_raw_features_lack(python_client, stored):
    assert np.array_equal(np.isnan(stored.features()[:, 0]), customers(0)["nodes"]["income"].isna())
    with pytest.raises(package.InvalidInputError, match=r"have gaps.*dataset\.encoded"):
        pyg.NeighborLoader(stored, [2])
    nodes = {"id": [1, 2, 3], "age": [4, 5, 6], "city": ["a", "b", "a"]}
    with pytest.warns(UserWarning, match=r"without \['city'\]"):
        pyg.NeighborLoader(python_client.import_dataset(nodes=nodes, edges=EDGES), [2])


def test_what_is_left_out_is_named(python_client):
    nodes = customers(0)["nodes"][["id", "income", "email", "nothing"]].assign(
        row=np.arange(COUNT),
        tags=[["a"]] * COUNT,
        ragged=[[1.0] * (1 + row % 2) for row in range(COUNT)],
        mixed=[1, "a"] * (COUNT // 2),
        wait=pd.Timedelta(days=1),
    )
    with pytest.warns(UserWarning) as caught:
        python_client.import_dataset(nodes=nodes)
    named = [str(warning.message).split(" is left out")[0] for warning in caught]
    assert sorted(named) == sorted(f"nodes: {name!r}" for name in nodes.columns[2:])
    with warnings.catch_warnings(action="error"):
        dataset = python_client.import_dataset(
            nodes=nodes, features=["row", "email"], kinds={"email": "category"}
        )
    assert list(columns_of(dataset).items()) == [("row", "number"), ("email", "category")]


def test_the_types_of_pandas_and_arrow_have_their_kinds(python_client):
    nodes = pd.DataFrame(
        {
            "id": [1, 2, 3],
            "code": pd.Categorical([7, None, 9]),
            "band": pd.cut([1, 2, 3], [0, 5]),
            "count": pd.array([1, None, 3], "Int64"),
            "half": np.array([0.5, 1, 2], np.float16),
            "printed": ["[1, 2]", "", "[3. nan]"],
            "when": ["2024-01-31", "NA", "2024-02-01T10:00:00+01:00"],
            "local": ["31/01/2024"] * 3,
        }
    )
    with pytest.warns(UserWarning, match="'local' is not read as timestamps"):
        dataset = python_client.import_dataset(nodes=nodes)
    assert list(columns_of(dataset).values()) == (
        ["category", "category", "number", "number", "vector", "timestamp", "category"]
    )
    gap = np.nan
    np.testing.assert_array_equal(
        dataset.features(), [[1, 0.5, 1, 2], [gap, 1, gap, gap], [3, 2, 3, gap]]
    )
    data = Data(x=torch.ones(2, 1), edge_index=torch.tensor([[0], [1]]))
    columns = python_client.import_dataset(data).vertex_types[0].columns
    assert columns == [package.Column("features", "vector", 1)]


def test_choices_are_for_one_type_or_for_all(python_client):
    nodes = {
        "shop": pa.table({"id": [1, 2], "zip": [5, 6], "size": [1, 2]}),
        "user": pa.table({"id": [1, 2], "zip": [5, 6], "age": [3, 4]}),
    }
    dataset = python_client.import_dataset(
        nodes=nodes, kinds={"user": {"zip": "category"}}, ignore="size"
    )
    assert columns_of(dataset, 0) == {"zip": "number"}
    assert columns_of(dataset, 1) == {"zip": "category", "age": "number"}
    dataset = python_client.import_dataset(
        nodes=nodes, kinds={"age": "category"}, features={"shop": ["size"]}
    )
    assert columns_of(dataset, 0) == {"size": "number"}
    assert columns_of(dataset, 1) == {"zip": "number", "age": "category"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"kinds": {"citty": "text"}},
            "kinds names 'citty', which is no column; did you mean 'city'",
        ),
        ({"ignore": ["town"]}, "ignore names 'town'"),
        ({"features": {"user": ["city"]}}, "'user', which is no vertex type"),
        ({"kinds": {"city": "string"}}, "it must be one of number, category, text"),
        ({"kinds": ["city"]}, "it must be a dict"),
        ({"kinds": {"id": "number"}}, "column id: has a role"),
        ({"kinds": {"city": "text"}, "features": ["place"]}, "is not among the features"),
        ({"features": ["city"], "ignore": ["place"]}, "both features and ignore"),
        ({"kinds": {"city": "number"}}, "column city: .*'Oslo'"),
        ({"kinds": {"city": "timestamp"}}, "column city: 'Oslo' is no year-first date"),
        ({"kinds": {"place": "text"}}, "column place: .* can be no text"),
        ({"features": ["tags"]}, "column tags: .* no kind of feature"),
        ({"text_model": "any"}, "text_model has no column to embed"),
    ],
)
def test_a_wrong_choice_is_refused_by_name(python_client, options, message):
    nodes = {"id": [1], "city": ["Oslo"], "place": [[1.0, 2.0]], "tags": [["a"]]}
    with pytest.raises(package.InvalidInputError, match=message):
        python_client.import_dataset(nodes=nodes, **options)


def test_dates_in_text_are_those_of_pythons_own_parser():
    good = ["1969-12-31", "2024-02-29 23:59", "2024-03-01T00:00:07.9Z", "2001-01-01 05:00:00-03:30"]
    bad = ["2023-02-29", "2024-13-01", "2024-01-00", "2024-01-01 24:00", "20240101", "", None]
    times = map(datetime.datetime.fromisoformat, good)
    expected = [int(one.replace(tzinfo=one.tzinfo or datetime.UTC).timestamp()) for one in times]
    assert parse_dates(pa.array(good + bad)).to_pylist() == expected + [None] * len(bad)


def test_a_reports_warnings_are_pythons_and_its_choices_are_printed(python_client, capsys):
    given = customers(0)
    given["nodes"]["refunded"] = given["nodes"]["label"]
    dataset = python_client.import_dataset(**given)
    with pytest.warns(UserWarning, match="refunded") as caught:
        results = python_client.train(dataset, train={"epochs": 1})
    assert [str(warning.message) for warning in caught] == [
        f"job {results.job_id}: {sentence}" for sentence in results.warnings
    ]
    choices = python_client.job(results.job_id).status().choices
    assert choices and "\n".join(choices) in capsys.readouterr().err
