"""Real daemons on a GPU give the results of one CPU worker, and of PyG.

cleave-gpu-test runs these on bare machines too, so they may use no program but Cleave's own
and the driver's.
"""

import dataclasses
import functools
import os
import types

import grpc
import numpy as np
import pytest

import graphs
import pyg
from cleave._protocol import method_named
from client import EVERY_MODEL, Client, assert_same_losses
from clusters import ServedCluster, UpCluster
from faults import LONG_JOB, SAME_TWO, held_after_a_checkpoint, wait_for_fault
from processes import DEADLINE_SECONDS, output_of
from test_budgets import least_budgets
from test_examples import EXAMPLES, GOALS

# With "cpu", most of these tests can themselves be tried without a GPU.
GPU = os.environ.get("CLEAVE_TEST_GPU", "cuda:0")
JOB = {"train": {"epochs": 4, "lr": 0.003}}


class ClusterWithoutGrpcurl(ServedCluster):
    def registered(self):
        path, request, response = method_named("MembershipService.ListDaemons")
        with grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = channel.unary_unary(path, request.SerializeToString, response.FromString)
            pids = {daemon.pid for daemon in call(request(), timeout=DEADLINE_SECONDS).daemons}
        return {name for name, daemon in self.daemons.items() if daemon.process.pid in pids}


@pytest.fixture(scope="module", autouse=True)
def needs_gpu(tmp_path_factory):
    if os.environ.get("CLEAVE_REQUIRE_GPU"):
        return
    folder = tmp_path_factory.mktemp("probe")
    with UpCluster(folder, 1, device=GPU) as up:
        if "error" in up.announcement():
            assert "sees 0 GPUs" in up.log()
            pytest.skip("needs a CUDA build and a GPU")


def client_of(cluster, tmp_path_factory):
    yield Client(tmp_path_factory.mktemp("client"), cluster.address)


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """Three workers that host their samplers. They share the GPU, and so use Gloo."""
    with UpCluster(tmp_path_factory.mktemp("gpu"), 3, device=GPU) as up:
        yield from client_of(up.wait_until_ready(), tmp_path_factory)


@pytest.fixture(scope="module")
def separate(tmp_path_factory):
    with UpCluster(tmp_path_factory.mktemp("gpu"), 2, "--separate-samplers", device=GPU) as up:
        yield from client_of(up.wait_until_ready(), tmp_path_factory)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    with UpCluster(tmp_path_factory.mktemp("gpu"), 2, device=f"{GPU},cpu") as up:
        yield from client_of(up.wait_until_ready(), tmp_path_factory)


