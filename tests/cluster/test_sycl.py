"""A worker on a SYCL device gives the results of one CPU worker, and of PyG.

It compiles each kernel when it first needs it, so these tests share one such worker. Only workers
come from the SYCL build.
"""

import contextlib
import functools
import os
import re
import types
from pathlib import Path

import pytest

import processes
import pyg
from client import EVERY_MODEL, Client, assert_same_losses
from clusters import ServedCluster
from test_examples import EXAMPLES

JOB = {"train": {"epochs": 4, "lr": 0.003}}
# Has Intel's runtime hide any GPU from a daemon.
WITHOUT_GPUS = types.SimpleNamespace(prefix=["env", "ONEAPI_DEVICE_SELECTOR=*:cpu"])


@contextlib.contextmanager
def sycl_build():
    """Daemons that start in this context are the SYCL build's."""
    build = os.environ.get("CLEAVE_SYCL_BUILD")
    if not build:
        pytest.skip("needs CLEAVE_SYCL_BUILD; scripts/test-accelerators runs it")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(processes, "PROGRAM", Path(build).absolute() / "bin/cleave")
        yield


@pytest.fixture(scope="module")
def sycl_cluster(tmp_path_factory):
    with ServedCluster(tmp_path_factory.mktemp("sycl"), hosts={"worker-1": WITHOUT_GPUS}) as served:
        served.start("coordinator")
        served.start("store")
        with sycl_build():
            served.start("worker-0", "--with-sampler", "--device", "sycl")
        yield served


@pytest.fixture
def sycl(sycl_cluster, tmp_path):
    return Client(tmp_path, sycl_cluster.address)


@pytest.fixture(scope="module")
def cpu(sycl_cluster, cluster, tmp_path_factory):
    return Client(tmp_path_factory.mktemp("client"), cluster.address)


@pytest.fixture(scope="module")
def on_a_cpu(cpu, dataset):
    return functools.cache(lambda model: cpu.train(dataset, model=EVERY_MODEL[model], **JOB))


@contextlib.contextmanager
def stopping(cluster, *names):
    """Then has these daemons give up their leases, which leaves the SYCL worker alone again."""
    try:
        yield
    finally:
        for name in set(names) & set(cluster.daemons):
            cluster.daemons[name].process.terminate()
            cluster.daemons[name].wait()


def devices(client):
    return sorted(worker["device"] for worker in client.json("workers"))


def assert_same(results, expected):
    assert_same_losses(results.losses, expected.losses)
    assert results.counters["sampled_edges"] == expected.counters["sampled_edges"]


@pytest.mark.parametrize("model", ["sage", "gat"])
def test_one_worker_has_the_cpus_losses(sycl, graph, dataset, on_a_cpu, model):
    assert devices(sycl) == ["sycl:0"]
    results = sycl.train(dataset, model=EVERY_MODEL[model], **JOB)
    assert_same(results, on_a_cpu(model))
    pyg.assert_reproduces_logits(graph, results)


def test_beside_a_cpu_worker_it_has_the_cpus_losses(sycl_cluster, sycl, graph, dataset, on_a_cpu):
    with stopping(sycl_cluster, "sampler-1", "worker-1"):
        # Both take the CPU: a sampler has no SYCL code, and `auto` passes over SYCL's CPU device.
        sycl_cluster.start("sampler-1", "--device", "sycl")
        with sycl_build():
            sycl_cluster.start("worker-1", "--device", "auto")
        assert devices(sycl) == ["cpu", "sycl:0"]
        results = sycl.train(dataset, parallel={"workers": 2, "min_workers": 2}, **JOB)
    assert results.counters["bytes_exchanged"] > 0
    assert_same(results, on_a_cpu("sage"))
    pyg.assert_reproduces_logits(graph, results)


def test_a_relational_link_job_has_the_cpus_result(sycl, cpu):
    short = (EXAMPLES / "knowledge-graph.yaml", "--set", "train.max_steps=12")
    results, expected = sycl.train_file(*short), cpu.train_file(*short)
    assert_same(results, expected)
    for metric, value in expected.report["metrics"]["test"].items():
        assert results.report["metrics"]["test"][metric] == pytest.approx(value, abs=0.02)


@pytest.mark.parametrize("strategy", ["halo", "layerwise"])
def test_inference_matches_pyg(sycl, graph, dataset, on_a_cpu, strategy):
    source = on_a_cpu("sage")
    expected = pyg.logits_and_embeddings(pyg.load_model(graph, source), graph)
    results = sycl.infer(source.folder, "--dataset", dataset, infer__strategy=strategy)
    pyg.assert_inferred(graph, results, expected)


def test_a_device_that_is_not_there(serverless, dataset):
    result = serverless.run("train", serverless.job_file(dataset), "--device", "sycl", status=2)
    assert "built without them; set CLEAVE_BUILD=sycl" in result.stderr
    with sycl_build():
        serve = ["serve", "worker", "--with-sampler", "--listen", processes.ANY_PORT]
        result = processes.run_tool(processes.PROGRAM, *serve, "--device", "sycl:99")
    assert result.returncode == 2
    assert re.search(r"--device is sycl:99, but this program sees [1-9]\d* SYCL", result.stderr)
