"""`score` and `recommend` agree with NumPy on the embeddings."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

from client import Client
from typed_pyg import saved_embeddings

DISTMULT = {
    "task": "link_prediction",
    "model": {"type": "rgcn", "embedding": 7},
    "link": {"decoder": "distmult", "negatives": -1},
}


@pytest.fixture(scope="module")
def split_shop(shop):
    return shop.with_splits("bought", "follows")


@pytest.fixture(scope="module")
def trained(cluster, split_shop, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("recommend"), cluster.address)
    return client.train(split_shop.write(client.folder / "shop"), **DISTMULT)


def test_scores_and_recommendations_follow_the_embeddings(serverless, split_shop, trained):
    users, items = split_shop.ids["user"], split_shop.ids["item"]
    embeddings = saved_embeddings(split_shop, trained)
    vector = load_file(trained.model_file)["decoder.weight"][0]
    scores = (
        embeddings[split_shop.first("user") :]
        * vector
        @ embeddings[split_shop.first("item") :][: len(items)].T
    )
    model = ("--model", trained.folder, "--type", "bought")

    pairs = serverless.folder / "pairs.csv"
    pairs.write_text(f"Src;Dst\r\n{users[4]};{items[9]}\r\n{users[0]};{items[1]}\r\n", "utf-8-sig")
    serverless.run("score", *model, pairs, "--out", "scores.parquet")
    saved = pq.read_table(serverless.folder / "scores.parquet").to_pydict()
    assert saved["src"] == [users[4], users[0]]
    np.testing.assert_allclose(saved["score"], [scores[4, 9], scores[0, 1]], rtol=1e-4)

    bought = split_shop.edges["bought"]
    for flags, known in (((), bought["dst"][bought["src"] == 2]), (("--with-known",), [])):
        found = serverless.json("recommend", *model, "--top", 35, *flags, users[2])
        best = [str(items[item]) for item in np.argsort(-scores[2]) if item not in known]
        assert [row["dst"] for row in found] == best[:35]

    pairs.write_text(f"src,dst\n{users[0]},{items[1]}\n{users[0]},12345\n")
    said = serverless.run("score", *model, pairs, status=2).stderr
    assert "row 3, column dst: the model has no vertex '12345' of type 'item'" in said
    assert "choose with --type" in serverless.run("score", *model[:2], pairs, status=2).stderr
    assert "no vertex 'nobody'" in serverless.run("recommend", *model, "nobody", status=2).stderr
