"""With sampling and dropout on, the result does not depend on how the work is divided."""

import functools
from pathlib import Path

import numpy as np
import pytest

from client import MODELS, Client, assert_same_losses

SPLIT_LAYOUTS = {
    "2-metis": {"workers": 2, "partitioner": "metis"},
    "2-hash": {"workers": 2, "partitioner": "hash"},
    "4-metis": {"workers": 4, "partitioner": "metis"},
    "4-hash": {"workers": 4, "partitioner": "hash"},
}
REPLICATED_LAYOUTS = {
    "2-data": {"workers": 2, "mode": "data"},
    "4-data": {"workers": 4, "mode": "data"},
    "2x2-metis": {"workers": 4, "replicas": 2, "partitioner": "metis"},
    "2x2-hash": {"workers": 4, "replicas": 2, "partitioner": "hash"},
}
WORK_COUNTERS = ("sampled_edges", "feature_rows_loaded")
each_model = pytest.mark.parametrize("model", MODELS)


def job(model, seed=7):
    """Twenty steps, with a short batch at the end of each epoch."""
    return {
        "model": MODELS[model] | {"layers": 3},
        "sampler": {"fanouts": [4, 3, 2]},
        "train": {"epochs": 4, "batch_size": 70, "lr": 0.003, "seed": seed},
    }


@pytest.fixture(scope="module")
def on_one_worker(cluster, dataset, tmp_path_factory):
    client = Client(tmp_path_factory.mktemp("baseline"), cluster.address)
    return functools.cache(lambda model: client.train(dataset, **job(model)))


def assert_same_work(results, baseline):
    assert_same_losses(results.losses, baseline.losses)
    for counter in WORK_COUNTERS:
        assert results.counters[counter] == baseline.counters[counter] > 0


@each_model
@pytest.mark.parametrize("layout", SPLIT_LAYOUTS)
def test_split_mode_does_the_work_of_one_worker(cleave, dataset, on_one_worker, model, layout):
    results = cleave.train(dataset, parallel=SPLIT_LAYOUTS[layout], **job(model))
    assert_same_work(results, on_one_worker(model))
    assert results.counters["bytes_exchanged"] > 0


@each_model
@pytest.mark.parametrize("layout", REPLICATED_LAYOUTS)
def test_replicas_repeat_work_for_the_same_losses(cleave, dataset, on_one_worker, model, layout):
    parallel = REPLICATED_LAYOUTS[layout]
    results = cleave.train(dataset, parallel=parallel, **job(model))
    assert_same_losses(results.losses, on_one_worker(model).losses)
    for counter in WORK_COUNTERS:
        assert results.counters[counter] > on_one_worker(model).counters[counter]
    assert (results.counters["bytes_exchanged"] == 0) == (parallel.get("mode") == "data")


@each_model
def test_the_order_of_input_rows_does_not_matter(cleave, graph, on_one_worker, model):
    shuffled = graph.write(cleave.folder / "shuffled", shuffle=True)
    results = cleave.train(shuffled, parallel={"workers": 4}, **job(model))
    assert_same_work(results, on_one_worker(model))


@each_model
def test_separate_samplers(separate_cluster, tmp_path, dataset, on_one_worker, model):
    client = Client(tmp_path, separate_cluster.address)
    results = client.train(dataset, parallel={"workers": 2}, **job(model))
    assert_same_work(results, on_one_worker(model))


@each_model
def test_a_rerun_is_the_same_bit_for_bit(cleave, graph, dataset, model):
    first, second = (cleave.train(dataset, parallel={"workers": 4}, **job(model)) for _ in range(2))
    assert first.losses == second.losses
    assert first.model_file.read_bytes() == second.model_file.read_bytes()
    assert np.array_equal(first.column("logits", graph.ids), second.column("logits", graph.ids))


def test_private_daemons_on_two_threads_give_the_same(serverless, dataset, on_one_worker):
    job_file = serverless.job_file(dataset, parallel={"workers": 2}, **job("gat"))
    results = serverless.train_file(job_file, "--threads", 2)
    assert_same_work(results, on_one_worker("gat"))


def test_exchanging_bfloat16_halves_the_bytes_for_nearly_the_same_losses(cleave, dataset):
    parallel = {"workers": 3, "partitioner": "hash"}
    exact = cleave.train(dataset, parallel=parallel, **job("sage"))
    parallel["exchange_precision"] = "bf16"
    rounded = cleave.train(dataset, parallel=parallel, **job("sage"))
    # A row of odd width is padded.
    share = rounded.counters["bytes_exchanged"] / exact.counters["bytes_exchanged"]
    assert 0.5 <= share < 0.55
    assert list(rounded.losses) != list(exact.losses)
    np.testing.assert_allclose(rounded.losses, exact.losses, rtol=1e-2)


def test_multiplying_in_bfloat16_has_one_result_near_that_of_float32(
    cleave, dataset, on_one_worker
):
    rounded = job("sage")
    rounded["train"]["precision"] = "bf16"
    alone = cleave.train(dataset, **rounded)
    split = cleave.train(dataset, parallel={"workers": 3, "partitioner": "hash"}, **rounded)
    assert_same_losses(split.losses, alone.losses)
    exact = on_one_worker("sage").losses
    np.testing.assert_allclose(alone.losses, exact, rtol=2e-2)
    cpu = Path("/proc/cpuinfo").read_text()
    assert (list(alone.losses) != list(exact)) == ("avx512_bf16" in cpu and "AuthenticAMD" in cpu)


def test_another_seed_gives_another_result(cleave, dataset, on_one_worker):
    results, baseline = cleave.train(dataset, **job("sage", seed=8)), on_one_worker("sage")
    assert len(results.losses) == len(baseline.losses) == 20
    assert not np.allclose(results.losses, baseline.losses, rtol=1e-2)
    assert results.counters["sampled_edges"] != baseline.counters["sampled_edges"]
