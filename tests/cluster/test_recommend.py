"""`score` and `recommend` agree with NumPy on the embeddings, wherever they run."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

from client import Client, Results, overrides
from faults import held_at, metric
from processes import grpcurl
from shops import RELATIONS
from typed_pyg import saved_embeddings

LINKS = {"task": "link_prediction"}
DISTMULT = LINKS | {
    "model": {"type": "rgcn", "embedding": 7},
    "link": {"decoder": "distmult", "negatives": -1},
}
NAMES = [name for name, *_ in RELATIONS]


@pytest.fixture(scope="module")
def split_shop(shop):
    """Its files hold edges out, so training and inference give the same embeddings."""
    return shop.with_splits("bought", "follows")


@pytest.fixture(scope="module")
def trainer(cluster, tmp_path_factory):
    return Client(tmp_path_factory.mktemp("recommend"), cluster.address)


@pytest.fixture(scope="module")
def training(trainer, split_shop):
    job_file = trainer.job_file(split_shop.write(trainer.folder / "shop"), **DISTMULT)
    return trainer.json("train", job_file, "--out", "results")


@pytest.fixture(scope="module")
def job(training):
    return training["id"]


@pytest.fixture(scope="module")
def trained(trainer, training):
    return Results(trainer.folder / "results")


def scores_of(shop, results, name):
    """Of every source of an edge type with every destination."""
    index = NAMES.index(name)
    embeddings = saved_embeddings(shop, results)
    sources, destinations = (
        embeddings[shop.first(end) :][: len(shop.ids[end])] for end in RELATIONS[index][1:3]
    )
    return sources * load_file(results.model_file)["decoder.weight"][index] @ destinations.T


def best_of(shop, results, name, top, with_known=False):
    """Rows of src, dst, score and rank for every source, by sorting all scores."""
    index = NAMES.index(name)
    _, source_type, destination_type, _ = RELATIONS[index]
    scores = scores_of(shop, results, name)
    sources, types, destinations, *_ = shop.triples()
    if not with_known:
        own = types == index
        ends = sources[own] - shop.first(source_type), destinations[own]
        scores[ends[0], ends[1] - shop.first(destination_type)] = -np.inf
    if source_type == destination_type:
        np.fill_diagonal(scores, -np.inf)
    return [
        {"src": source, "dst": shop.ids[destination_type][best], "score": row[best], "rank": rank}
        for source, row in zip(shop.ids[source_type], scores, strict=True)
        for rank, best in enumerate(np.argsort(-row, kind="stable")[:top], 1)
        if row[best] > -np.inf
    ]


def assert_same_pairs(actual, expected):
    """Ids are compared as text, which they all are where a folder's types share a column."""
    actual_pairs, expected_pairs = (
        [(str(row["src"]), str(row["dst"])) for row in rows] for rows in (actual, expected)
    )
    assert actual_pairs == expected_pairs != []
    np.testing.assert_allclose(
        [row["score"] for row in actual], [row["score"] for row in expected], rtol=1e-4, atol=1e-4
    )


def recommend_all(client, model, *flags, **settings):
    out = client.folder / "all.parquet"
    flags = ("--model", model, "--all", "--out", out, *flags, *overrides(**settings))
    answer = client.json("recommend", *flags)
    rows = pq.read_table(out).to_pylist()
    assert answer["pairs"] == len(rows)
    return rows


def write_tables(folder, manifest=None, **tables):
    folder.mkdir()
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    if manifest:
        (folder / "dataset.yaml").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize("where", ["folder", "server"])
