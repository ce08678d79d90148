"""`cleave infer` gives a plain whole-graph pass's values, whichever way it runs."""

import dataclasses
import re
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import graphs
import pyg
from client import EVERY_MODEL, Client, overrides
from faults import held_at, metric

WAYS = [(strategy, workers) for strategy in ("halo", "layerwise") for workers in (1, 3)]
INFERRED = "cleave_worker_inferred_vertices_total"


@pytest.fixture(scope="module")
def trained(cluster, dataset, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("trained"), cluster.address)
    return client.train(dataset, model={"layers": 3}, sampler={"fanouts": [4, 3, 2]})


@pytest.fixture(scope="module")
def mesh():
    return graphs.mesh(150)


@pytest.fixture(scope="module")
def mesh_dataset(mesh, tmp_path_factory):
    return mesh.write(tmp_path_factory.mktemp("mesh"))


@pytest.fixture(scope="module")
def slow_model(cluster, dataset, tmp_path_factory):
    """Its embeddings take long enough to store that a fault can land between two parts."""
    client = Client(tmp_path_factory.mktemp("slow"), cluster.address)
    return client.train(dataset, model={"hidden": 2048})


def expected_of(graph, results):
    return pyg.logits_and_embeddings(pyg.load_model(graph, results), graph)


def check_every_way(cleave, graph, dataset, model, layers, ways=WAYS):
    job = {"model": EVERY_MODEL[model] | {"layers": layers}, "sampler": {"fanouts": [4] * layers}}
    source = cleave.train(dataset, eval={"every": 0}, train={"max_steps": 5}, **job)
    expected = expected_of(graph, source)
    for strategy, workers in ways:
        results = cleave.infer(source.folder, infer__strategy=strategy, parallel__workers=workers)
        pyg.assert_inferred(graph, results, expected)
        assert results.report["inference"]["strategy"] == strategy
        shares = [worker["vertices"] for worker in results.report["inference"]["workers"]]
        assert (len(shares), sum(shares)) == (workers, len(graph.ids))


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_both_strategies_match_pyg_on_an_awkward_graph(cleave, graph, dataset, model):
    check_every_way(cleave, graph, dataset, model, 3, [("halo", 3), ("layerwise", 3)])


@pytest.mark.parametrize("layers", [2, 3])
@pytest.mark.parametrize("model", EVERY_MODEL)
@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_every_way_matches_pyg_on_real_graphs(cleave, cora, name, model, layers):
    folder = cora.parent / name
    check_every_way(cleave, graphs.read(folder), folder, model, layers)


def test_samplers_in_processes_of_their_own_serve_both(separate_cluster, tmp_path, graph, dataset):
    client = Client(tmp_path, separate_cluster.address)
    check_every_way(client, graph, dataset, "gcn", 2, [("halo", 2), ("layerwise", 2)])


def test_a_newer_graph_needs_no_labels(cleave, graph, trained, tmp_path):
    newer = dataclasses.replace(
        graph,
        ids=[f"é{vertex}" for vertex in graph.ids],
        labels=[None] * 600,
        edges=graph.edges[:, ::2],
    )
    results = cleave.infer(trained.folder, "--dataset", newer.write(tmp_path / "newer"))
    logits, _ = expected = expected_of(newer, trained)
    pyg.assert_inferred(newer, results, expected)
    assert (
        results.column("prediction", newer.ids).tolist()
        == graphs.CLASSES[logits.argmax(1)].tolist()
    )
    assert "train" not in results.job


def test_a_jobs_id_serves_and_so_does_no_server(cleave, serverless, graph, dataset):
    job = cleave.submit(dataset)
    source = cleave.finish(job)
    queued = cleave.run("infer", "--model", job, "--detach").stdout.strip()
    results = cleave.finish(queued)
    np.testing.assert_array_equal(
        results.column("logits", graph.ids), source.column("logits", graph.ids)
    )
    assert (cleave.status(queued)["kind"], cleave.status(queued)["step"]) == ("infer", 600)

    alone = serverless.infer(source.folder, "--dataset", dataset, infer__embeddings="none")
    np.testing.assert_array_equal(
        alone.column("logits", graph.ids), source.column("logits", graph.ids)
    )
    assert not (alone.folder / "embeddings.parquet").exists()


@pytest.mark.parametrize("kind", pyg.ARCHITECTURES)
def test_weights_saved_from_pyg_are_recognised(cleave, graph, dataset, tmp_path, kind):
    torch.manual_seed(0)
    extra = {"gat": {"heads": 2}, "gin": {"eps": 0.25}}.get(kind, {})
    model = pyg.ARCHITECTURES[kind](19, 12, 2, 3, **extra)
    save_file(model.state_dict(), tmp_path / "own.safetensors")
    results = cleave.infer(tmp_path / "own.safetensors", "--dataset", dataset)
    pyg.assert_inferred(graph, results, pyg.logits_and_embeddings(model.double(), graph))
    assert results.report["classes"] == [0, 1, 2]


def test_what_pygs_weights_do_not_show_can_be_said(cleave, graph, dataset, tmp_path):
    torch.manual_seed(0)
    model = pyg.ARCHITECTURES["sage"](19, 12, 2, 3, aggr="max")
    save_file(model.state_dict(), tmp_path / "max.safetensors")
    layer = ("--set", "model.type=custom", "--set", "model.layer={aggregation: max}")
    results = cleave.infer(tmp_path / "max.safetensors", "--dataset", dataset, *layer)
    pyg.assert_inferred(graph, results, pyg.logits_and_embeddings(model.double(), graph))


