"""Predictions with changes that are not stored, for every task, and on workers that fail."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from client import ENDLESS, Client
from clusters import ServedCluster
from faults import metric
from noise import given_splits, random_edges, vertices, write_dataset
from processes import ANY_PORT, grpcurl
from test_append import Plain
from test_time import SAGE, dataset_of, plain_logits, timed_graph

CLOSE = {"rtol": 0, "atol": 1e-4}
STORED_LOADS = 'cleave_serving_loads_total{graph="stored"}'
UPLOADS = 'cleave_rpc_calls_total{code="OK",method="cleave.v1.PredictionService/UploadModel"}'


def predicted(client, name, *arguments):
    return np.array([row[name] for row in client.json("predict", *arguments)["predictions"]])


def versions(client, name):
    (dataset,) = (own for own in client.json("datasets") if own["name"] == name)
    return dataset["version"], dataset["stored_bytes"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One worker for jobs, and one that is kept for serving."""
    with ServedCluster(tmp_path_factory.mktemp("served")) as cluster:
        cluster.start("coordinator", "--metrics", ANY_PORT)
        cluster.start("store")
        cluster.start("worker-jobs", "--with-sampler")
        cluster.start("worker-kept", "--with-sampler", "--serve-only", "--metrics", ANY_PORT)
        yield cluster


@pytest.fixture
def caller(served, tmp_path):
    client = Client(tmp_path, served.address)
    yield client
    served.heal()
    client.cancel_unfinished()


@pytest.fixture(scope="module")
def model(served, dataset, tmp_path_factory):
    """The results of a job on `dataset`, with its `id`."""
    client = Client(tmp_path_factory.mktemp("model"), served.address)
    job = client.submit(dataset, model={"type": "gcn"})
    results = client.finish(job)
    results.id = job
    return results


def test_changes_give_what_an_append_and_infer_give(served, caller, model, graph, dataset):
    def rise():
        return metric(served, "coordinator", STORED_LOADS)

    caller.run("import", dataset, "--name", "tried")
    flags = ("--model", model.id, "--dataset", "tried")
    unchanged = predicted(caller, "logits", *flags, *graph.ids)
    stored, loads = versions(caller, "tried"), rise()

    # Each adds, replaces and removes vertices and edges of its own.
    plains = [Plain(graph) for _ in range(3)]
    folders = [
        plain.change(np.random.default_rng(seed), caller.folder / str(seed))
        for seed, plain in enumerate(plains)
    ]

    def ask(plain, folder):
        return predicted(caller, "logits", *flags, "--with", folder, *plain.rows)

    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(ask, plains, folders))
    np.testing.assert_array_equal(predicted(caller, "logits", *flags, *graph.ids), unchanged)
    assert (versions(caller, "tried"), rise()) == (stored, loads)

    for index, (plain, folder, answer) in enumerate(zip(plains, folders, answers, strict=True)):
        name = f"appended-{index}" if index else "tried"
        caller.run("import", dataset, "--name", name)
        assert caller.json("append", name, folder)["version"] == 2
        inferred = caller.infer(model.id, "--dataset", name)
        np.testing.assert_allclose(answer, inferred.column("logits", list(plain.rows)), **CLOSE)


def test_bad_changes_are_refused_as_an_append_refuses_them(caller, model, graph, dataset):
    caller.run("import", dataset, "--name", "refusing")
    (caller.folder / "changes").mkdir()
    (caller.folder / "changes/edges.csv").write_text(f"src,dst\n{graph.ids[0]},1\n")
    flags = ("--model", model.id, "--dataset", "refusing", "--with", "changes")
    refusal = caller.json("predict", *flags, graph.ids[0], status=2)
    assert refusal == caller.json("append", "refusing", "changes", status=2)


def test_a_request_for_the_latest_version_sees_each_append(caller, model, graph, dataset):
    def ask(vertex):
        config = {"dataset": {"name": "growing"}}
        request = {"model_job_id": model.id, "ids": [str(vertex)], "config": config}
        flags = ["-plaintext", "-d", json.dumps(request)]
        reply = json.loads(
            grpcurl(caller.server, "cleave.v1.PredictionService/Predict", flags=flags)
        )
        return int(reply["dataset"]["version"]), reply["predictions"][0]["logits"]

    caller.run("import", dataset, "--name", "growing")
    assert ask(graph.ids[1])[0] == 1
    plain, random = Plain(graph), np.random.default_rng(0)
    for version in (2, 3):
        earlier = set(plain.rows)
        caller.run("append", "growing", plain.change(random, caller.folder / str(version)))
        # An id that the earlier version lacks, and then one that it has.
        vertex = min(set(plain.rows) - earlier if version == 2 else set(plain.rows) & earlier)
        read, logits = ask(vertex)
        assert read == version
        expected = predicted(caller, "logits", "--model", model.id, "--dataset", "growing", vertex)
        np.testing.assert_allclose(logits, expected[0], **CLOSE)


