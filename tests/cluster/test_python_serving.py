"""`predict`, `score` and `recommend` from Python, against `infer` and NumPy."""

import numpy as np
import pandas as pd
import pytest

import cleave as package
from cleave import _links
from client import SMALL_JOB
from processes import PROGRAM

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BOUGHT = ("user", "bought", "item")
JOB = SMALL_JOB | {"progress": False}
LINK_JOB = JOB | {
    "task": "link_prediction",
    "link": {"decoder": "dot"},
    "model": {"type": "rgcn", "layers": 2, "hidden": 8},
}


def tables(seed=0):
    """Text ids for users, and integers for items."""
    random = np.random.default_rng(seed)
    users = pd.DataFrame({"id": [f"-ü {number}" for number in range(30)]})
    users["age"], users["label"] = random.normal(size=30), random.choice(["a", "b"], 30)
    items = pd.DataFrame({"id": np.arange(20), "price": random.normal(size=20)})
    bought = pd.DataFrame({"src": random.choice(users["id"], 200)})
    bought["dst"] = random.integers(20, size=200)
    return {"nodes": {"user": users, "item": items}, "edges": {BOUGHT: bought.drop_duplicates()}}


def arrival():
    return {
        "nodes": {"user": {"name": ["new"], "age": [0.5]}},
        "ids": {"user": "name"},
        "edges": {BOUGHT: {"src": ["new", "new", "-ü 1"], "dst": [3, 4, 3]}},
        "remove_nodes": {"item": {"id": [19]}},
    }


def embeddings_of(results):
    rows = results.embeddings.to_pylist()
    return {(row["type"], row["id"]): np.array(row["embedding"]) for row in rows}


def best_items(embeddings, user, known, top):
    items = [int(name) for kind, name in embeddings if kind == "item" and int(name) not in known]
    scores = {item: embeddings["user", user] @ embeddings["item", str(item)] for item in items}
    return sorted(scores.items(), key=lambda pair: -pair[1])[:top]


def assert_recommends(table, embeddings, known, top):
    """`known` has the items to leave out, for each user that was asked about."""
    rows = table.to_pandas()
    assert list(rows) == ["src", "dst", "score", "rank"] and set(rows["src"]) == set(known)
    for user, own in rows.groupby("src"):
        items, scores = zip(*best_items(embeddings, user, known[user], top), strict=True)
        assert own["dst"].astype(int).tolist() == list(items)
        assert own["rank"].tolist() == list(range(1, len(items) + 1))
        np.testing.assert_allclose(own["score"], scores, atol=1e-4)


def test_changes_are_answered_as_an_append_is(python_client, tmp_path):
    dataset = python_client.import_dataset(**tables(), undirected=True)
    trained = python_client.train(dataset, **JOB | {"model": LINK_JOB["model"]})
    asked = ["new", "-ü 1"]
    answers = [
        python_client.predict(model, asked, changes=arrival())
        for model in (trained, trained.save(tmp_path / "model"))
    ]
    assert python_client.dataset(dataset.name).version == 1
    with pytest.raises(package.NotFoundError, match="new"):
        python_client.predict(trained, asked)
    inferred = python_client.infer(trained, python_client.append(dataset, **arrival()))
    expected = inferred.predictions.to_pandas().set_index("id").loc[asked]
    assert answers[0].column_names == answers[1].column_names
    for answer in answers:
        assert answer["id"].to_pylist() == asked
        assert answer["prediction"].to_pylist() == expected["prediction"].tolist()
        logits = answer["logits"].to_pylist()
        np.testing.assert_allclose(logits, np.stack(expected["logits"]), atol=1e-4)


def test_an_edge_task_answers_for_pairs(python_client, tmp_path):
    given = tables()
    bought = given["edges"][BOUGHT]
    given["edges"][BOUGHT] = bought.assign(label=np.where(bought["dst"] % 2, "kept", "returned"))
    given["nodes"]["user"].pop("label")
    dataset = python_client.import_dataset(**given, undirected=True)
    job = JOB | {"task": "edge_classification", "model": LINK_JOB["model"]}
    trained = python_client.train(dataset, **job)
    inferred = python_client.infer(trained).predictions.to_pandas()
    expected = bought[:5].merge(inferred, on=["src", "dst"])
    for model in (trained, trained.save(tmp_path / "model")):
        answer = python_client.predict(model, bought[:5])
        assert answer.column_names == ["src", "dst", "prediction", "logits", "probabilities"]
        assert answer["dst"].to_pylist() == expected["dst"].tolist()
        logits = answer["logits"].to_pylist()
        np.testing.assert_allclose(logits, np.stack(expected["logits"]), atol=1e-4)
        with pytest.raises(package.InvalidInputError):
            python_client.predict(model, list(map(str, bought.iloc[0])))