def test_scores_and_recommendations_follow_the_embeddings(
    cleave, serverless, split_shop, job, trained, where
):
    client, model = (serverless, trained.folder) if where == "folder" else (cleave, job)
    users, items = split_shop.ids["user"], split_shop.ids["item"]
    bought, follows = (scores_of(split_shop, trained, name) for name in ("bought", "follows"))
    flags = ("--model", model, "--type", "bought")

    pairs = client.folder / "pairs.csv"
    pairs.write_text(f"Src;Dst\r\n{users[4]};{items[9]}\r\n{users[0]};{items[1]}\r\n", "utf-8-sig")
    client.run("score", *flags, pairs, "--out", "scores.parquet")
    saved = pq.read_table(client.folder / "scores.parquet").to_pydict()
    assert saved["src"] == [users[4], users[0]]
    np.testing.assert_allclose(saved["score"], [bought[4, 9], bought[0, 1]], rtol=1e-4, atol=1e-5)
    assert "choose with --type" in client.run("score", *flags[:2], pairs, status=2).stderr

    mixed = [
        {"src": users[1], "dst": items[2], "type": "bought", "score": bought[1, 2]},
        {"src": users[3], "dst": users[5], "type": "follows", "score": follows[3, 5]},
        {"src": users[6], "dst": items[7], "type": "bought", "score": bought[6, 7]},
    ]
    pairs.write_text("src,dst,type\n" + "".join("{src},{dst},{type}\n".format(**p) for p in mixed))
    found = client.json("score", *flags[:2], pairs)
    assert_same_pairs(found, mixed)
    assert [row["type"] for row in found] == [row["type"] for row in mixed]

    for name, known in (("bought", ()), ("follows", ("--with-known",))):
        found = client.json("recommend", *flags[:2], "--type", name, "--top", 35, *known, *users)
        assert_same_pairs(found, best_of(split_shop, trained, name, 35, with_known=bool(known)))

    pairs.write_text(f"src,dst\n{users[0]},{items[1]}\n{users[0]},12345\n")
    said = client.run("score", *flags, pairs, status=2).stderr
    unknown = "row 3, column dst: the model has no vertex '12345' of type 'item'"
    assert (unknown if where == "folder" else "'12345'") in said
    assert "'nobody'" in client.run("recommend", *flags, "nobody", status=2).stderr


@pytest.mark.parametrize(
    ("name", "top", "known", "workers"),
    [
        ("bought", 5, (), 1),
        ("bought", 5, (), 3),
        ("rev_bought", 100, (), 3),
        ("follows", 100, ("--with-known",), 3),
    ],
)
def test_a_job_recommends_for_every_source(
    cleave, split_shop, job, trained, name, top, known, workers
):
    flags = ("--type", name, "--top", top, *known)
    rows = recommend_all(cleave, job, *flags, parallel__workers=workers)
    expected = best_of(split_shop, trained, name, top, with_known=bool(known))
    assert_same_pairs(rows, expected)
    assert [row | {"score": 0} for row in rows] == [row | {"score": 0} for row in expected]


def test_the_job_needs_no_server(serverless, split_shop, trained):
    flags = ("--model", trained.folder, "--type", "bought", "--all", "--out", "all.csv")
    assert "saved 300 recommendations" in serverless.run("recommend", *flags).stdout
    rows = pyarrow.csv.read_csv(serverless.folder / "all.csv").to_pylist()
    assert_same_pairs(rows, best_of(split_shop, trained, "bought", 10))


def test_equal_scores_go_by_id_everywhere(cleave, tmp_path):
    ids = np.arange(50, dtype=np.uint64)[::-1] * 2
    nodes = {"id": ids, "features": [[1.0, 2.0]] * len(ids)}
    edges = {"src": ids, "dst": np.roll(ids, 1), "split": ["train"] * 48 + ["val", "test"]}
    # Without messages, every vertex has the same embedding.
    edges["dst"][:48] = ids[:48]
    folder = write_tables(tmp_path / "equal", nodes=nodes, edges=edges)
    job = cleave.submit(folder, **LINKS, model={"type": "gcn"}, train={"epochs": 0})
    results = cleave.finish(job)
    assert len(np.unique(results.column("embedding", ids.tolist()), axis=0)) == 1

    flags = ("--top", 3, "--with-known")
    rows = recommend_all(cleave, job, *flags, parallel__workers=3)
    assert [row["dst"] for row in rows[:9]] == [2, 4, 6, 0, 4, 6, 0, 2, 6]
    assert {row["dst"] for row in rows[12:]} == {0, 2, 4}
    for model in (job, results.folder):
        found = cleave.json("recommend", "--model", model, *flags, 0, 2, 4)
        assert_same_pairs(found, rows[:9])


