"""A memory budget changes how a job runs, and not its result. Nor does parallel.mode: auto."""

import dataclasses
import re

import numpy as np
import pytest

import graphs
from client import MODELS, Client, assert_same_losses

JOB = {"sampler": {"fanouts": [10, 10]}, "train": {"epochs": 1, "batch_size": 50}}


@pytest.fixture(scope="module")
def wide():
    """Its features take some megabytes."""
    random = np.random.default_rng(4)
    graph = graphs.labelled(random.integers(4000, size=(2, 80_000)), train=200, val=300, test=3500)
    return dataclasses.replace(graph, features=np.tile(graph.features, 30))


@pytest.fixture(scope="module")
def wide_dataset(wide, cluster, separate_cluster, tmp_path_factory):
    """Its name. It is imported beforehand, since that takes more than the least budget to train."""
    folder = wide.write(tmp_path_factory.mktemp("wide"))
    for server in (cluster, separate_cluster):
        Client(folder, server.address).run("import", folder, "--name", "wide")
    return "wide"


@pytest.fixture
def separate(separate_cluster, tmp_path):
    return Client(tmp_path, separate_cluster.address)


def least_budgets(client, dataset, **job):
    """What the refusal names: for a worker that hosts its sampler, and for one that does not."""
    refused = client.run(
        "submit", client.job_file(dataset, resources={"memory": "1MiB"}, **job), status=2
    )
    return re.search(r"needs an estimated (\w+), or (\w+) with samplers", refused.stderr).groups()


@pytest.mark.parametrize(
    ("model", "workers", "hosted"), [("sage", 1, True), ("gcn", 2, False), ("gat", 3, True)]
)
def test_the_least_budget_gives_the_same_result(
    cleave, separate, wide, wide_dataset, model, workers, hosted
):
    client = cleave if hosted else separate
    job = JOB | {"model": MODELS[model], "parallel": {"workers": workers}}
    expected = client.train(wide_dataset, **job)
    budget = least_budgets(client, wide_dataset, **job)[0 if hosted else 1]
    results = client.train(wide_dataset, resources={"memory": budget}, **job)

    assert expected.report["decisions"] == []
    decisions = " ".join(results.report["decisions"])
    for measure in ("features are paged", "pieces", "a layer at a time"):
        assert measure in decisions
    assert_same_losses(results.losses, expected.losses)
    assert results.counters["sampled_edges"] == expected.counters["sampled_edges"]
    np.testing.assert_allclose(
        results.column("logits", wide.ids), expected.column("logits", wide.ids), atol=1e-3
    )


def test_a_budget_too_small_to_share_fails_the_job_before_its_first_step(cleave, wide_dataset):
    job = JOB | {"model": MODELS["sage"]}
    shared, alone = least_budgets(cleave, wide_dataset, **job)
    submitted = cleave.submit(wide_dataset, resources={"memory": alone}, **job)
    assert f"needs an estimated {shared}" in cleave.run("watch", submitted, status=1).stderr


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_features_train_as_their_values_do(cleave, tmp_path, graph, precision):
    # Both formats hold these exactly.
    coarse = dataclasses.replace(graph, features=np.round(graph.features * 8) / 8)
    expected = cleave.train(coarse.write(tmp_path / "single"))
    folder = coarse.write(tmp_path / "half")
    (folder / "dataset.yaml").write_text(
        f"precision: {precision}\nnodes: {{file: nodes.parquet}}\nedges: {{file: edges.parquet}}\n"
    )
    assert cleave.train(folder).losses == expected.losses
    assert_same_losses(cleave.train(folder, parallel={"workers": 2}).losses, expected.losses)


def test_auto_mode_says_what_it_chose_and_why(cleave, wide_dataset):
    job = JOB | {"parallel": {"workers": 2, "mode": "auto", "partitioner": "hash"}}
    out = cleave.folder / "out"
    said = cleave.run("train", cleave.job_file(wide_dataset, **job), "--out", out).stderr
    assert "data mode: the graph fits each worker" in said

    roomy = cleave.train(wide_dataset, **job)
    budget = least_budgets(cleave, wide_dataset, **job)[0]
    tight = cleave.train(wide_dataset, resources={"memory": budget}, **job)
    assert tight.report["decisions"][0].startswith("split mode: data mode would take")
    assert roomy.counters["bytes_exchanged"] == 0 < tight.counters["bytes_exchanged"]
    assert_same_losses(tight.losses, roomy.losses)
