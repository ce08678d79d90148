"""Shares follow the workers' speeds, and the result does not."""

import contextlib
import re
import signal
import threading
import time

import numpy as np
import pytest

import graphs
import pyg
from client import ENDLESS, Client, Results, assert_same_losses
from clusters import ServedCluster

# Steps of ten milliseconds or more, so that a worker's speed shows.
HEAVY = {
    "model": {"hidden": 256, "layers": 3},
    "sampler": {"fanouts": [8, 8, 8]},
    "train": ENDLESS["train"] | {"batch_size": 256, "lr": 1e-3},
    "eval": {"every": 0},
}


@pytest.fixture(scope="module")
def heavy_dataset(tmp_path_factory):
    edges = np.random.default_rng(5).integers(20_000, size=(2, 200_000))
    return graphs.labelled(edges, train=1536, val=64, test=18_400).write(
        tmp_path_factory.mktemp("heavy")
    )


@contextlib.contextmanager
def slowed(daemon, running=0.002, stopped=0.01):
    done = threading.Event()

    def throttle():
        while not done.wait(running):
            daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(stopped)
            daemon.process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def shares_in(decisions):
    (text,) = (text for text in decisions if text.startswith("shares by"))
    return {name: float(share) for name, share in re.findall(r"(worker-\d) ([\d.]+)%", text)}


@pytest.mark.parametrize(("mode", "shares"), [("data", "auto"), ("split", "adaptive")])
def test_a_slowed_worker_gets_less_and_the_losses_stay(
    two_pairs, harmful, heavy_dataset, tmp_path, mode, shares
):
    parallel = {"workers": 2, "min_workers": 2, "mode": mode, "partitioner": "ldg"}
    # The estimates are noisy, and one that happened to be right would need no correction.
    rates = {worker["name"]: worker["operations_per_second"] for worker in harmful.json("workers")}
    victim = max(rates, key=rates.get)

    def has_less(status):
        measured = [text for text in status["decisions"] if "by measured speed" in text]
        return bool(measured) and shares_in(measured)[victim] < 40

    # Shares change only after seconds have been lost, so no fixed length suits every machine.
    with slowed(two_pairs.daemons[victim]):
        job = harmful.submit(heavy_dataset, parallel=parallel | {"shares": shares}, **HEAVY)
        moved = harmful.wait_for(job, has_less, f"a smaller share for {victim}")
        harmful.wait_for(job, lambda status: status["step"] > moved["step"] + 5, "further steps")
        harmful.run("cancel", job)
    harmful.run("download", job, "--out", tmp_path / "results")
    results = Results(tmp_path / "results")
    as_long = HEAVY | {"train": HEAVY["train"] | {"max_steps": len(results.losses)}}
    even = harmful.train(heavy_dataset, parallel=parallel | {"shares": "even"}, **as_long)

    assert even.report["decisions"] == []
    assert results.report["decisions"][0].startswith("by step ")
    assert results.report["recoveries"] == 0 < harmful.status(job)["attempt"] - 1
    assert len(results.losses) > moved["step"]
    # Rounding differs, and grows, only from the first step with uneven shares.
    first = np.argmax(np.not_equal(results.losses, even.losses)[:-1])
    assert_same_losses(results.losses[first:], even.losses[first:])
    if mode == "split":
        assert results.counters["sampled_edges"] == even.counters["sampled_edges"]


def test_a_worker_that_slows_the_job_is_left_out(two_pairs, harmful, dataset):
    # Wide enough that most pauses fall while the worker computes.
    job = {"model": {"hidden": 1024}, "train": {"epochs": 200, "lr": 1e-4}, "eval": {"every": 0}}
    expected = harmful.train(dataset, **job)
    with slowed(two_pairs.daemons["worker-0"], running=0.001, stopped=0.05):
        parallel = {"workers": 2, "mode": "data", "shares": "adaptive"}
        submitted = harmful.submit(dataset, parallel=parallel, **job)
        results = harmful.finish(submitted)
    assert any(text.startswith("left out worker-0: ") for text in results.report["decisions"])
    assert harmful.status(submitted)["active_workers"] == 1
    assert_same_losses(results.losses, expected.losses)


def test_workers_of_different_threads_adapt_by_themselves(tmp_path, graph, dataset):
    with ServedCluster(tmp_path) as cluster:
        for name in ("coordinator", "store"):
            cluster.start(name)
        for pair, threads in enumerate((2, 1)):
            cluster.start(f"worker-{pair}", "--with-sampler", "--threads", threads)
        client = Client(tmp_path, cluster.address)
        workers = client.json("workers")
        both = {"workers": 2, "min_workers": 2}
        adapted = client.train(dataset, parallel=both)
        even = client.train(dataset, parallel=both | {"shares": "even"})
        inferred = client.infer(adapted.folder, infer__strategy="layerwise", parallel__workers=2)

    assert [(worker["device"], worker["threads"]) for worker in workers] == [("cpu", 2), ("cpu", 1)]
    assert all(worker["operations_per_second"] > 0 < worker["memory_bytes"] for worker in workers)
    for results in (adapted, inferred):
        assert sum(shares_in(results.report["decisions"]).values()) == pytest.approx(100, abs=0.11)
    assert_same_losses(adapted.losses, even.losses)
    pyg.assert_reproduces_logits(graph, adapted)
    pyg.assert_reproduces_logits(graph, inferred)
