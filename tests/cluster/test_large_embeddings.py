"""Learned embeddings stay with their owners, and are paged, without changing the result."""

import contextlib
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.numpy import load_file, save_file
from torch_geometric.nn import GraphSAGE

from bench.budget import byte_size
from client import Client, Results, assert_same_losses
from clusters import ServedCluster
from processes import wait_until

# The table is larger than one of the blocks in which the coordinator keeps a model.
VERTICES, WIDTH, HIDDEN = 9000, 250, 8
NAME = "featureless"
JOB = {
    "task": "link_prediction",
    "model": {"type": "sage", "layers": 2, "hidden": HIDDEN, "embedding": WIDTH, "dropout": 0.0},
    "link": {"negatives": 1},
    "sampler": {"fanouts": [2, 2]},
    "train": {"epochs": 1, "max_steps": 8, "batch_size": 32, "lr": 0.003, "checkpoint_seconds": 0},
    "eval": {"metric": "mrr", "max_edges": 40},
}


def on(workers):
    return {"parallel": {"workers": workers, "partitioner": "hash", "shares": "even"}}


def unevaluated(**train):
    return JOB | {"train": JOB["train"] | {"epochs": 10**6} | train, "eval": {"every": 0}}


@pytest.fixture(scope="module")
def edges():
    return np.random.default_rng(0).integers(VERTICES, size=(2, 2 * VERTICES))


@pytest.fixture(scope="module")
def folder(edges, tmp_path_factory):
    folder = tmp_path_factory.mktemp(NAME)
    pq.write_table(pa.table({"id": np.arange(VERTICES)}), folder / "nodes.parquet")
    pq.write_table(pa.table({"src": edges[0], "dst": edges[1]}), folder / "edges.parquet")
    return folder


@pytest.fixture(scope="module")
def unpaged(folder, cluster, tmp_path_factory):
    """The results of one worker without a budget. It also imports the dataset."""
    client = Client(tmp_path_factory.mktemp("unpaged"), cluster.address)
    client.run("import", folder, "--name", NAME)
    return client.train(NAME, **JOB)


def least_budget(client, *command):
    refused = client.run(*command, "--set", "resources.memory=1MiB", status=2)
    return re.search(r"needs an estimated (\w+)", refused.stderr)[1]


def table_of(results):
    (table,) = (v for k, v in load_file(results.model_file).items() if k.startswith("embeddings."))
    return table


def outputs_of(results):
    return results.column("embedding", range(VERTICES))


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_paging_and_sharding_change_no_result(cleave, unpaged, workers):
    job = JOB | on(workers)
    budget = least_budget(cleave, "submit", cleave.job_file(NAME, **job))
    paged = cleave.train(NAME, resources={"memory": budget}, **job)
    decisions = " ".join(paged.report["decisions"])
    for what in ("learned embeddings,", "best values", "outputs", "training edges"):
        assert f"{what} are paged" in decisions

    held = unpaged if workers == 1 else cleave.train(NAME, **job)
    assert "paged" not in " ".join(held.report["decisions"])
    assert paged.losses == held.losses
    assert paged.model_file.read_bytes() == held.model_file.read_bytes()
    assert_same_losses(paged.losses, unpaged.losses)
    # Adam turns a gradient that is only rounding into a whole step.
    assert np.mean(np.abs(table_of(paged) - table_of(unpaged)) > 1e-4) < 1e-4
    np.testing.assert_allclose(outputs_of(paged), outputs_of(held), atol=1e-5)
    # A candidate that is dropped or repeated moves the ranks below it by a ten-thousandth.
    assert paged.report["metrics"]["test"] == pytest.approx(
        held.report["metrics"]["test"], rel=1e-5
    )


@pytest.mark.parametrize("workers", [1, 3])
def test_inference_within_a_budget_is_pygs_on_the_saved_file(cleave, unpaged, edges, workers):
    flags = ["--set", f"parallel.workers={workers}", "--set", "infer.strategy=layerwise"]
    budget = least_budget(cleave, "infer", "--model", unpaged.folder, *flags)
    inferred = cleave.infer(unpaged.folder, *flags, resources__memory=budget)
    assert "learned embeddings, are paged" in " ".join(inferred.report["decisions"])
    assert inferred.model_file.read_bytes() == unpaged.model_file.read_bytes()

    model = GraphSAGE(WIDTH, HIDDEN, 2).eval()
    weights = load_file(unpaged.model_file)
    model.load_state_dict({k: torch.tensor(v) for k, v in weights.items() if "convs" in k})
    with torch.no_grad():
        expected = model(torch.tensor(table_of(unpaged)), torch.tensor(edges))
    np.testing.assert_allclose(outputs_of(inferred), expected, atol=1e-5)


