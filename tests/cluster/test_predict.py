"""`Predict` answers for a few ids with the values that `infer` gives."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from client import ENDLESS, EVERY_MODEL, Client
from faults import metric
from processes import grpcurl


def assert_same(answer, inferred, graph, ids):
    assert [row["id"] for row in answer["predictions"]] == ids
    places = [graph.ids.index(vertex) for vertex in ids]
    for name in ("logits", "embedding", "prediction"):
        actual = [row[name] for row in answer["predictions"]]
        np.testing.assert_array_equal(actual, inferred.column(name, graph.ids)[places])


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_predict_equals_infer(cleave, graph, dataset, model):
    job = cleave.submit(dataset, model=EVERY_MODEL[model])
    cleave.run("watch", job)
    inferred = cleave.infer(job)
    # With a repeat, a negative id and an isolated vertex.
    for ids in ([graph.ids[5], -500, graph.ids[0], graph.ids[5]], graph.ids):
        assert_same(cleave.json("predict", "--model", job, *ids), inferred, graph, ids)


def test_a_folder_serves_without_a_server_and_ids_stay_text(serverless, cleave, graph, tmp_path):
    named = dataclasses.replace(graph, ids=[f"0{vertex} é" for vertex in graph.ids])
    source = cleave.train(named.write(tmp_path / "named"))
    ids = [min(named.ids), max(named.ids)]
    answer = serverless.json("predict", "--model", source.folder, *ids)
    assert_same(answer, cleave.infer(source.folder), named, ids)
    table = cleave.run("predict", "--model", source.folder, ids[0]).stdout
    assert ids[0] in table
    assert answer["predictions"][0]["prediction"] in table


def test_an_unknown_id_is_named(cleave, graph, dataset):
    job = cleave.submit(dataset)
    cleave.run("watch", job)
    for unknown in (1, max(graph.ids) + 1, min(graph.ids) - 1, "seven", "", f"0{max(graph.ids)}"):
        said = cleave.run("predict", "--model", job, graph.ids[0], unknown, status=2).stderr
        assert f"has no vertex with the id '{unknown}'" in said
    assert "takes 1 to 1024" in cleave.run("predict", "--model", job, *range(1025), status=2).stderr
    running = cleave.submit(dataset, **ENDLESS)
    assert "has no model" in cleave.run("predict", "--model", running, 0, status=2).stderr


def test_the_model_stays_loaded_and_survives_jobs_and_crashes(two_pairs, harmful, graph, dataset):
    def loads():
        series = 'cleave_worker_cache_lookups_total{outcome="%s"}'
        workers = ("worker-0", "worker-1")
        return sum(metric(two_pairs, w, series % kind) for w in workers for kind in ("hit", "miss"))

    job = harmful.submit(dataset)
    harmful.run("watch", job)
    inferred, ids = harmful.infer(job), graph.ids[:3]

    def check(_=None):
        assert_same(harmful.json("predict", "--model", job, *ids), inferred, graph, ids)

    check()
    before = loads()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(8)))
    assert loads() == before
    harmful.train(dataset, model={"type": "gcn"}, parallel={"workers": 2})
    check()
    for name in ("sampler-0", "sampler-1", "store"):
        two_pairs.restart(name)
    check()


def test_any_grpc_client_can_ask(cleave, graph, dataset, tmp_path):
    job = cleave.submit(dataset)
    source = Client(tmp_path, cleave.server).finish(job)
    request = json.dumps({"model_job_id": job, "ids": [str(graph.ids[7])]})
    reply = grpcurl(
        cleave.server, "cleave.v1.PredictionService/Predict", flags=["-plaintext", "-d", request]
    )
    logits = json.loads(reply)["predictions"][0]["logits"]
    np.testing.assert_allclose(logits, source.column("logits", graph.ids)[7], rtol=1e-6)
