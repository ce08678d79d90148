"""Edges' columns, labels and results, and several splits, from Python."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

import cleave as package
from cleave import pyg
from client import SMALL_JOB
from multigraph import EDGES, VERTICES, multigraph

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PAIR = {"src": [1, 2], "dst": [2, 1]}


def payments():
    """Edges with every role and every kind of column."""
    random = np.random.default_rng(0)
    ends, rows = multigraph(0)
    words = [f"word{number}" for number in range(40)]
    return pd.DataFrame(
        {
            "src": [f"v{vertex}" for vertex in ends[0]],
            "dst": [f"v{vertex}" for vertex in ends[1]],
            "id": random.permutation(EDGES).astype(np.uint64) + 2**63,
            "label": random.choice(["fine", "fraud"], EDGES),
            "split": random.choice(["train", "val", "test"], EDGES, p=[0.6, 0.2, 0.2]),
            "amount": np.where(random.random(EDGES) < 0.1, np.nan, random.normal(size=EDGES)),
            "zip": random.choice([10115, 80331], EDGES),
            "memo": [" ".join(random.choice(words, 6)) for _ in range(EDGES)],
            "due": pd.to_datetime(random.integers(10**9, 17 * 10**8, EDGES), unit="s"),
            "place": list(rows),
            "verdict": random.choice(["a", "b"], EDGES),
        }
    )


@pytest.fixture
def payments_folder(tmp_path):
    (folder := tmp_path / "payments").mkdir()
    payments().sample(frac=1, random_state=0).to_parquet(folder / "edges.parquet", index=False)
    entry = {"file": "edges.parquet", "kinds": {"zip": "category"}, "ignore": ["verdict"]}
    (folder / "dataset.yaml").write_text(yaml.safe_dump({"edges": [entry]}))
    return folder


@pytest.fixture
def stored(python_client):
    return python_client.import_dataset(
        edges=payments(), kinds={"zip": "category"}, ignore="verdict"
    )


def data_with(**attributes):
    ends, _ = multigraph(0)
    return Data(edge_index=torch.from_numpy(ends), num_nodes=VERTICES, **attributes)


def labelled(dataset):
    """How many edges of each type have a label."""
    return {kind.name: kind.rows.labelled for kind in dataset._stored.edge_types}


def kinds_of(columns):
    return {column.name: column.kind for column in columns}


def test_a_frames_edges_come_back_in_the_order_of_their_ids(stored):
    assert kinds_of(stored.edge_columns) == {
        "amount": "number",
        "zip": "category",
        "memo": "text",
        "due": "timestamp",
        "place": "vector",
    }
    expected = payments().query("split == 'train'").sort_values("id")
    assert stored.edge_ids().tolist() == expected["id"].tolist()
    assert np.array_equal(stored.ids()[stored.edge_index()].T, expected[["src", "dst"]])
    np.testing.assert_array_equal(
        stored.edge_features(),
        np.column_stack([expected["amount"], np.stack(expected["place"])]).astype(np.float32),
    )


def test_an_edge_task_gives_what_the_command_does_for_the_file(
    python_client, cleave, stored, payments_folder, tmp_path
):
    job = SMALL_JOB | {"task": "edge_classification"}
    expected = cleave.train(payments_folder, **job)
    results = python_client.train(stored, **job)
    assert results.steps["loss"].to_pylist() == expected.losses
    saved = pq.read_table(results.save(tmp_path / "saved") / "predictions.parquet")
    assert saved.equals(pq.read_table(expected.folder / "predictions.parquet"))
    table = results.predictions
    assert table.column_names == ["src", "dst", "id", "prediction", "logits", "probabilities"]
    assert table.to_pylist() == saved.to_pylist()
    assert table["id"].type == pa.uint64()
    names = table.select(["id", "src", "dst"]).to_pandas().to_numpy().tolist()
    assert sorted(names) == sorted(payments()[["id", "src", "dst"]].to_numpy().tolist())


def test_edges_without_ids_are_named_by_their_ends(python_client, tmp_path):
    ends, rows = multigraph(1)
    edges = {"src": [f"v{vertex}" for vertex in ends[0]], "dst": ends[1], "label": rows[:, 0]}
    dataset = python_client.import_dataset(
        edges={("user", "rates", "film"): edges}, undirected=True
    )
    results = python_client.train(dataset, task="edge_regression", train={"epochs": 1})
    table = results.predictions
    assert table.column_names == ["src", "dst", "prediction"]
    assert sorted(zip(table["src"].to_pylist(), table["dst"].to_pylist(), strict=True)) == sorted(
        zip(edges["src"], edges["dst"].tolist(), strict=True)
    )
    saved = results.save(tmp_path / "saved") / "predictions.parquet"
    assert table.to_pylist() == pq.read_table(saved).to_pylist()


def test_choices_reach_the_edges_but_leave_them_their_roles(python_client):
    nodes = {"id": [1, 2], "weight": [70, 80], "type": [1, 2], "zip": [5, 6]}
    edges = PAIR | {"weight": [0.5, 2], "zip": [5, 6], "fee": [1, 2], "label": [0, 1]}

    def imported(**choices):
        return python_client.import_dataset(nodes=nodes, edges=edges, **choices)

    dataset = imported(ignore=["weight", "fee"], kinds={"zip": "category", "type": "category"})
    assert kinds_of(dataset.vertex_types[0].columns) == {"type": "category", "zip": "category"}
    assert kinds_of(dataset.edge_columns) == {"zip": "category"}
    assert dataset._stored.edge_types[0].weighted
    assert list(kinds_of(imported(features=["type"]).edge_columns)) == ["zip", "fee"]
    dataset = imported(features={"edges": ["fee"]})
    assert list(kinds_of(dataset.edge_columns)) == ["fee"]
    assert len(dataset.vertex_types[0].columns) == 3
    assert labelled(imported(ignore="label")) == {"": 0}


def test_edge_types_share_columns_unless_those_differ(python_client):
    def table(**columns):
        return PAIR | {"fee": [1, 2], "type": ["a", "b"], "fold": ["train", "test"], **columns}

    edges = {("u", "pays", "u"): table(size=[3, 4]), ("u", "sends", "u"): table(size=["S", "L"])}
    dataset = python_client.import_dataset(edges=edges)
    expected = {"fee": "number", "pays.size": "number", "sends.size": "category"}
    assert kinds_of(dataset.edge_columns) == expected
    assert sorted(dataset.edge_features(("u", "pays", "u")).tolist()) == [[1, 3], [2, 4]]


def test_numbered_columns_of_splits_are_no_features(python_client):
    splits = {"split10": ["val", None], "Split_2": ["train", "test"]}
    nodes = {"id": [1, 2], "label": [0, 1], "split3": ["left", "right"]}
    dataset = python_client.import_dataset(nodes=nodes | splits, edges=PAIR | splits)
    assert dataset.vertex_types[0].split_columns == ["Split_2", "split10"]
    assert list(kinds_of(dataset.vertex_types[0].columns)) == ["split3"]
    assert dataset.with_split("split10").mask("val").tolist() == [True, False]
    assert (dataset.edge_columns, dataset.edge_index().tolist()) == ([], [[0], [1]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"edges": PAIR | {"label": [[1.0, 2.0]] * 2}}, "column label: .* an edge has one label"),
        ({"edges": PAIR | {"id": [1, None]}}, "column id: has an empty cell. Edges need no ids"),
        ({"edges": PAIR | {"fee": [1, np.inf]}}, "edges, row 1"),
        ({"edges": PAIR, "ignore": {("a", "b", "c"): ["src"]}}, "which is no edge type"),
        ({"nodes": {"id": [1, 2], "split_1": ["train", "tset"]}}, "'tset' is not a split"),
        ({"edges": PAIR, "kinds": {"src": "category"}}, "column src: has a role"),
        ({"source": data_with(train_mask=torch.ones(EDGES, 2))}, "holds several splits"),
        (
            {
                "source": data_with(
                    **{f"{s}_mask": torch.ones(VERTICES, 2) for s in ("val", "test")}
                )
            },
            "test_mask shares a row with another mask in split 0",
        ),
        (
            {"source": data_with(val_mask=torch.ones(VERTICES, 2), test_mask=torch.ones(40, 3))},
            "the masks have the shapes",
        ),
    ],
)
def test_bad_columns_are_refused_by_name(python_client, given, message):
    with pytest.raises(package.InvalidInputError, match=message):
        python_client.import_dataset(**given)


@pytest.mark.parametrize(
    ("label", "mask"),
    [("edge_label", "{}_mask"), ("edge_y", "edge_{}_mask"), ("edge_label", "{}_edge_mask")],
)
def test_pygs_edge_labels_and_masks_are_imported(python_client, label, mask):
    place = torch.arange(EDGES)
    masks = {"train": place < 300, "val": (place >= 300) & (place < 360), "test": place >= 360}
    data = data_with(
        edge_attr=place / 2,
        **{label: torch.where(place < 10, -100, place % 3)},
        **{mask.format(split): marks for split, marks in masks.items()},
    )
    dataset = python_client.import_dataset(data)
    rows = dataset._stored.edge_types[0].rows
    assert (rows.classes, rows.labelled) == (["0", "1", "2"], EDGES - 10)
    assert (rows.splits.train, rows.splits.val, rows.splits.test) == (290, 60, 40)
    assert np.array_equal(dataset.edge_index(), data.edge_index[:, :300])
    assert np.array_equal(dataset.edge_features(), data.edge_attr[:300, None])


def test_the_labels_of_a_link_split_are_not_taken_for_the_edges(python_client):
    torch.manual_seed(0)
    # As many pairs are labelled as edges are left, so the lengths do not tell.
    _, split, _ = RandomLinkSplit(num_val=100, num_test=100)(data_with())
    assert len(split.edge_label) == split.num_edges
    with pytest.warns(UserWarning, match="edge_label is not used, as it labels the pairs"):
        assert labelled(python_client.import_dataset(split)) == {"": 0}
    with pytest.warns(UserWarning, match=r"edge_y is not used, as its shape is \(3,\)"):
        assert labelled(python_client.import_dataset(data_with(edge_y=torch.ones(3)))) == {"": 0}


def test_the_reverses_that_pyg_adds_get_no_labels(python_client):
    ends, rows = map(torch.from_numpy, multigraph(0))
    data = HeteroData({name: {"num_nodes": VERTICES} for name in ("user", "film")})
    kinds = ("user", "rates", "film"), ("film", "rev_rates", "user")
    data[kinds[0]].update({"edge_index": ends, "edge_label": rows[:, 0].round()})
    data = ToUndirected()(data)
    dataset = python_client.import_dataset(data)
    assert labelled(dataset) == {"rates": EDGES, "rev_rates": 0}
    assert dataset._stored.edge_types[0].rows.value_names == ["label"]
    split, _, _ = RandomLinkSplit(
        neg_sampling_ratio=0, edge_types=kinds[0], rev_edge_types=kinds[1]
    )(data)
    assert labelled(python_client.import_dataset(split)) == {"rates": 0, "rev_rates": 0}


@pytest.fixture
def with_several_splits():
    """Like WikiCS, it has one test mask for all."""
    generator = torch.Generator().manual_seed(0)
    test = torch.arange(VERTICES) < 8
    train = torch.rand(VERTICES, 11, generator=generator) < 0.6
    return data_with(
        x=torch.randn(VERTICES, 4, generator=generator),
        y=torch.arange(VERTICES) % 2,
        train_mask=train & ~test[:, None],
        val_mask=~train & ~test[:, None],
        test_mask=test,
    )


def test_masks_with_several_columns_are_several_splits(python_client, with_several_splits):
    data = with_several_splits
    dataset = python_client.import_dataset(data)
    assert dataset.vertex_types[0].split_columns == [f"split{number}" for number in range(11)]
    assert dataset.vertex_types[0].feature_columns == ["features"]
    for number in (10, 2):
        view = dataset.with_split(f"split{number}")
        assert view.vertex_types[0].splits["val"] == data.val_mask[:, number].sum()
        assert np.array_equal(view.mask("test"), data.test_mask)
        (batch,) = pyg.NeighborLoader(view, [2], "train", batch_size=VERTICES)
        assert torch.equal(batch.input_id, data.train_mask[:, number].nonzero()[:, 0])
        assert torch.equal(batch.val_mask, data.val_mask[batch.n_id, number])
    assert np.array_equal(dataset.mask("train"), data.train_mask[:, 0])
    with pytest.raises(package.NotFoundError, match="'split11'; it must be one of"):
        dataset.with_split("split11")


def test_a_job_uses_its_datasets_split(python_client, with_several_splits, tmp_path):
    data = with_several_splits
    dataset = python_client.import_dataset(data)
    data.train_mask, data.val_mask = data.train_mask[:, 3], data.val_mask[:, 3]
    expected = python_client.train(data, **SMALL_JOB)
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(SMALL_JOB))
    for results in (
        python_client.train(tmp_path / "job.yaml", dataset=dataset.with_split("split3")),
        python_client.train(dataset.with_split("split3"), **SMALL_JOB),
        python_client.train(dataset.with_split("split1"), split="split3", **SMALL_JOB),
    ):
        assert (results.model, results.metrics) == (expected.model, expected.metrics)
    for model in (results, results.save(tmp_path / "saved")):
        inferred = python_client.infer(model, dataset.with_split("split3")).predictions
        assert inferred["prediction"] == expected.predictions["prediction"]
