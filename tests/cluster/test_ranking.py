"""Training a recommender: LightGCN, the losses with shared negatives, and each user's metrics."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy, softplus

from client import assert_same_losses
from noise import given_splits, random_edges, write_dataset

COUNT = 60
LINKS = {"task": "link_prediction"}
LIGHT = {"type": "lightgcn", "layers": 2, "hidden": 8, "dropout": 0}


@pytest.fixture(scope="module")
def edges():
    random = np.random.default_rng(4)
    return random_edges(random, np.arange(COUNT), 900) | {"split": given_splits(random, 900)}


@pytest.fixture(scope="module")
def follows(edges, tmp_path_factory):
    """Links to predict, beside a ring that carries messages whatever the batch."""
    ring = {"src": np.arange(COUNT), "dst": (np.arange(COUNT) + 1) % COUNT}
    apart = np.minimum(*((edges["src"] - edges["dst"]) * np.array([[1], [-1]]) % COUNT)) > 1
    for name in edges:
        edges[name] = edges[name][apart]
    entries = [{"file": edges, "type": "follows"}, {"file": ring, "type": "ring"}]
    return write_dataset(tmp_path_factory.mktemp("ranking") / "graph", edges=entries)


def softmax_loss(scores, answers):
    return cross_entropy(scores, answers)


def bpr_loss(scores, answers):
    right = torch.arange(COUNT) == answers[:, None]
    return softplus(scores - scores[right][:, None]).masked_fill(right, 0).mean()


@pytest.mark.parametrize(("loss", "plain"), [("softmax", softmax_loss), ("bpr", bpr_loss)])
def test_lightgcn_and_the_shared_losses_follow_plain_pytorch(cleave, edges, follows, loss, plain):
    """Every vertex is among the negatives, and every link in the one batch."""
    job = LINKS | {"model": LIGHT, "sampler": {"fanouts": [-1, -1]}}
    job["link"] = {"loss": loss, "negatives": 100}
    start = cleave.train(follows, train={"epochs": 0}, **job)
    table = load_file(start.model_file)["embeddings.weight"].requires_grad_()
    sources, answers = (
        torch.tensor(edges[end][edges["split"] == "train"]) for end in ("src", "dst")
    )
    # GCN's degrees count the batch's edges, and the one that is left stands for them all.
    degrees = 1 + torch.bincount(answers, minlength=COUNT)
    ring = degrees / torch.sqrt((degrees + 1) * (degrees.roll(1) + 1))
    optimizer, expected = torch.optim.Adam([table], lr=0.05), []
    for _ in range(5):
        rows = table
        for _ in range(2):
            rows = rows + rows / (degrees[:, None] + 1) + ring[:, None] * rows.roll(1, dims=0)
        value = plain(rows[sources] @ rows.T, answers)
        expected.append(value.item())
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
    for workers in (1, 3):
        train = {"epochs": 5, "batch_size": 1000, "lr": 0.05}
        results = cleave.train(follows, train=train, parallel={"workers": workers}, **job)
        np.testing.assert_allclose(results.losses, expected, rtol=2e-4)


def test_a_sample_of_negatives_is_the_same_on_any_workers(cleave, follows):
    job = LINKS | {"link": {"loss": "softmax", "negatives": 9, "decoder": "distmult"}}
    one, three = (cleave.train(follows, parallel={"workers": count}, **job) for count in (1, 3))
    assert_same_losses(three.losses, one.losses)


@pytest.mark.parametrize("metric", ["ndcg_at_5", "mrr"])
def test_recall_and_ndcg_are_those_of_each_users_sorted_list(cleave, edges, follows, metric):
    job = LINKS | {"model": LIGHT, "eval": {"metric": metric}, "parallel": {"workers": 2}}
    results = cleave.train(follows, link={"loss": "softmax"}, **job)
    rows = np.stack(pd.read_parquet(results.folder / "embeddings.parquet")["embedding"])
    scores = rows @ rows.T
    tested = edges["split"] == "test"
    np.fill_diagonal(scores, -np.inf)
    scores[edges["src"][~tested], edges["dst"][~tested]] = -np.inf
    for top in (10, 20, 5)[: 2 if metric == "mrr" else 3]:
        gains, recalls, ndcgs = 1 / np.log2(2 + np.arange(top)), [], []
        for user in np.unique(edges["src"][tested]):
            answers = edges["dst"][tested & (edges["src"] == user)]
            hits = np.isin(np.argsort(-scores[user])[:top], answers)
            recalls.append(hits.sum() / len(answers))
            ndcgs.append(gains[hits].sum() / gains[: len(answers)].sum())
        reported = results.report["metrics"]["test"]
        assert reported[f"recall_at_{top}"] == pytest.approx(np.mean(recalls))
        assert reported[f"ndcg_at_{top}"] == pytest.approx(np.mean(ndcgs))
        assert f"ndcg_at_{top}" in results.report["baselines"]["popularity"]["test"]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"link": {"loss": "bpr", "negatives": -1}}, "is for the loss softmax"),
        ({"link": {"loss": "hinge"}}, "one of: logistic, softmax, bpr"),
        ({"eval": {"metric": "recall_at_0"}}, "recall_at_10"),
        ({"model": LIGHT | {"dropout": 0.5}}, "lightgcn has no weights"),
        ({"model": LIGHT | {"embedding": 5}}, "model.input_layer: true"),
    ],
)
def test_what_cannot_work_is_refused(cleave, follows, job, message):
    assert message in cleave.run("submit", cleave.job_file(follows, **LINKS | job), status=2).stderr
