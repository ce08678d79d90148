"""Relational models and learned embeddings: PyG's values, on any number of workers."""

import csv
import dataclasses

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from client import Client, assert_same_losses
from test_budgets import least_budgets
from typed_pyg import Reference

RELATIONAL = {
    "rgcn": {"type": "rgcn", "embedding": 7},
    "bases": {"type": "rgcn", "bases": 2, "embedding": 32},
    "weights": {"type": "rgcn", "edge_weights": True},
    "rgat": {"type": "rgat", "heads": 2, "embedding": 7},
    "rgat-bases": {"type": "rgat", "bases": 3},
}
RGCN = RELATIONAL["rgcn"]
SAMPLED = {"sampler": {"by_type": {"made": [-1, 0]}}, "train": {"epochs": 5, "batch_size": 6}}


def assert_reproduces_logits(shop, results):
    model = Reference(shop, results)
    expected = model.of_type(model.forward(), "item").detach()
    np.testing.assert_allclose(
        results.column("logits", shop.ids["item"], "item"), expected, atol=1e-4
    )


@pytest.mark.parametrize("model", RELATIONAL)
def test_full_batches_take_pygs_steps(cleave, shop, shop_dataset, model):
    job = {"model": RELATIONAL[model] | {"dropout": 0}, "sampler": {"fanouts": [-1, -1]}}
    start = cleave.train(shop_dataset, train={"epochs": 0}, **job)
    targets = shop.labels["split"] == "train"

    def loss(reference):
        logits = reference.of_type(reference.forward(), "item")
        return cross_entropy(logits[targets], torch.from_numpy(shop.labels["label"][targets]))

    expected = Reference(shop, start).losses(loss, steps=6, lr=0.01)
    for workers in (1, 3):
        results = cleave.train(
            shop_dataset, train={"epochs": 6}, parallel={"workers": workers}, **job
        )
        np.testing.assert_allclose(results.losses, expected, rtol=2e-4)
        assert_reproduces_logits(shop, results)


@pytest.mark.parametrize("model", ["rgcn", "rgat"])
def test_sampling_gives_one_result(cleave, separate_cluster, tmp_path, shop_dataset, model):
    job = SAMPLED | {"model": RELATIONAL[model]}
    expected = cleave.train(shop_dataset, **job)
    for client, workers in ((cleave, 4), (Client(tmp_path, separate_cluster.address), 2)):
        results = client.train(shop_dataset, parallel={"workers": workers, "mode": "auto"}, **job)
        assert_same_losses(results.losses, expected.losses)
        assert results.counters["sampled_edges"] == expected.counters["sampled_edges"]
    plain = cleave.train(shop_dataset, **job | {"sampler": {}})
    assert plain.counters["sampled_edges"] != expected.counters["sampled_edges"]
    assert cleave.train_file(expected.folder / "job.yaml").losses == expected.losses


def test_with_features_on_every_type_replicas_and_pieces_serve(cleave, shop, tmp_path):
    users = np.random.default_rng(1).normal(size=(30, 11)).astype(np.float32)
    dataset = dataclasses.replace(shop, features=shop.features | {"user": users}).write(
        tmp_path / "shop"
    )
    cleave.run("import", dataset, "--name", "featured")
    job = SAMPLED | {"model": RGCN | {"hidden": 128}}
    expected = cleave.train("featured", **job)
    budget = {"memory": least_budgets(cleave, "featured", **job)[0]}
    for more in ({"parallel": {"workers": 3, "mode": "data"}}, {"resources": budget}):
        assert_same_losses(cleave.train("featured", **job, **more).losses, expected.losses)


@pytest.mark.parametrize("model", ["rgcn", "rgat"])
def test_inference_and_predict_take_the_embeddings_along(cleave, shop, shop_dataset, model):
    job = cleave.submit(shop_dataset, model=RELATIONAL[model], parallel={"workers": 2})
    source = cleave.finish(job)
    for strategy, workers in (("halo", 2), ("layerwise", 3)):
        inferred = cleave.infer(source.folder, infer__strategy=strategy, parallel__workers=workers)
        assert_reproduces_logits(shop, inferred)
    (row,) = cleave.json("predict", "--model", job, shop.ids["item"][1])["predictions"]
    expected = source.column("logits", shop.ids["item"], "item")[1]
    np.testing.assert_allclose(row["logits"], expected, atol=1e-5)


def test_a_model_is_refused_for_other_vertices_or_types(cleave, shop, shop_dataset, tmp_path):
    model = cleave.train(shop_dataset, model=RGCN).folder
    renamed = shop.ids | {"user": [name.upper() for name in shop.ids["user"]]}
    other = dataclasses.replace(shop, ids=renamed).write(tmp_path / "other")
    said = cleave.run("infer", "--model", model, "--dataset", other, status=2).stderr
    assert "embeddings.user.weight is for other vertices" in said
    manifest = shop.write(tmp_path / "types") / "dataset.yaml"
    manifest.write_text(manifest.read_text().replace("type: follows", "type: likes"))
    said = cleave.run("infer", "--model", model, "--dataset", manifest, status=2).stderr
    assert "other vertex or edge types" in said


@pytest.mark.parametrize("method", ["hash", "metis", "multilevel", "ldg", "presample", "hdrf"])
def test_partitioners_balance_each_type(cleave, shop, shop_dataset, method):
    cleave.run("partition", shop_dataset, "--method", method, "--parts", 3, "--out", "parts.csv")
    with (cleave.folder / "parts.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for name, ids in shop.ids.items():
        parts = {row["id"]: int(row["part"]) for row in rows if row["type"] == name}
        assert list(parts) == list(map(str, ids))
        assert np.bincount(list(parts.values())).max() <= np.ceil(len(ids) / 3)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"model": RGCN, "target": "shop"}, "'brand', 'item', 'user'"),
        ({"model": RGCN, "target": "user"}, "no vertex of that type has a label"),
        ({"model": RGCN, "sampler": {"by_type": {"sold": [1, 1]}}}, "by_type has 'sold'"),
        ({"model": RGCN, "sampler": {"by_type": {"made": [1] * 3}}}, "by_type.made has 3 entries"),
        ({"model": RGCN, "parallel": {"workers": 2, "mode": "data"}}, "need parallel.mode split"),
        ({"model": RGCN, "parallel": {"partitioner": "embedpart"}}, "on one vertex type"),
        ({"model": {"bases": 2}}, "only for model.type rgcn"),
        ({"model": {"type": "rgat", "edge_weights": True}}, "not for attention"),
    ],
)
def test_what_cannot_work_is_refused(cleave, shop_dataset, sections, message):
    assert (
        message in cleave.run("submit", cleave.job_file(shop_dataset, **sections), status=2).stderr
    )


def test_many_edge_types_are_summed_up(cleave, tmp_path):
    rows = [f"{number},{number + 1},relation{number}" for number in range(30)]
    (tmp_path / "edges.csv").write_text("\n".join(["src,dst,type", *rows]))
    summary = cleave.run("import", tmp_path, "--name", "relations").stdout
    assert "30 of 30 types" in summary
    assert "relation7" not in summary