@pytest.fixture(scope="module")
def nccl_cluster(tmp_path_factory):
    """NCCL takes two workers on one GPU if it believes that they are on two machines."""
    variables = ["NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "NCCL_DEBUG=INFO"]
    variables += ["NCCL_DEBUG_FILE=/dev/stderr"]
    hosts = {
        name: types.SimpleNamespace(prefix=["env", f"NCCL_HOSTID={name}", *variables])
        for name in ("worker-0", "worker-1")
    }
    with ClusterWithoutGrpcurl(tmp_path_factory.mktemp("nccl"), hosts=hosts) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        for name in hosts:
            cluster.start(name, "--with-sampler", "--device", GPU)
        yield cluster


@pytest.fixture(scope="module")
def nccl(nccl_cluster, tmp_path_factory):
    yield from client_of(nccl_cluster, tmp_path_factory)


@pytest.fixture(scope="module")
def cpu(cluster, tmp_path_factory):
    yield from client_of(cluster, tmp_path_factory)


@pytest.fixture(scope="module")
def on_a_cpu(cpu, dataset):
    return functools.cache(lambda model: cpu.train(dataset, model=EVERY_MODEL[model], **JOB))


def assert_same(results, expected):
    assert_same_losses(results.losses, expected.losses)
    assert results.counters["sampled_edges"] == expected.counters["sampled_edges"]


@pytest.mark.parametrize("model", EVERY_MODEL)
@pytest.mark.parametrize(
    ("way", "workers"), [("hosted", 1), ("hosted", 3), ("separate", 2), ("mixed", 2), ("nccl", 2)]
)
def test_training_gives_the_cpus_result(request, graph, dataset, on_a_cpu, way, workers, model):
    client = request.getfixturevalue(way)
    results = client.train(dataset, model=EVERY_MODEL[model], parallel={"workers": workers}, **JOB)
    assert_same(results, on_a_cpu(model))
    pyg.assert_reproduces_logits(graph, results)


@pytest.mark.parametrize("name", GOALS)
@pytest.mark.parametrize(("way", "workers"), [("hosted", 1), ("separate", 2), ("nccl", 2)])
def test_each_task_gives_the_cpus_result(request, cpu, name, way, workers):
    short = (EXAMPLES / f"{name}.yaml", "--set", "train.max_steps=12")
    expected = cpu.train_file(*short)
    client = request.getfixturevalue(way)
    results = client.train_file(*short, "--set", f"parallel.workers={workers}")
    assert_same(results, expected)
    for metric, value in expected.report["metrics"]["test"].items():
        assert results.report["metrics"]["test"][metric] == pytest.approx(value, abs=0.02)


@pytest.mark.parametrize("way", ["hosted", "nccl"])
def test_replicas_give_the_cpus_losses(request, dataset, on_a_cpu, way):
    parallel = {"workers": 2, "mode": "data"}
    results = request.getfixturevalue(way).train(dataset, parallel=parallel, **JOB)
    assert_same_losses(results.losses, on_a_cpu("sage").losses)


@pytest.mark.parametrize("sampler", ["weighted", "labor"])
def test_each_sampler_draws_the_cpus_edges(hosted, cpu, graph, tmp_path, sampler):
    weights = np.random.default_rng(3).choice([0, 0.25, 1, 40], graph.edges.shape[1])
    folder = dataclasses.replace(graph, weights=weights).write(tmp_path / "graph")
    job = JOB | {"sampler": {"type": sampler}}
    assert_same(hosted.train(folder, parallel={"workers": 2}, **job), cpu.train(folder, **job))


@pytest.mark.parametrize(("precision", "error"), [("tf32", 2e-3), ("bf16", 2e-2)])
def test_rounded_products_change_the_losses_slightly(hosted, dataset, on_a_cpu, precision, error):
    results = hosted.train(dataset, train=JOB["train"] | {"precision": precision})
    np.testing.assert_allclose(results.losses, on_a_cpu("sage").losses, rtol=error)
    capability = output_of(
        "nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"
    )
    can_round = float(capability) >= 8
    assert (results.losses != hosted.train(dataset, **JOB).losses) == can_round


@pytest.mark.parametrize("workers", [1, 2])
def test_the_least_budget_gives_the_same_result(hosted, tmp_path, workers):
    edges = np.random.default_rng(4).integers(4000, size=(2, 80_000))
    graph = graphs.labelled(edges, train=200, val=300, test=3500)
    graph = dataclasses.replace(graph, features=np.tile(graph.features, 30))
    name = f"wide-{workers}"
    hosted.run("import", graph.write(tmp_path / "wide"), "--name", name)
    job = {"sampler": {"fanouts": [10, 10]}, "parallel": {"workers": workers}}
    budget = least_budgets(hosted, name, **job)[0]
    results = hosted.train(name, resources={"memory": budget}, **job)
    assert "pieces" in " ".join(results.report["decisions"])
    assert_same(results, hosted.train(name, **job))
    pyg.assert_reproduces_logits(graph, results)


@pytest.mark.parametrize("model", EVERY_MODEL)
@pytest.mark.parametrize("strategy", ["halo", "layerwise"])
def test_inference_matches_pyg(hosted, graph, dataset, on_a_cpu, model, strategy):
    source = on_a_cpu(model)
    expected = pyg.logits_and_embeddings(pyg.load_model(graph, source), graph)
    for workers in (1, 3):
        settings = {"infer__strategy": strategy, "parallel__workers": workers}
        results = hosted.infer(source.folder, "--dataset", dataset, **settings)
        pyg.assert_inferred(graph, results, expected)


def test_predict_matches_the_jobs_own_logits(hosted, graph, dataset):
    job = hosted.submit(dataset)
    logits = hosted.finish(job).column("logits", graph.ids)
    answer = hosted.json("predict", "--model", job, *graph.ids[:9])
    np.testing.assert_allclose(
        [row["logits"] for row in answer["predictions"]], logits[:9], atol=1e-5
    )


@pytest.mark.parametrize("harm", ["kill", "freeze"])
def test_a_job_over_nccl_outlives_a_worker(nccl_cluster, nccl, dataset, harm):
    undisturbed = nccl.train(dataset, parallel=SAME_TWO, **LONG_JOB)
    survivor = nccl_cluster.daemons["worker-0"]
    assert "NCCL INFO" in survivor.log() or GPU == "cpu"
    job = nccl.submit(dataset, parallel=SAME_TWO, **LONG_JOB)
    with held_after_a_checkpoint(nccl_cluster, nccl, job):
        getattr(nccl_cluster.daemons["worker-1"], harm)()
    wait_for_fault(nccl, job, "worker")
    nccl_cluster.restart("worker-1")
    results = nccl.finish(job)
    assert results.report["recoveries"] >= 1
    assert results.losses == undisturbed.losses
    assert survivor.process.poll() is None