def test_links_are_scored_and_recommended_by_their_embeddings(python_client, tmp_path, monkeypatch):
    monkeypatch.setattr(_links, "_MOST_PAIRS", 4)
    monkeypatch.setattr(_links, "_MOST_SOURCES", 2)
    given = tables()
    dataset = python_client.import_dataset(**given, undirected=True)
    trained = python_client.train(dataset, **LINK_JOB)
    inferred = python_client.infer(trained)
    embeddings = embeddings_of(inferred)
    known = given["edges"][BOUGHT].groupby("src")["dst"].agg(set).to_dict()
    pairs = pd.DataFrame({"src": list(known)[:9], "dst": range(9)})
    scores = [embeddings["user", u] @ embeddings["item", str(i)] for u, i in pairs.to_numpy()]
    some = {user: known[user] for user in pairs["src"][:5]}
    for model in (trained, inferred.save(tmp_path / "model")):
        scored = python_client.score(model, pairs, type="bought")
        assert scored.to_pandas()[["src", "dst"]].equals(pairs)
        np.testing.assert_allclose(scored["score"], scores, atol=1e-4)
        found = python_client.recommend(model, [*some, *some], top=3, type="bought")
        assert_recommends(found, embeddings, some, 3)
        found = python_client.recommend(model, list(some), top=30, type="bought", with_known=True)
        assert_recommends(found, embeddings, dict.fromkeys(some, ()), 30)
    everyone = python_client.recommend(trained, top=15, progress=False)
    assert_recommends(everyone, embeddings, known, 15)
    assert everyone["dst"].type == python_client.recommend(trained, list(some))["dst"].type

    both_ways = {"src": ["-ü 1", "3"], "dst": ["3", "-ü 1"], "type": ["bought", "rev_bought"]}
    product = embeddings["user", "-ü 1"] @ embeddings["item", "3"]
    np.testing.assert_allclose(python_client.score(trained, both_ways)["score"], product, atol=1e-4)
    (own,) = python_client.predict(trained, [3], type="item")["embedding"].to_pylist()
    np.testing.assert_allclose(own, embeddings["item", "3"], atol=1e-4)


def test_private_daemons_recommend_for_a_user_who_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.delenv("CLEAVE_SERVER", raising=False)
    monkeypatch.setenv("CLEAVE_BIN", str(PROGRAM))
    monkeypatch.setenv("CLEAVE_HOME", str(tmp_path / "home"))
    with package.Client(threads=1, device="cpu") as client:
        dataset = client.import_dataset(**tables(), undirected=True)
        trained = client.train(dataset, **LINK_JOB)
        answers = [
            client.recommend(model, ["new"], changes=arrival())
            for model in (trained, trained.save(tmp_path / "model"))
        ]
        embeddings = embeddings_of(client.infer(trained, client.append(dataset, **arrival())))
    for answer in answers:
        assert_recommends(answer, embeddings, {"new": {3, 4}}, 10)


@pytest.mark.parametrize(
    ("call", "asked", "keywords", "message"),
    [
        ("predict", [1], {"changes": {"node": {}}}, "changes names 'node'.*did you mean 'nodes'"),
        ("predict", [1], {"changes": pd.DataFrame()}, "it must be a path, or a dict"),
        ("predict", [1], {"times": [5, 6]}, "2 times for 1 ids"),
        ("predict", [1], {"times": "31.01.2024"}, "no year-first date"),
        ("score", {"src": [1]}, {}, "pairs: has no column 'dst'"),
        ("score", {"src": [1], "dst": [None]}, {}, "column dst: has an empty cell"),
        ("recommend", "ann", {}, "it must be a list"),
        ("recommend", [1], {"top": 0}, "top is 0"),
        ("recommend", None, {"changes": "folder"}, "changes need ids"),
    ],
)
def test_a_wrong_question_is_named(python_client, call, asked, keywords, message):
    with pytest.raises(package.InvalidInputError, match=message):
        getattr(python_client, call)("job-0", asked, **keywords)