def test_changes_count_before_and_after_they_are_appended(cleave, split_shop, tmp_path):
    name = "recommended shop"
    cleave.run("import", split_shop.write(tmp_path / "shop"), "--name", name)
    job = cleave.submit(name, **DISTMULT)
    cleave.run("watch", job)
    users, items = split_shop.ids["user"], split_shop.ids["item"]
    manifest = {
        "nodes": [
            {"type": "user", "file": "user.parquet"},
            {"type": "item", "file": "item.parquet"},
            {"type": "item", "file": "sold.parquet", "remove": True},
            {"type": "user", "file": "left.parquet", "remove": True},
        ],
        "edges": [{"type": "bought", "from": "user", "to": "item", "file": "bought.parquet"}],
    }
    changes = write_tables(
        tmp_path / "changes",
        manifest,
        user={"id": ["new"]},
        item={"id": [-77], "features": [[1.0, 0.5, 0.0, -0.5, 2.0]]},
        sold={"id": [items[3]]},
        left={"id": [users[0]]},
        bought={"src": ["new"], "dst": [items[0]], "weight": [1.0]},
    )
    asked = ("recommend", "--model", job, "--type", "bought", "--top", 100)
    previewed = cleave.json(*asked, "--with", changes, "new")
    assert {int(row["dst"]) for row in previewed} == {-77, *items} - {items[0], items[3]}
    assert "'new'" in cleave.run(*asked, "new", status=2).stderr
    (tmp_path / "pairs.csv").write_text("src,dst\nnew,-77\n")
    scored = cleave.json("score", *asked[1:5], "--with", changes, "pairs.csv")
    assert_same_pairs(scored, [row for row in previewed if row["dst"] == "-77"])

    cleave.run("append", name, changes)
    assert_same_pairs(cleave.json(*asked, "--dataset", name, "new"), previewed)
    inferred = cleave.infer(job, "--dataset", name)
    assert_same_pairs(
        cleave.json("recommend", "--model", inferred.folder, *asked[3:], "new"), previewed
    )
    queued = cleave.run(*asked, "--dataset", name, "--all", "--detach").stdout.strip()
    cleave.run("watch", queued)
    cleave.run("delete", name)
    cleave.run("download", queued, "--out", "saved")
    rows = pq.read_table(tmp_path / "saved" / "recommendations.parquet").to_pylist()
    assert list(dict.fromkeys(row["src"] for row in rows)) == [*users[1:], "new"]
    assert items[3] not in {row["dst"] for row in rows}
    assert_same_pairs([row for row in rows if row["src"] == "new"], previewed)


def test_a_temporal_model_answers_as_of_the_latest_time(cleave, tmp_path):
    count, random = 40, np.random.default_rng(2)
    sources, destinations = random.integers(count, size=(2, 400))
    nodes = {"id": np.arange(count), "features": list(random.normal(size=(count, 4)))}
    edges = {"src": sources, "dst": destinations, "time": np.arange(400)}
    folder = write_tables(tmp_path / "timed", nodes=nodes, edges=edges)
    job = cleave.submit(folder, **LINKS, link={"decoder": "dot", "temporal": True})
    cleave.run("watch", job)
    embeddings = cleave.infer(job).column("embedding", list(range(count)))
    scores = embeddings @ embeddings.T
    scores[sources, destinations] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    expected = [
        {"src": source, "dst": best, "score": row[best]}
        for source, row in enumerate(scores)
        for best in np.argsort(-row)[:3]
    ]
    assert_same_pairs(recommend_all(cleave, job, "--top", 3, parallel__workers=3), expected)
    assert_same_pairs(cleave.json("recommend", "--model", job, "--top", 3, *range(count)), expected)


def test_any_grpc_client_can_ask(cleave, split_shop, job, trained):
    def ask(method, **request):
        sources = {"model_job_id": job, "ids": [split_shop.ids["user"][0]]}
        data = json.dumps({"sources": sources, "type": "bought"} | request)
        flags = ["-plaintext", "-d", data]
        return json.loads(grpcurl(cleave.server, f"cleave.v1.LinkService/{method}", flags=flags))

    expected = best_of(split_shop, trained, "bought", 10)[:10]
    (found,) = ask("Recommend")["recommendations"]
    assert found["destinations"] == [str(row["dst"]) for row in expected]
    assert ask("Score", destinations=found["destinations"][:1])["scores"] == found["scores"][:1]


