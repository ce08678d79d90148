"""Link prediction: its losses, its metrics, what it must not see, and its commands."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch.nn.functional import cross_entropy, softplus

import graphs
from client import Client, assert_same_losses
from shops import RELATIONS, Shop
from typed_pyg import Reference, filtered_ranks, saved_embeddings

LINKS = {"task": "link_prediction"}
RGCN = LINKS | {"model": {"type": "rgcn", "embedding": 7}}
DISTMULT = RGCN | {"link": {"decoder": "distmult", "negatives": -1}}
BOUGHT = (0, 3)


@pytest.fixture(scope="module")
def split_shop(shop):
    return shop.with_splits("bought", "follows")


@pytest.fixture(scope="module")
def split_dataset(split_shop, tmp_path_factory):
    return split_shop.write(tmp_path_factory.mktemp("split"))


@pytest.fixture(scope="module")
def trained(cluster, split_dataset, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("links"), cluster.address)
    return client.train(split_dataset, parallel={"workers": 3}, **DISTMULT)


def write_edges(folder, **columns):
    folder.mkdir()
    pq.write_table(pa.table(columns), folder / "edges.parquet")
    return folder


def check_one_batch(cleave, shop, dataset, link, loss_of):
    """Every purchase is in the one batch, so only the other edges carry messages."""
    job = RGCN | {"link": link | {"edge_types": "bought"}, "sampler": {"fanouts": [-1, -1]}}
    job["model"] = job["model"] | {"dropout": 0}
    start = cleave.train(dataset, train={"epochs": 0}, **job)
    sources, types, destinations, _, splits = shop.triples()
    bought = np.isin(types, BOUGHT)
    targets = bought & (splits == "train")

    def loss(reference):
        rows = reference.forward(~bought)
        vectors = reference.weights.get("decoder.weight", torch.ones(len(RELATIONS), 1))
        scores = (rows[sources[targets]] * vectors[types[targets]]) @ rows.T
        same_type = reference.vertex_types[destinations[targets], None] == reference.vertex_types
        return loss_of(scores, same_type, torch.from_numpy(destinations[targets]))

    expected = Reference(shop, start).losses(loss, steps=5, lr=0.01)
    for workers in (1, 3):
        train = {"epochs": 5, "batch_size": 1000}
        results = cleave.train(dataset, train=train, parallel={"workers": workers}, **job)
        np.testing.assert_allclose(results.losses, expected, rtol=2e-4)


@pytest.mark.parametrize("decoder", ["dot", "distmult"])
def test_the_loss_against_all_is_a_softmax_over_the_right_type(cleave, shop, tmp_path, decoder):
    def loss(scores, same_type, answers):
        return cross_entropy(scores.masked_fill(~same_type, -torch.inf), answers)

    own = shop.with_splits("bought")
    check_one_batch(
        cleave, own, own.write(tmp_path / "shop"), {"decoder": decoder, "negatives": -1}, loss
    )


@pytest.mark.parametrize("decoder", ["dot", "distmult"])
def test_drawn_negatives_have_a_logistic_loss(cleave, shop, tmp_path, decoder):
    # With two users and two items, every negative is the other one.
    edges = {name: own | {"dst": own["dst"] % 2} for name, own in shop.edges.items()}
    edges["follows"]["src"] = edges["follows"]["src"] % 2
    edges["bought"] = {"src": np.array([0, 0, 1, 1]), "dst": np.array([0, 0, 1, 0])}
    edges["bought"] |= {"weight": np.ones(4), "split": np.array(["train"] * 3 + ["test"])}
    ids = shop.ids | {name: shop.ids[name][:2] for name in ("item", "user")}
    two = Shop(ids, shop.features | {"item": shop.features["item"][:2]}, {}, edges)

    def loss(scores, same_type, answers):
        right = torch.arange(scores.shape[1]) == answers[:, None]
        return (softplus(-scores[right]).mean() + softplus(scores[same_type & ~right]).mean()) / 2

    check_one_batch(
        cleave, two, two.write(tmp_path / "shop"), {"decoder": decoder, "negatives": 3}, loss
    )


def test_embeddings_and_ranks_match_brute_force(split_shop, trained):
    sources, _, destinations, _, splits = split_shop.triples()
    pairs = np.minimum(sources, destinations) << 32 | np.maximum(sources, destinations)
    kept = ~np.isin(pairs, pairs[np.isin(splits, ("val", "test"))])
    expected = Reference(split_shop, trained).forward(kept).detach()
    np.testing.assert_allclose(saved_embeddings(split_shop, trained), expected, atol=1e-4)
    assert not (trained.folder / "predictions.parquet").exists()
    for split in ("val", "test"):
        ranks = filtered_ranks(split_shop, trained, split)
        metrics = dict(trained.report["metrics"][split])
        assert 0 < metrics.pop("roc_auc") < 1
        assert 0 < metrics.pop("average_precision") < 1
        metrics = {
            name: value
            for name, value in metrics.items()
            if not name.startswith(("recall", "ndcg"))
        }
        hits = {f"hits_at_{k}": np.mean(ranks <= k) for k in (1, 3, 10)}
        assert metrics == pytest.approx(hits | {"mrr": np.mean(1 / ranks)}, rel=1e-3)


def test_inference_gives_the_same_embeddings(cleave, split_shop, trained):
    for strategy in ("halo", "layerwise"):
        inferred = cleave.infer(trained.folder, infer__strategy=strategy, parallel__workers=2)
        embeddings = (saved_embeddings(split_shop, own) for own in (inferred, trained))
        np.testing.assert_allclose(*embeddings, atol=1e-5)


@pytest.mark.parametrize("model", ["sage", "gcn", "gat"])
def test_any_division_of_the_work_gives_one_result(
    cleave, separate_cluster, tmp_path, dataset, model
):
    job = LINKS | {
        "model": {"type": model},
        "link": {"negatives": 2},
        "train": {"epochs": 1, "batch_size": 300},
    }
    expected = cleave.train(dataset, **job)
    separate = Client(tmp_path, separate_cluster.address)
    for client, parallel in ((separate, {"workers": 2}), (cleave, {"workers": 4, "replicas": 2})):
        results = client.train(dataset, parallel=parallel, **job)
        assert_same_losses(results.losses, expected.losses)
        assert results.report["metrics"]["test"] == pytest.approx(
            expected.report["metrics"]["test"], abs=5e-3
        )


def test_a_budget_sweeps_for_the_same_metrics(cleave, tmp_path):
    ends = np.random.default_rng(3).integers(6000, size=(2, 150_000))
    cleave.run(
        "import", write_edges(tmp_path / "graph", src=ends[0], dst=ends[1]), "--name", "swept"
    )
    job = RGCN | {"train": {"max_steps": 3}, "eval": {"max_edges": 300}, "parallel": {"workers": 2}}
    job["model"] = {"type": "rgcn", "hidden": 256, "embedding": 8}
    job["link"] = {"negatives": 1}
    refused = cleave.run(
        "submit", cleave.job_file("swept", resources={"memory": "1MiB"}, **job), status=2
    )
    budget = refused.stderr.split("needs an estimated ")[1].split(",")[0]
    results, expected = (
        cleave.train("swept", resources={"memory": budget}, **job),
        cleave.train("swept", **job),
    )
    assert "a layer at a time" in str(results.report["decisions"])
    assert_same_losses(results.losses, expected.losses)
    assert results.report["metrics"]["test"] == pytest.approx(
        expected.report["metrics"]["test"], abs=5e-3
    )


@pytest.mark.parametrize("model", ["gcn", "rgcn"])
def test_a_random_graph_has_no_links_to_predict(cleave, tmp_path, model):
    ends = np.random.default_rng(0).integers(1500, size=(2, 12_000))
    folder = write_edges(tmp_path / "graph", src=ends[0], dst=ends[1])
    (folder / "dataset.yaml").write_text("edges: {file: edges.parquet, undirected: true}\n")
    job = LINKS | {
        "model": {"type": model, "dropout": 0},
        "train": {"epochs": 15, "batch_size": 1024},
    }
    results = cleave.train(folder, parallel={"workers": 2}, **job)
    assert np.mean(results.losses[-10:]) < results.losses[0] - 0.005
    assert results.report["metrics"]["test"]["roc_auc"] == pytest.approx(0.5, abs=0.04)


def test_a_large_job_ranks_against_every_vertex_only_for_a_metric_of_ranks(cleave, tmp_path):
    ends = np.random.default_rng(0).integers(40_000, size=(2, 100_000))
    folder = write_edges(tmp_path / "graph", src=ends[0], dst=ends[1])
    job = LINKS | {"model": {"hidden": 4, "embedding": 4}, "train": {"max_steps": 1}}
    by_auc, by_mrr = (
        cleave.train(folder, eval={"metric": metric}, **job).report for metric in ("roc_auc", "mrr")
    )
    for scores in (by_auc["metrics"], by_auc["baselines"]["popularity"]):
        assert set(scores["val"]) == set(scores["test"]) == {"roc_auc", "average_precision"}
    assert "set eval.metric: mrr" in str(by_auc["decisions"])
    assert "set eval.metric: mrr" not in str(by_mrr["decisions"])
    assert by_mrr["metrics"]["test"]["mrr"] > 0
    assert by_mrr["baselines"]["popularity"]["test"]["mrr"] > 0
    assert by_mrr["metrics"]["test"]["roc_auc"] == by_auc["metrics"]["test"]["roc_auc"]


def test_twenty_thousand_relations_are_trained_on(cleave, tmp_path):
    """Every relation joins the same three pairs, so each also mirrors all the others."""
    names = [f"r{index}" for index in range(20_000)]
    folder = write_edges(
        tmp_path / "graph",
        src=np.tile([0, 2, 4], len(names)),
        dst=np.tile([1, 3, 5], len(names)),
        type=np.repeat(names, 3),
        split=["train"] * (3 * len(names) - 2) + ["val", "test"],
    )
    (folder / "dataset.yaml").write_text("edges: {file: edges.parquet, undirected: true}\n")
    job = LINKS | {
        "model": {"type": "rgcn", "layers": 1, "hidden": 4, "embedding": 4},
        "sampler": {"fanouts": [1]},
        "link": {"decoder": "distmult", "edge_types": names},
        "train": {"max_steps": 2},
    }
    report = cleave.train(folder, **job).report
    assert len(report["steps"]) == 2
    assert report["edge_splits"]["train"] == len(report["edge_types"]) == 2 * len(names)


def test_equal_embeddings_tie(cleave, tmp_path):
    graph = graphs.labelled([np.arange(40), np.arange(40) + 1], train=41, val=0, test=0)
    folder = dataclasses.replace(graph, features=np.ones_like(graph.features)).write(
        tmp_path / "graph"
    )
    edges = pq.read_table(folder / "edges.parquet")
    pq.write_table(
        edges.append_column("split", [["train"] + ["test"] * 39]), folder / "edges.parquet"
    )
    job = LINKS | {"model": {"type": "gat"}, "train": {"epochs": 0}}
    metrics = cleave.train(folder, **job).report["metrics"]["test"]
    assert metrics["mrr"] == pytest.approx(1 / 21)
    assert metrics["hits_at_10"] == 0


@pytest.mark.parametrize("held_out_by", ["split", "time"])
def test_held_out_edges_leave_no_trace_in_training(cleave, tmp_path, held_out_by):
    random = np.random.default_rng(1)
    # The last 200 join vertices of another parity than the rest, so they share no pair with those.
    sources = random.integers(50, size=1000)
    parities = (sources + (np.arange(1000) >= 800)) % 2
    destinations, others = 2 * random.integers(25, size=(2, 1000)) + parities
    order = (
        {"time": np.arange(1000)}
        if held_out_by == "time"
        else {"split": ["train"] * 800 + ["val"] * 200}
    )
    job = LINKS | {
        "model": {"type": "gin" if held_out_by == "time" else "gcn"},
        "eval": {"every": 0},
    }
    runs = []
    for kept in (1000, 800, 700):
        changed = np.concatenate([destinations[:kept], others[kept:]])
        runs.append(
            cleave.train(
                write_edges(tmp_path / str(kept), src=sources, dst=changed, **order), **job
            )
        )
    assert runs[0].losses == runs[1].losses != runs[2].losses


def test_collegemsg_is_split_by_time_and_refuses_gcn(cleave, cora):
    dataset = cora.parent / "collegemsg"
    job = LINKS | {"sampler": {"fanouts": [10, 10]}, "train": {"epochs": 2, "batch_size": 1024}}
    one, three = (cleave.train(dataset, parallel={"workers": count}, **job) for count in (1, 3))
    assert_same_losses(three.losses, one.losses)
    assert "edges split 80/10/10 by time: the files hold out none" in one.report["decisions"]
    assert one.report["metrics"]["test"]["roc_auc"] > 0.7
    job_file = cleave.job_file(dataset, model={"type": "gcn"}, **job)
    assert "leaks the future" in cleave.run("submit", job_file, status=2).stderr


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ({"edge_types": ["sold"]}, "link.edge_types has 'sold'"),
        ({"temporal": True}, "no column 'time'"),
        ({"negatives": 0}, "from 1 to 1024, or -1"),
        ({"decoder": "transe"}, "one of: dot, distmult"),
    ],
)
def test_what_cannot_work_is_refused(cleave, split_dataset, link, message):
    assert (
        message
        in cleave.run("submit", cleave.job_file(split_dataset, link=link, **RGCN), status=2).stderr
    )