def test_a_folders_model_is_sent_once_and_again_after_a_restart(served, caller, model, graph):
    def check(_=None):
        answer = predicted(caller, "logits", "--model", model.folder, graph.ids[1])
        np.testing.assert_allclose(answer[0], model.column("logits", graph.ids)[1], **CLOSE)

    check()
    served.restart("coordinator")
    for _ in range(3):
        check()
    assert metric(served, "coordinator", UPLOADS) == 1
    answered = 'cleave_serving_calls_total{method="predict",outcome="answered"}'
    assert metric(served, "coordinator", answered) == 3
    assert metric(served, "coordinator", 'cleave_serving_seconds_count{method="predict"}') == 3

    name = caller.status(model.id)["dataset"]
    digest = hashlib.sha256(model.model_file.read_bytes()).hexdigest()
    request = {"model_sha256": digest, "ids": [str(graph.ids[1])]}
    flags = ["-plaintext", "-d", json.dumps(request | {"config": {"dataset": {"name": name}}})]
    reply = json.loads(grpcurl(caller.server, "cleave.v1.PredictionService/Predict", flags=flags))
    expected = model.column("logits", graph.ids)[1]
    np.testing.assert_allclose(reply["predictions"][0]["logits"], expected, **CLOSE)


def test_a_kept_worker_answers_while_jobs_wait(served, caller, model, graph, dataset):
    kept = {worker["name"]: worker["serve_only"] for worker in caller.json("workers")}
    assert kept == {"worker-jobs": False, "worker-kept": True}
    running, waiting = (caller.submit(dataset, **ENDLESS) for _ in range(2))
    caller.wait_for_steps(running)
    answer = predicted(caller, "logits", "--model", model.id, *graph.ids)
    np.testing.assert_allclose(answer, model.column("logits", graph.ids), **CLOSE)
    assert caller.status(waiting)["state"] == "queued"
    assert metric(served, "worker-kept", "cleave_worker_steps_total") == 0


@pytest.mark.parametrize("harm", ["kill", "freeze"])
def test_no_call_fails_when_its_worker_does(served, caller, model, graph, harm):
    arguments = ("--model", model.id, *graph.ids[:3])
    expected = predicted(caller, "logits", *arguments)
    getattr(served.daemons["worker-kept"], harm)()
    for _ in range(2):
        np.testing.assert_array_equal(predicted(caller, "logits", *arguments), expected)


def test_a_link_model_embeds_the_type_that_is_named(cleave, shop, shop_dataset):
    job = cleave.submit(shop_dataset, task="link_prediction", train={"epochs": 1})
    cleave.run("watch", job)
    inferred = cleave.infer(job)
    for name, ids in shop.ids.items():
        answer = predicted(cleave, "embedding", "--model", job, "--type", name, *ids)
        np.testing.assert_allclose(
            answer, inferred.column("embedding", [*map(str, ids)], name), **CLOSE
        )
    for flags, error in (
        ((), "name that of the ids with --type: 'brand'"),
        (("--type", "shop"), "no vertex type 'shop'"),
    ):
        assert error in cleave.run("predict", "--model", job, *flags, 1, status=2).stderr


def test_times_are_checked(caller, model):
    for times, error in (
        (["2024-01-31"], "this model is not temporal"),
        (["yesterday"], "'yesterday' is not an integer or a time"),
        ([1, 2], "3 ids and 2 times"),
    ):
        flags = [f"--at={time}" for time in times]
        assert error in caller.run("predict", "--model", model.id, *flags, 1, 2, 3, status=2).stderr


def test_a_vertex_is_predicted_at_any_times(cleave):
    nodes, edges = timed_graph(np.random.default_rng(0))
    results = cleave.train(
        dataset_of(cleave, nodes, edges),
        model=SAGE | {"edge_ages": False},
        sampler={"type": "neighbor"},
    )

    def expected(vertex, time):
        return plain_logits(nodes, edges, results, at=[(vertex, time)])[0]

    early, other = np.argsort(nodes["time"])[:2]
    asked = [(early, 90), (other, 40), (early, 20), (early, 90)]
    flags = [f"--at={time}" for _, time in asked]
    ids = [1000 + vertex for vertex, _ in asked]
    rows = cleave.json("predict", "--model", results.folder, *flags, *ids)["predictions"]
    assert [(row["id"] - 1000, row["time"]) for row in rows] == asked
    wanted = [expected(*pair) for pair in asked]
    np.testing.assert_allclose([row["logits"] for row in rows], wanted, **CLOSE)
    # One time serves all ids, and a date is seconds since 1970.
    flags = ("--model", results.folder, "--at", "1970-01-01T00:00:40")
    answer = predicted(cleave, "logits", *flags, *ids[:2])
    np.testing.assert_allclose(answer, [expected(early, 40), wanted[1]], **CLOSE)

    late = np.argmax(nodes["time"])
    start, flags = nodes["time"][late], ("predict", "--model", results.folder, 1000 + late)
    cleave.run(*flags, f"--at={start}")
    refused = cleave.run(*flags, f"--at={start - 1}", status=2).stderr
    assert f"at {start - 1} (--at), but exists only from {start}" in refused