def test_what_cannot_work_is_refused_before_any_job(cleave, job, trained, dataset):
    def refusal(*flags, model=job):
        return cleave.run("recommend", "--model", model, *flags, status=2).stderr

    classifier = cleave.submit(dataset, train={"max_steps": 1})
    cleave.run("watch", classifier)
    jobs = len(cleave.json("jobs"))
    everyone = ("--all", "--out", "all.csv")
    assert "give ids, or --all" in refusal()
    assert "--out FILE" in refusal("--all")
    assert "several edge types fit" in refusal(*everyone)
    assert "predicts no edge type 'made'" in refusal(*everyone, "--type", "made")
    assert "from 1 to 10000" in refusal(*everyone, "--type", "bought", "--top", 10001)
    assert "from 1 to 10000" in refusal("--type", "bought", "--top", 10001, "ü00")
    assert "a layer at a time" in refusal(*everyone, "--set", "infer.strategy=halo")
    assert "a model of link_prediction" in refusal(*everyone, model=classifier)
    assert "a model of link_prediction" in refusal(0, model=classifier)
    own = trained.folder / "embeddings.parquet"
    before = own.read_bytes()
    refusal("--all", "--type", "bought", "--out", own, model=trained.folder)
    assert own.read_bytes() == before
    assert len(cleave.json("jobs")) == jobs


@pytest.mark.parametrize("fault", ["cancel", "crash"])
def test_an_interrupted_job_goes_on_where_it_stopped(two_pairs, harmful, tmp_path, fault):
    # A part takes long enough that the fault can land between two.
    count, random = 20_000, np.random.default_rng(0)
    nodes = {"id": np.arange(count), "features": list(random.normal(size=(count, 8)).astype("f4"))}
    edges = {"src": np.arange(100), "dst": np.arange(100) + 1}
    edges["split"] = ["train"] * 98 + ["val", "test"]
    folder = write_tables(tmp_path / "wide", nodes=nodes, edges=edges)
    settings = {"model": {"hidden": 64}, "train": {"epochs": 0}, "eval": {"metric": "roc_auc"}}
    model = harmful.train(folder, **LINKS, **settings, link={"decoder": "dot", "negatives": 1})
    flags = ("--model", model.folder, "--all", "--top", 3, "--with-known", "--detach")
    job = harmful.run("recommend", *flags, "--set", "parallel.workers=2").stdout.strip()
    with held_at(two_pairs, harmful, job, lambda s: s["checkpoint_step"] > 0, "a stored part"):
        if fault == "cancel":
            harmful.run("cancel", job)
        else:
            two_pairs.daemons["worker-1"].kill()
    two_pairs.heal()
    if fault == "cancel":
        harmful.run("resume", job)
    harmful.run("watch", job)
    status = harmful.status(job)
    assert 0 < status["resumed_step"] < status["step"] == status["total_steps"] == count

    harmful.run("download", job, "--out", "saved")
    table = pq.read_table(tmp_path / "saved" / "recommendations.parquet")
    np.testing.assert_array_equal(table["src"], np.arange(count).repeat(3))
    embeddings = model.column("embedding", list(range(count)))
    sample = np.arange(0, count, 149)
    scores = embeddings[sample] @ embeddings.T
    scores[np.arange(len(sample)), sample] = -np.inf
    found = table["dst"].to_numpy().reshape(count, 3)[sample]
    np.testing.assert_allclose(
        np.take_along_axis(scores, found, 1), -np.sort(-scores)[:, :3], rtol=1e-4
    )


def test_a_serving_worker_keeps_its_embeddings(two_pairs, harmful, split_shop, trained):
    def ask():
        flags = ("--model", trained.folder, "--type", "bought", "--set", "infer.embeddings=none")
        found = harmful.json("recommend", *flags, *split_shop.ids["user"])
        assert_same_pairs(found, best_of(split_shop, trained, "bought", 10))
        return metric(two_pairs, "coordinator", 'cleave_serving_loads_total{graph="stored"}')

    assert 0 < ask() == ask()
