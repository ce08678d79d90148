"""`cleave append`: new versions, and the jobs, layouts and models that meet them."""

import csv
import dataclasses
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import graphs
import pyg
from client import Client, assert_identical
from faults import LONG_JOB, SAME_TWO, held_at_step

CHANGES = """\
nodes: [{file: gone.parquet, remove: true}, {file: nodes.parquet}]
edges: [{file: cut.parquet, remove: true}, {file: edges.parquet}]
"""


class Plain:
    """The same graph as a dictionary of vertices and a list of edges."""

    def __init__(self, graph):
        self.rows = dict(
            zip(
                graph.ids, zip(graph.features, graph.labels, graph.splits, strict=True), strict=True
            )
        )
        self.edges = [tuple(edge) for edge in np.array(graph.ids)[graph.edges].T.tolist()]

    def graph(self):
        position = {vertex: row for row, vertex in enumerate(self.rows)}
        features, labels, splits = map(np.array, zip(*self.rows.values(), strict=True))
        edges = np.array([[position[end] for end in edge] for edge in self.edges]).T
        return graphs.Graph(list(self.rows), features, labels, splits, edges)

    def change(self, random, folder):
        """Makes random changes, and writes them. Some ids that went earlier come back."""
        gone = set(random.choice(list(self.rows), 8).tolist())
        cut = {self.edges[index] for index in random.integers(len(self.edges), size=20)}
        written = set((random.integers(640, size=40) * 37 - 500).tolist()) - gone
        self.rows = {vertex: row for vertex, row in self.rows.items() if vertex not in gone}
        self.edges = [
            edge for edge in self.edges if edge not in cut and not gone.intersection(edge)
        ]
        for vertex in written:
            features = random.normal(size=19).astype(np.float32)
            self.rows[vertex] = (
                features,
                random.choice(graphs.CLASSES),
                random.choice(["train", "test"]),
            )
        added = random.choice(list(self.rows), (100, 2)).tolist()
        self.edges += map(tuple, added)

        features, labels, splits = zip(*(self.rows[vertex] for vertex in written), strict=True)
        tables = {
            "gone": {"id": list(gone)},
            "nodes": {"id": list(written), "features": features, "label": labels, "split": splits},
            "cut": dict(zip(("src", "dst"), zip(*cut, strict=True), strict=True)),
            "edges": dict(zip(("src", "dst"), zip(*added, strict=True), strict=True)),
        }
        folder.mkdir()
        for name, columns in tables.items():
            pq.write_table(
                pa.table({key: list(own) for key, own in columns.items()}),
                folder / f"{name}.parquet",
            )
        (folder / "dataset.yaml").write_text(CHANGES)
        return folder


def described(client, name):
    (dataset,) = (own for own in client.json("datasets") if own["name"] == name)
    return dataset


def test_random_appends_with_kills_match_a_plain_graph(two_pairs, harmful, graph, dataset):
    random = np.random.default_rng(0)
    plain = Plain(graph)
    harmful.run("import", dataset, "--name", "killed")
    for version in range(2, 9):
        changes = plain.change(random, harmful.folder / str(version))
        with harmful.start("append", "killed", changes) as appending:
            time.sleep(random.uniform(0.02, 0.15))
            two_pairs.restart("store")
            acknowledged = appending.wait() == 0
        if not acknowledged and described(harmful, "killed")["version"] < version:
            harmful.run("append", "killed", changes)
        stored = described(harmful, "killed")
        counts = (
            stored["version"],
            stored["vertex_types"][0]["count"],
            stored["edge_types"][0]["count"],
        )
        assert counts == (version, len(plain.rows), len(plain.edges))
        expected = plain.graph()
        results = harmful.train("killed", model={"type": "gcn"}, parallel={"workers": 2})
        pyg.assert_reproduces_logits(expected, results)
        correct = results.column("prediction", expected.ids) == expected.labels
        assert results.accuracy("test") == pytest.approx(correct[expected.splits == "test"].mean())


def test_a_running_job_keeps_its_version(two_pairs, harmful, graph, dataset, long_run):
    harmful.run("import", dataset, "--name", "moving")
    job = harmful.submit("moving", parallel=SAME_TWO, **LONG_JOB)
    with held_at_step(two_pairs, harmful, job, 20):
        changes = Plain(graph).change(np.random.default_rng(1), harmful.folder / "changes")
        assert harmful.json("append", "moving", changes)["version"] == 2
        two_pairs.restart("worker-1")
    assert_identical(harmful.finish(job), long_run)