def test_with_a_table_of_targets_the_default_time_is_the_present(cleave):
    random = np.random.default_rng(0)
    nodes = vertices(random, 40, width=3)
    edges = random_edges(random, nodes["id"], 300) | {"time": random.permutation(300)}
    folder = dataset_of(cleave, nodes, edges)
    targets = {"id": np.tile(nodes["id"], 3), "time": np.repeat([100, 200, 250], 40)}
    targets["label"] = random.integers(2, size=120)
    pq.write_table(pa.table(targets), folder / "targets.parquet")
    with (folder / "dataset.yaml").open("a") as manifest:
        manifest.write("\ntargets: {file: targets.parquet}\n")
    results = cleave.train(folder, model=SAGE)

    rows = pq.read_table(results.folder / "predictions.parquet").to_pylist()
    arguments = ["--model", results.folder, *(row["id"] for row in rows)]
    answer = predicted(cleave, "logits", *arguments, *(f"--at={row['time']}" for row in rows))
    np.testing.assert_allclose(answer, [row["logits"] for row in rows], **CLOSE)
    np.testing.assert_array_equal(
        predicted(cleave, "logits", *arguments), predicted(cleave, "logits", *arguments, "--at=299")
    )

    # A later target moves the default for its own vertex only.
    later = cleave.folder / "later"
    later.mkdir()
    pair = nodes["id"][:2]
    (later / "targets.csv").write_text(f"id,time\n{pair[0]},350\n{pair[0]},900\n")
    arguments = ["--model", results.folder, *pair]
    answer = predicted(cleave, "logits", *arguments, "--with", later)
    expected = predicted(cleave, "logits", *arguments, "--at=900", "--at=299")
    np.testing.assert_allclose(answer, expected, **CLOSE)
    assert not np.allclose(answer[0], predicted(cleave, "logits", *arguments)[0], **CLOSE)


@pytest.mark.parametrize(
    ("task", "timed"), [("edge_classification", True), ("edge_regression", False)]
)
def test_pairs_give_what_infer_gives_their_edges(cleave, task, timed):
    random = np.random.default_rng(0)
    nodes = vertices(random, 60, width=4)
    edges = random_edges(random, nodes["id"], 400)
    cause = random.normal(size=400).astype("f")
    labels = np.where(cause > 0, "yes", "no") if task == "edge_classification" else 500 + 40 * cause
    edges |= {"amount": cause, "label": labels, "split": given_splits(random, 400)}
    if timed:
        edges |= {"time": random.permutation(400)}
        del edges["split"]
    folder = write_dataset(cleave.folder / "graph", [{"file": nodes}], [{"file": edges}])
    cleave.run("import", folder, "--name", task)
    job = cleave.submit(task, task=task)
    cleave.run("watch", job)

    # From a new vertex, and beside a stored edge.
    pairs = [
        (2000, 1000),
        *zip(edges["src"][:30].tolist(), edges["dst"][:30].tolist(), strict=True),
    ]
    new = dict(zip(("src", "dst"), np.array(pairs[:2]).T, strict=True)) | {"amount": cause[-2:]}
    new |= {"time": [500, 501]} if timed else {}
    arrival = vertices(random, 1, width=4) | {"id": [2000]}
    changes = write_dataset(cleave.folder / "changes", [{"file": arrival}], [{"file": new}])
    ids = np.ravel(pairs).tolist()
    answer = cleave.json("predict", "--model", job, "--with", changes, *ids)["predictions"]
    assert [(row["src"], row["dst"]) for row in answer] == [*pairs[:2], *pairs[1:]]

    if timed:
        assert [row["time"] for row in answer[:3]] == [500, edges["time"][0], 501]

    cleave.run("append", task, changes)
    table = pq.read_table(cleave.infer(job, "--dataset", task).folder / "predictions.parquet")
    name = "logits" if task == "edge_classification" else "prediction"

    def values(rows, pair):
        return sorted(row[name] for row in rows if (row["src"], row["dst"]) == pair)

    for pair in pairs:
        np.testing.assert_allclose(
            values(answer, pair), values(table.to_pylist(), pair), rtol=1e-6, atol=1e-4
        )
    assert "in pairs" in cleave.run("predict", "--model", job, 1000, status=2).stderr
    error = cleave.run("predict", "--model", job, 1000, 1000, status=2).stderr
    assert "no edge to predict from '1000' to '1000'" in error