def test_a_paged_checkpoint_resumes_on_fewer_workers_and_gives_the_model(tmp_path, folder):
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator", "--replacement-wait", 1)
        cluster.start("store")
        for pair in range(2):
            cluster.start(f"worker-{pair}", "--with-sampler")
        cleave = Client(tmp_path, cluster.address)
        cleave.run("import", folder, "--name", NAME)
        endless = unevaluated(max_steps=10**8)
        # Two workers need buffers for their exchange, and one needs more for each vertex.
        files = (cleave.job_file(NAME, **endless, **on(workers)) for workers in (1, 2))
        budget = max((least_budget(cleave, "submit", file) for file in files), key=byte_size)
        job = cleave.submit(NAME, resources={"memory": budget}, **endless, **on(2))
        cleave.wait_for_steps(job)
        cluster.daemons["worker-1"].process.terminate()
        alone = cleave.wait_for(
            job, lambda s: s["step"] > s["resumed_step"] + 3 > 3, "steps on one worker"
        )
        cleave.run("cancel", job)
        cleave.run("download", job, "--out", "cancelled")
        resumed = Results(tmp_path / "cancelled")
        undisturbed = cleave.train(NAME, **unevaluated(max_steps=len(resumed.losses)))
    assert alone["active_workers"] == 1
    assert "best values are paged" in " ".join(resumed.report["decisions"])
    first = alone["resumed_step"]
    np.testing.assert_allclose(
        resumed.losses[first:][:20], undisturbed.losses[first:][:20], rtol=1e-2
    )
    assert np.mean(np.abs(table_of(resumed) - table_of(undisturbed)) > 1e-3) < 1e-3


def test_training_starts_from_a_folders_table_or_a_jobs(cleave, unpaged):
    earlier = cleave.submit(NAME, **unevaluated(max_steps=2), **on(2))
    for start, results in ((str(unpaged.folder), unpaged), (earlier, cleave.finish(earlier))):
        again = cleave.train(NAME, **unevaluated(max_steps=0, init_from=start), **on(3))
        np.testing.assert_array_equal(table_of(again), table_of(results))


def test_the_coordinator_frees_a_table_once_its_job_has_succeeded(tmp_path, folder, unpaged):
    def kept():
        with contextlib.suppress(FileNotFoundError):
            return sum(file.stat().st_size for file in tmp_path.glob("coordinator/**/*.blob"))
        return kept()

    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        cleave = Client(tmp_path, cluster.address)
        cleave.run("import", folder, "--name", NAME)
        job = cleave.submit(NAME, **unevaluated(max_steps=0, init_from=str(unpaged.folder)))
        assert kept() > 8 << 20
        cluster.start("worker-0", "--with-sampler")
        np.testing.assert_array_equal(table_of(cleave.finish(job)), table_of(unpaged))
        wait_until(lambda: kept() < 8 << 20, "the table to be freed")


def test_weights_may_follow_the_table_in_a_file(cleave, unpaged):
    """The safetensors library lays tensors out by name, and so puts an output layer last."""
    model = {"model": JOB["model"] | {"output_layer": True}}
    trained = cleave.train(NAME, **unevaluated(max_steps=2) | model)
    weights = load_file(trained.model_file)
    assert max(weights).startswith("output.")
    save_file(weights, trained.model_file)
    again = cleave.train(NAME, **unevaluated(max_steps=0, init_from=str(trained.folder)) | model)
    np.testing.assert_equal(load_file(again.model_file), weights)


def test_a_table_that_is_damaged_at_its_very_end_is_refused(cleave, unpaged):
    copy = shutil.copytree(unpaged.folder, cleave.folder / "edited")
    weights = load_file(unpaged.model_file)
    (name,) = (own for own in weights if own.startswith("embeddings."))
    weights[name][-1, -1] = np.nan
    save_file(weights, copy / "model.safetensors")
    said = cleave.run("infer", "--model", copy, status=2).stderr
    assert f"{name} has a value that is not finite" in said

    whole = unpaged.model_file.read_bytes()
    (copy / "model.safetensors").write_bytes(whole[:-4])
    assert f"{name} is cut short" in cleave.run("infer", "--model", copy, status=2).stderr