@pytest.mark.parametrize("budget", [(), ("--memory", "20MiB")])
def test_a_layout_is_updated_and_keeps_its_balance(cleave, tmp_path, budget):
    mesh = graphs.mesh(200)
    ids = np.array(mesh.ids)
    is_new = np.random.default_rng(2).random(len(ids)) < 0.03
    joins = is_new[mesh.edges].any(0)
    for name, rows, edges in (("old", ~is_new, ~joins), ("new", is_new, joins)):
        folder = dataclasses.replace(mesh, edges=mesh.edges[:, edges]).write(tmp_path / name)
        pq.write_table(
            pq.read_table(folder / "nodes.parquet").filter(rows), folder / "nodes.parquet"
        )

    def partition(dataset):
        report = cleave.json("partition", dataset, "--parts", 4, "--out", "parts.csv", *budget)
        with (cleave.folder / "parts.csv").open() as file:
            return report, {row["id"]: row["part"] for row in csv.DictReader(file)}

    cleave.run("import", tmp_path / "old", "--name", "mesh")
    _, before = partition("mesh")
    cleave.run("append", "mesh", tmp_path / "new")
    report, after = partition("mesh")
    cleave.run("import", mesh.write(tmp_path / "whole"), "--name", "whole-mesh")
    fresh, _ = partition("whole-mesh")
    assert len(after) == len(ids)
    assert np.mean([after[vertex] != part for vertex, part in before.items()]) < 0.02
    assert report["vertex_balance"] <= 1.05
    assert report["edge_cut"] < 1.5 * fresh["edge_cut"]
    assert partition("mesh")[1] == after


def test_a_job_starts_from_an_earlier_ones_weights(cleave, shop, shop_dataset, tmp_path):
    cleave.run("import", shop_dataset, "--name", "growing")
    job = {"model": {"type": "rgcn"}, "parallel": {"workers": 2}}
    first = cleave.submit("growing", **job)
    earlier = cleave.finish(first)
    (tmp_path / "bought.csv").write_text(f"src,dst,type\nann,{shop.ids['item'][0]},bought\n")
    (tmp_path / "dataset.yaml").write_text("edges: {file: bought.csv}\n")
    cleave.run("append", "growing", tmp_path)

    weights = load_file(earlier.model_file)
    for start in (first, f"../{earlier.folder.relative_to(cleave.folder)}"):
        results = cleave.train("growing", train={"epochs": 0, "seed": 5, "init_from": start}, **job)
        later = load_file(results.model_file)
        assert len(later["embeddings.user.weight"]) == len(shop.ids["user"]) + 1
        for name, values in weights.items():
            np.testing.assert_array_equal(later[name][: len(values)], values)
    logits = cleave.infer(first, "--dataset", "growing").column("logits", shop.ids["item"], "item")
    assert np.abs(logits - earlier.column("logits", shop.ids["item"], "item"))[0].max() > 1e-4
    wider = cleave.job_file(
        "growing", model={"type": "rgcn", "hidden": 8}, train={"init_from": first}
    )
    assert "has the shape" in cleave.run("submit", wider, status=2).stderr


def test_a_model_larger_than_a_message_is_started_from_and_served(cleave, tmp_path):
    ids = np.arange(70_000)
    pq.write_table(pa.table({"src": ids, "dst": (ids + 1) % len(ids)}), tmp_path / "edges.parquet")
    job = {"task": "link_prediction", "model": {"hidden": 4, "embedding": 256}}
    job["eval"] = {"max_edges": 10}
    first = cleave.submit(tmp_path, train={"max_steps": 2}, **job)
    earlier = cleave.finish(first)
    assert earlier.model_file.stat().st_size > 64 << 20
    for start in (first, str(earlier.folder)):
        later = cleave.train(tmp_path, train={"epochs": 0, "seed": 5, "init_from": start}, **job)
        assert later.model_file.read_bytes() == earlier.model_file.read_bytes()
    inferred = cleave.infer(earlier.folder).column("embedding", ids.tolist())
    assert inferred.shape == (len(ids), 4)
    assert inferred.std(0).max() > 0
    for model in (first, earlier.folder):
        (row,) = cleave.json("predict", "--model", model, 7)["predictions"]
        np.testing.assert_allclose(row["embedding"], inferred[7], atol=1e-4)


def test_feature_columns_are_matched_by_name(cleave, tmp_path):
    def write(name, header, rows):
        (tmp_path / name).mkdir()
        (tmp_path / name / "nodes.csv").write_text("\n".join([header, *rows]))
        (tmp_path / name / "edges.csv").write_text("src,dst\n" + ("" if name == "new" else "0,1"))
        return tmp_path / name

    rows = [f"{vertex},{vertex % 2},{vertex**2 % 20},7" for vertex in range(20)]
    cleave.run("import", write("old", "id,label,x,y", rows), "--name", "columns")
    model = ("--model", cleave.train("columns").folder)
    cleave.run("append", "columns", write("new", "id,Y,X", ["20,7,5"]))
    old, new = cleave.json("predict", *model, 5, 20)["predictions"]
    assert new["logits"] == old["logits"]

    marked = write("marked", "id,remove", ["3,true"])
    assert "removes nothing" in cleave.run("append", "columns", marked, status=2).stderr
    job = cleave.job_file("columns", task="link_prediction", train={"init_from": str(model[1])})
    assert "another task" in cleave.run("submit", job, status=2).stderr


def test_labels_alone_can_change_without_a_server(tmp_path, graph, dataset):
    client = Client(tmp_path)
    client.run("import", dataset, "--name", "relabelled")
    (tmp_path / "nodes.csv").write_text(f"ID,Label\n{graph.ids[0]},aardvark\n{graph.ids[1]},\n")
    (found,) = client.json("append", "relabelled", tmp_path)["vertex_types"]
    assert (found["classes"], found["labelled"]) == (["aardvark", *graphs.CLASSES], 599)
    assert "there is no dataset 'other'" in client.run("append", "other", tmp_path, status=2).stderr
