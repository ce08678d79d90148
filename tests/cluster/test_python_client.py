"""The Python client gives what the command line does."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch_geometric.data import Data, HeteroData

import cleave as package
import shops
from client import ENDLESS, SMALL_JOB, Results, assert_identical
from processes import ROOT, wait_until

EDGES = {"src": [1, 2], "dst": [2, 3]}


def losses(results):
    return results.steps["loss"].to_pylist()


def test_tables_and_paths_train_as_the_command_does(
    python_client, cleave, graph, dataset, tmp_path
):
    expected = cleave.train(dataset)
    tables = graph.tables()
    frames = {
        "nodes": tables["nodes"].to_pandas().set_index("id"),
        "edges": tables["edges"].to_pandas(),
    }
    frames["nodes"]["label"] = frames["nodes"]["label"].astype("category")
    sources = [dataset, str(dataset), cleave.job_file(dataset)]
    sources += [python_client.import_dataset(**given) for given in (tables, frames)]
    for source in sources:
        results = python_client.train(source, **SMALL_JOB)
        assert losses(results) == expected.losses
        assert results.metrics == expected.report["metrics"]
        assert results.baselines == expected.report["baselines"] != {}
        assert results.model == expected.model_file.read_bytes()
        assert (
            results.predictions.to_pylist()
            == pq.read_table(expected.folder / "predictions.parquet").to_pylist()
        )
    assert_identical(Results(results.save(tmp_path / "saved")), expected)


@pytest.mark.parametrize("name", ["typed", "regression", "multilabel", "links"])
def test_each_tasks_tables_are_those_of_its_files(python_client, tmp_path, name):
    results = python_client.train(ROOT / f"examples/{name}.yaml", train={"epochs": 1})
    assert Results(results.save(tmp_path / "saved")).job["train"]["epochs"] == 1
    for table, file in ((results.predictions, "predictions"), (results.embeddings, "embeddings")):
        path = tmp_path / f"saved/{file}.parquet"
        assert (table and table.to_pylist()) == (
            pq.read_table(path).to_pylist() if path.exists() else None
        )


def test_hetero_data_trains_as_its_files_do(python_client, cleave, shop, shop_dataset):
    data = HeteroData()
    for name in shops.TYPES:
        data[name].num_nodes = len(shop.ids[name])
        if name in shop.features:
            data[name].x = torch.from_numpy(shop.features[name])
    data["item"].y = torch.from_numpy(shop.labels["label"])
    for split in shops.SPLITS:
        data["item"][f"{split}_mask"] = torch.from_numpy(shop.labels["split"] == split)
    for name, source, destination, reverses in shops.RELATIONS:
        own = shop.edges[reverses or name]
        ends = np.stack([own["src"], own["dst"]])[:: -1 if reverses else 1]
        data[source, name, destination].edge_index = torch.from_numpy(ends.copy())
        data[source, name, destination].edge_weight = torch.from_numpy(own["weight"])
    job = SMALL_JOB | {"model": SMALL_JOB["model"] | {"type": "rgcn", "edge_weights": True}}
    assert losses(python_client.train(data, **job)) == cleave.train(shop_dataset, **job).losses


def test_infer_and_predict_take_a_job_or_a_folder(python_client, graph, tmp_path):
    dataset = python_client.import_dataset(**graph.tables())
    trained = python_client.train(dataset, **SMALL_JOB)
    logits = dict(
        zip(*trained.predictions.select(["id", "logits"]).to_pydict().values(), strict=True)
    )
    asked = np.array(graph.ids[:7])
    for model in (trained, trained.job_id, trained.save(tmp_path / "model")):
        inferred = python_client.infer(model, parallel={"workers": 2})
        predicted = python_client.predict(model, asked)
        assert predicted["id"].to_pylist() == asked.tolist()
        assert len(inferred.embeddings) == len(graph.ids)
        for table in (inferred.predictions, predicted):
            expected = [logits[vertex] for vertex in table["id"].to_pylist()]
            np.testing.assert_allclose(table["logits"].to_pylist(), expected, atol=1e-4)
            softmax = torch.tensor(expected).softmax(1)
            np.testing.assert_allclose(table["probabilities"].to_pylist(), softmax, atol=1e-4)
    for start in (trained, tmp_path / "model"):
        job = SMALL_JOB | {"train": {"epochs": 0, "init_from": start}}
        assert python_client.train(dataset, **job).model == trained.model


def test_a_job_is_watched_cancelled_and_resumed(python_client, dataset, capsys):
    job = python_client.submit(dataset, **SMALL_JOB | ENDLESS)
    wait_until(lambda: job.status().step > 0, "a step")
    job.cancel()
    with pytest.raises(package.JobFailedError, match=f"job {job.id} was cancelled"):
        job.watch()
    assert re.search(rf"{job.id}: .*\d+/\d+ .*loss \d", capsys.readouterr().err)
    job.resume()
    assert job.status().state in ("queued", "running")
    assert job.id in [listed.id for listed in python_client.jobs()]
    job.cancel()
    job.delete()
    with pytest.raises(package.NotFoundError, match=job.id):
        job.status()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": {"hiden": 8}}, "unknown key 'model.hiden'; did you mean 'model.hidden'"),
        ({"epochs": 3}, "did you mean 'train.epochs'"),
        ({"model": "gcn"}, "model is 'gcn'; it must be a dict"),
        ({"train": {"epochs": 1.5}}, "train.epochs is 1.5"),
        ({"model": {"layers": 99}}, "model.layers"),
        ({"sampler": {"fanouts": []}}, "sampler.fanouts is empty"),
    ],
)
def test_a_wrong_key_is_named(python_client, dataset, settings, message):
    with pytest.raises(package.InvalidInputError, match=message):
        python_client.submit(dataset, **settings)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"edges": {"source": [1], "dst": [2]}}, "edges: has no column 'src'"),
        ({"nodes": {"id": [1, 2]}, "edges": EDGES}, "edges, row 1, column dst: unknown vertex '3'"),
        ({"nodes": {"id": [1, 1]}}, "repeated id"),
        ({"nodes": {"id": [1.5]}}, "nodes, column id"),
        ({"nodes": {"id": [1, 2], "x": [1.0, np.inf]}}, "row 1"),
        ({"nodes": {"id": [1, 2], "features": [[1.0], [1.0, 2.0]]}}, "has lists of 2 and of 1"),
        ({"nodes": {"id": [1], "split": ["holdout"]}}, "'holdout' is not a split"),
        ({"nodes": pd.DataFrame({"id": [1, "a"]})}, "column id: is not a column that Arrow takes"),
        ({"nodes": {"id": [1, "a"]}}, "is not a table that Arrow takes"),
        ({"edges": {"likes": pa.table(EDGES)}}, "edges by \\(from, name, to\\)"),
        ({"source": pd.DataFrame(EDGES)}, "give tables as nodes= and edges="),
        ({"source": "/nonexistent/graph"}, "/nonexistent/graph"),
    ],
)
def test_bad_data_is_refused_and_stores_nothing(python_client, given, message):
    with pytest.raises(package.InvalidInputError, match=message):
        python_client.import_dataset(**given, name="refused")
    assert "refused" not in [dataset.name for dataset in python_client.datasets()]


@pytest.mark.parametrize(
    "y", [[-10.0, -7.0, 2.0], [[1.0], [0.0], [0.5]], [[1.0, 0.0]] * 3, [2, -1, 5]]
)
def test_pygs_labels_come_back_as_they_were(python_client, y):
    data = Data(y=torch.tensor(y), edge_index=torch.tensor([[0], [1]]), num_nodes=3)
    with pytest.warns(UserWarning, match="drawn from its ids: . train, 0 val, 0 test"):
        labels = torch.from_numpy(python_client.import_dataset(data).labels())
    torch.testing.assert_close(labels, data.y)


@pytest.mark.filterwarnings("error", "ignore:.*has no split")
@pytest.mark.parametrize(
    ("y", "classes", "labels"),
    [
        ([1, -1, 1], [-1, 1], [1, 0, 1]),
        ([[1], [-1], [1]], [-1, 1], [1, 0, 1]),
        ([1.0, -1.0, np.nan], [-1, 1], [1, 0, -1]),
        ([1, -100, 0], [0, 1], [1, -1, 0]),
    ],
)
def test_pygs_signs_are_two_classes(python_client, y, classes, labels):
    data = Data(y=torch.tensor(y), edge_index=torch.tensor([[0], [1]]), num_nodes=3)
    dataset = python_client.import_dataset(data)
    assert (dataset.vertex_types[0].classes, dataset.labels().tolist()) == (classes, labels)


@pytest.mark.filterwarnings("ignore:.*has no split")
def test_pygs_other_negative_labels_are_not_lost_in_silence(python_client):
    def imported(y, **options):
        data = Data(y=torch.tensor(y), edge_index=torch.tensor([[0], [1]]), num_nodes=3)
        return python_client.import_dataset(data, **options)

    assert imported([-2, -1, 2]).vertex_types[0].classes == [-2, -1, 2]
    assert imported([-1, 1, 1], values=True).labels().tolist() == [-1.0, 1.0, 1.0]
    with pytest.warns(UserWarning, match="-1 is taken for no label"):
        assert imported([-1, 0, 1]).vertex_types[0].classes == [0, 1]


def test_masks_are_splits_and_doubts_are_warnings(python_client):
    nodes = pd.DataFrame({"id": [1, 2, 3], "big": [2**24 + 1, 0, 0], "label": [-1, 4, None]})
    nodes = nodes.assign(
        train_mask=[True, False, False], test_mask=[False, True, True]
    ).reset_index()
    with pytest.warns(UserWarning) as caught:
        dataset = python_client.import_dataset(
            nodes=nodes, edges=EDGES | {"time": ["2024-01-01"] * 2}
        )
        assert dataset.labels().tolist() == [0, 1, -1]
    for text, warning in zip(
        ("over 2^24", "['index']", "1 vertices have a split", "-1 is negative"), caught, strict=True
    ):
        assert text in str(warning.message)
    assert dataset.vertex_types[0].feature_columns == ["big"]
    assert dataset.mask("train").tolist() == [True, False, False]
    quantities = python_client.import_dataset(
        nodes={"id": [1], "label": [-3], "split": ["train"]}, values=True
    )
    assert quantities.labels().tolist() == [-3.0]


def test_a_column_that_is_not_used_is_named(python_client):
    nodes = {"id": [1, 2, 3], "age": [4, 5, 6], "label": [0.0, None, 7.0]}
    nodes["split"] = ["train", "NA", "test"]
    with pytest.warns(UserWarning, match="edges: not used: \\['index'\\]") as caught:
        dataset = python_client.import_dataset(nodes=nodes, edges=EDGES | {"index": [0, 1]})
    assert caught[0].filename == __file__
    assert dataset.features().tolist() == [[4], [5], [6]]
    assert dataset.labels().tolist() == [0, -1, 7]


@pytest.mark.parametrize(
    ("precision", "dtype"),
    [("fp32", torch.float32), ("fp16", torch.float16), ("bf16", torch.bfloat16)],
)
def test_arrays_come_in_the_order_of_the_users_table(python_client, graph, precision, dtype):
    graph = dataclasses.replace(graph, ids=[f"é{vertex}" for vertex in graph.ids])
    dataset = python_client.import_dataset(**graph.tables(), precision=precision)
    rounded = torch.from_numpy(graph.features).to(dtype).float().numpy()
    assert dataset.ids().tolist() == graph.ids
    assert np.array_equal(dataset.features(), rounded)
    assert np.array_equal(dataset.features([5, 0, 5]), rounded[[5, 0, 5]])
    assert np.array_equal(np.array(dataset.vertex_types[0].classes)[dataset.labels()], graph.labels)
    assert np.array_equal(dataset.mask("val"), graph.splits == "val")
    assert sorted(dataset.edge_index().T.tolist()) == sorted(graph.edges.T.tolist())
    with pytest.raises(package.InvalidInputError, match="indices must be"):
        dataset.features([-1])


def test_partitions_and_orders_come_in_the_users_order(
    python_client, cleave, graph, dataset, shop, shop_dataset
):
    stored = python_client.import_dataset(dataset)
    assert stored.ids().tolist() == sorted(graph.ids)
    ordered = stored.in_order(graph.ids)
    for array, command in (
        (ordered.partition(3), ["partition", "--parts", 3]),
        (ordered.order(), ["reorder"]),
    ):
        cleave.run(*command, dataset, "--out", "layout.parquet")
        by_id = dict(
            zip(*pq.read_table(cleave.folder / "layout.parquet").to_pydict().values(), strict=True)
        )
        assert array.tolist() == [by_id[vertex] for vertex in graph.ids]
    with pytest.raises(package.InvalidInputError, match="each of the 600 ids once"):
        stored.in_order(graph.ids[1:])

    cleave.run("partition", shop_dataset, "--parts", 2, "--out", "layout.parquet")
    listed = {
        (row["type"], row["id"]): row["part"]
        for row in pq.read_table(cleave.folder / "layout.parquet").to_pylist()
    }
    parts = python_client.import_dataset(shop_dataset).partition(2)
    assert {name: own.tolist() for name, own in parts.items()} == {
        name: [listed[name, str(vertex)] for vertex in ids] for name, ids in shop.ids.items()
    }


def test_an_append_leaves_no_gap_in_the_arrays(python_client, cleave, tmp_path):
    python_client.import_dataset(
        nodes={"id": [1, 2, 3], "x": [10, 20, 30]}, edges=EDGES, name="gaps"
    )
    for name, text in {
        "dataset.yaml": "nodes: [{file: old.csv, remove: true}, {file: new.csv}]\n"
        "edges: {file: e.csv}",
        "old.csv": "id\n1\n",
        "new.csv": "id,x\n0,5\n",
        "e.csv": "src,dst\n3,0\n",
    }.items():
        (tmp_path / name).write_text(text)
    cleave.run("append", "gaps", tmp_path)
    dataset = python_client.dataset("gaps")
    assert (dataset.ids().tolist(), dataset.features().tolist()) == ([0, 2, 3], [[5], [20], [30]])
    assert sorted(dataset.edge_index().T.tolist()) == [[1, 2], [2, 0]]
    assert sorted(dataset.order("native")) == [0, 1, 2]


def test_a_handle_does_not_follow_its_name_to_another_graph(python_client):
    first = python_client.import_dataset(edges=EDGES, name="taken-over")
    first.delete()
    python_client.import_dataset(edges={"src": [7], "dst": [8]}, name="taken-over")
    for use in (first.ids, first.delete):
        with pytest.raises(package.NotFoundError, match="another has taken its name"):
            use()