def test_auto_measures_the_halos_and_says_what_it_chose(cleave, trained, mesh, mesh_dataset):
    dense = cleave.infer(trained.folder, parallel__workers=2)
    assert re.fullmatch(
        r"layerwise: the halos of 16 parts add \d+% to the work", dense.report["decisions"][0]
    )
    sparse = cleave.infer(trained.folder, "--dataset", mesh_dataset, parallel__workers=2)
    assert sparse.report["decisions"][0].startswith("halo: ")
    assert sparse.report["inference"]["strategy"] == "halo"
    pyg.assert_inferred(mesh, sparse, expected_of(mesh, trained))


@pytest.mark.parametrize(("strategy", "workers"), [("halo", 1), ("layerwise", 1), ("layerwise", 2)])
def test_a_small_budget_pages_and_gives_the_same_values(cleave, mesh, tmp_path, strategy, workers):
    wide = dataclasses.replace(mesh, features=np.tile(mesh.features, 20))
    cleave.run("import", wide.write(tmp_path / "wide"), "--name", "wide-mesh")
    source = cleave.train("wide-mesh", model={"hidden": 64}, eval={"every": 0})
    results = cleave.infer(
        source.folder,
        infer__strategy=strategy,
        parallel__workers=workers,
        resources__memory="40MiB",
    )
    assert "features are paged" in " ".join(results.report["decisions"])
    pyg.assert_inferred(wide, results, expected_of(wide, source))


@pytest.mark.parametrize("strategy", ["halo", "layerwise"])
@pytest.mark.parametrize("victim", ["worker-0", "store"])
def test_a_crash_costs_no_stored_part(
    two_pairs, harmful, slow_model, mesh, mesh_dataset, strategy, victim
):
    settings = overrides(infer__strategy=strategy, resources__memory="150MiB", infer__parts=64)
    flags = ["--model", slow_model.folder, "--dataset", mesh_dataset, "--detach", *settings]
    job = harmful.run("infer", *flags).stdout.strip()
    with held_at(two_pairs, harmful, job, lambda s: s["checkpoint_step"] > 0, "a stored part"):
        stored = harmful.status(job)["checkpoint_step"]
        two_pairs.daemons[victim].kill()
    two_pairs.heal()
    results = harmful.finish(job)

    pyg.assert_inferred(mesh, results, expected_of(mesh, slow_model))
    resumed = results.report["inference"]["resumed_vertices"]
    assert 0 < stored <= resumed < len(mesh.ids)
    assert results.report["inference"]["workers"][0]["vertices"] == len(mesh.ids) - resumed


def test_a_cancelled_job_goes_on_where_it_stopped(
    two_pairs, harmful, slow_model, mesh, mesh_dataset
):
    flags = [
        "--dataset",
        mesh_dataset,
        "--detach",
        *overrides(infer__strategy="halo", infer__parts=64),
    ]
    job = harmful.run("infer", "--model", slow_model.folder, *flags).stdout.strip()
    with held_at(two_pairs, harmful, job, lambda s: s["checkpoint_step"] > 0, "a stored part"):
        harmful.run("cancel", job)
    harmful.run("resume", job)
    results = harmful.finish(job)
    assert results.report["inference"]["resumed_vertices"] > 0
    pyg.assert_inferred(mesh, results, expected_of(mesh, slow_model))
    assert metric(two_pairs, "worker-0", INFERRED) > 0
    harmful.run("delete", "--job", job)
    assert "there is no job" in harmful.run("download", job, status=2).stderr


def test_what_does_not_fit_is_refused_with_its_cause(cleave, graph, trained, tmp_path):
    def refusal(*flags, model=trained.folder):
        return cleave.run("infer", "--model", model, *flags, status=2).stderr

    narrow = dataclasses.replace(graph, features=graph.features[:, :7]).write(tmp_path / "narrow")
    assert "19 features, and the dataset has it as a vector of 7" in refusal("--dataset", narrow)
    assert "[24, 19], not [8, 19]" in refusal("--set", "model.hidden=8")
    assert "has no place" in refusal("--set", "model.type=gcn")
    assert "one of: auto, halo, layerwise" in refusal("--set", "infer.strategy=halos")
    assert "in place of parallel.mode" in refusal("--set", "parallel.mode=data")
    assert "trains nothing" in refusal("--set", "train.epochs=3")
    assert "would replace the model's own" in refusal("--out", trained.folder)
    assert "there is no job" in refusal(model="job-000000000000")

    torch.save({"weight": torch.ones(2)}, tmp_path / "model.pt")
    assert "safetensors.torch.save_file" in refusal(model=tmp_path / "model.pt")
    save_file({"encoder.weight": torch.ones(2)}, tmp_path / "other.safetensors")
    assert "'encoder.weight'" in refusal(model=tmp_path / "other.safetensors")
    save_file({"convs.0.bias": torch.ones(10**12, 0)}, tmp_path / "empty.safetensors")
    assert "convs.0.bias has a dimension of 0" in refusal(model=tmp_path / "empty.safetensors")
    shutil.copy(trained.model_file, tmp_path / "bare.safetensors")
    assert "--dataset is required" in refusal(model=tmp_path / "bare.safetensors")
    save_file(load_file(trained.model_file), tmp_path / "unencoded.safetensors")
    said = refusal("--dataset", narrow, model=tmp_path / "unencoded.safetensors")
    assert "takes 19 features, but the dataset has 7" in said
    assert "[24, 19], not [24, 7]" in said
    assert not (tmp_path / "results").exists()
