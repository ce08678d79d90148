"""Edges' ids, labels and features, and several split columns, from files to results."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

EDGES = 400


def payments():
    rng = np.random.default_rng(0)
    pairs = rng.choice(60 * 60, EDGES, replace=False)
    amount = rng.normal(size=EDGES).round(3)
    splits = {f"split{i}": rng.choice(["train"] * 3 + ["val", "test"], EDGES) for i in range(2)}
    return pd.DataFrame(
        {
            "src": pairs // 60,
            "dst": pairs % 60,
            "id": [f"p{i}" for i in range(EDGES)],
            "label": np.where(amount > 0, "fraud", "fine"),
            "amount": amount,
            "way": rng.choice(["card", "cash"], EDGES),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, EDGES), "D"),
        }
        | splits
    )


def saved(folder, edges, **keys):
    folder.mkdir()
    edges.to_csv(folder / "edges.csv")
    (folder / "dataset.yaml").write_text(yaml.safe_dump({"edges": {"file": "edges.csv"} | keys}))
    return folder


def test_csv_and_parquet_give_the_same_columns_and_labels(cleave, tmp_path):
    edges = payments()
    (tmp_path / "parquet").mkdir()
    edges.sample(frac=1, random_state=0).to_parquet(tmp_path / "parquet/edges.parquet")
    csv = cleave.json("import", saved(tmp_path / "csv", edges))
    parquet = cleave.json("import", tmp_path / "parquet")
    assert [(column["name"], column["kind"]) for column in csv["edge_columns"]] == [
        ("amount", "number"),
        ("way", "category"),
        ("day", "timestamp"),
    ]
    for key in ("edge_columns", "edge_types"):
        assert parquet[key] == csv[key]
    (paid,) = csv["edge_types"]
    assert (paid["classes"], paid["labelled"], paid["has_ids"]) == (["fine", "fraud"], EDGES, True)
    assert paid["label_splits"] == edges.split0.value_counts().to_dict()
    summary = cleave.run("import", tmp_path / "csv").stdout
    assert "2 over 400 labelled edges: fine, fraud" in summary
    assert "edge features" in summary


def test_such_files_append_and_remove(cleave, tmp_path):
    first = payments()
    # Each joins the same two vertices as one of the first, so only its id tells them apart.
    later = first.assign(id=first.id + "-again")
    cleave.run("import", saved(tmp_path / "first", first), "--name", tmp_path.name)
    cleave.run("append", tmp_path.name, saved(tmp_path / "later", later[later.columns[::-1]]))
    stored = cleave.json("append", tmp_path.name, saved(tmp_path / "gone", first[:7], remove=True))
    (paid,) = stored["edge_types"]
    assert paid["count"] == paid["labelled"] == 2 * EDGES - 7
    assert len(stored["edge_columns"]) == 3


@pytest.mark.parametrize("typed", [False, True])
def test_ogbs_arrays_have_edge_features_and_labels(cleave, tmp_path, typed):
    raw = tmp_path / "ogb/raw"
    raw.mkdir(parents=True)
    arrays = {"edge_index": [[0, 1, 2], [1, 2, 0]], "edge_feat": np.ones((3, 4))}
    labels = np.array([[0], [1], [np.nan]])
    if typed:
        np.savez(raw / "num_nodes_dict.npz", a=[3])
        np.savez(raw / "num_edges_dict.npz", a___to___a=[3])
        np.savez(raw / "edge_index_dict.npz", a___to___a=arrays["edge_index"])
        np.savez(raw / "edge_feat.npz", a___to___a=arrays["edge_feat"])
        np.savez(raw / "edge-label.npz", a___to___a=labels)
    else:
        np.savez(raw / "data.npz", num_nodes_list=[3], num_edges_list=[3], **arrays)
        np.savez(raw / "edge-label.npz", edge_label=labels)
    stored = cleave.json("import", raw.parent)
    assert [(column["name"], column["width"]) for column in stored["edge_columns"]] == [("feat", 4)]
    assert (stored["edge_types"][0]["classes"], stored["edge_types"][0]["labelled"]) == ([0, 1], 2)


def test_minesweepers_ten_splits_lie_beside_its_vertices(cleave, cora, tmp_path):
    folder = cora.parent / "minesweeper"
    manifest = {
        "nodes": [{"file": str(folder / name)} for name in ("nodes.parquet", "splits.csv.gz")],
        "edges": {"file": str(folder / "edges.csv.gz")},
    }
    (tmp_path / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    (cells,) = cleave.json("import", tmp_path)["vertex_types"]
    splits = pd.read_csv(folder / "splits.csv.gz").drop(columns="id")
    assert [column["name"] for column in cells["columns"]] == ["features"]
    assert cells["split_columns"][1:] == [
        {"name": name, "splits": splits[name].value_counts().to_dict()} for name in splits
    ]


def test_a_job_chooses_among_the_vertices_splits(cleave, tmp_path):
    edges = payments()
    folder = tmp_path / "graph"
    folder.mkdir()
    edges[["src", "dst"]].to_csv(folder / "edges.csv")
    nodes = edges[["label", "amount", "split0", "split1"]].rename_axis("id")
    nodes.to_csv(folder / "nodes.csv")
    results = cleave.train(folder, split="split1")
    right = results.column("prediction", list(nodes.index)) == nodes.label
    assert results.accuracy("test") == pytest.approx(right[nodes.split1 == "test"].mean())
    refusal = cleave.run("train", cleave.job_file(folder, split="split2"), status=2)
    assert "the split columns 'split0', 'split1'" in refusal.stderr


def test_an_imported_datasets_edges_have_one_split(cleave, tmp_path):
    cleave.run("import", saved(tmp_path / "paid", payments()), "--name", tmp_path.name)
    refusal = cleave.run("train", cleave.job_file(tmp_path.name, split="split1"), status=2)
    assert "give the job the dataset's path" in refusal.stderr


def test_an_edge_task_predicts_each_row_by_the_jobs_split(cleave, tmp_path):
    edges = payments().astype({"src": "uint64", "dst": "uint64"})
    folder = tmp_path / "paid"
    folder.mkdir()
    edges.to_parquet(folder / "edges.parquet")
    trained = cleave.train(folder, split="split1")
    assert (trained.job["task"], trained.job["split"]) == ("edge_classification", "split1")
    table = pq.read_table(trained.folder / "predictions.parquet")
    assert table.column_names == ["src", "dst", "id", "prediction", "logits", "probabilities"]
    assert table["src"].type == table["dst"].type == pa.uint64()
    joined = edges.merge(table.to_pandas(), on=["src", "dst", "id"])
    assert len(joined) == len(table) == EDGES
    tested = joined[joined.split1 == "test"]
    assert trained.accuracy("test") == pytest.approx((tested.prediction == tested.label).mean())

    inferred = cleave.infer(trained.folder)
    assert not list(tmp_path.glob("run-*/results/embeddings.parquet"))
    again = pd.read_parquet(inferred.folder / "predictions.parquet").set_index("id").loc[tested.id]
    np.testing.assert_allclose(np.stack(again.logits), np.stack(tested.logits), atol=1e-4)
