"""The chart's pods, run as processes with their own arguments and Secrets, train."""

import json
import secrets
import signal
import subprocess

import pytest

from client import ENDLESS, Client, Results, assert_same_losses
from kube_api import ControlPlane, Release
from kubelet import Kubelet, container_of
from processes import DEADLINE_SECONDS, PROGRAM, grpcurl, is_alive, wait_until

CPU = {"gpu": False, "resources": {"requests": {"cpu": "500m"}}}
TWO_WORKERS = {"parallel": {"workers": 2}}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane.start()


@pytest.fixture(scope="module")
def expected(dataset, tmp_path_factory):
    return Client(tmp_path_factory.mktemp("alone")).train(dataset).losses


def run_notes(release, kubelet, folder, command):
    """Runs what `helm install` printed, with `command` in place of its `train job.yaml`."""
    (server,) = kubelet.services.values()
    script = [
        line.replace("train job.yaml --server 127.0.0.1:7420", f"{command} --server {server}")
        for line in release.notes.splitlines()
        # These two need a node, so the client dials the Service itself.
        if line.startswith("  ") and "port-forward" not in line and "rollout status" not in line
    ]
    assert script[-1].endswith(f"cleave {command} --server {server}")
    variables = release.control_plane.environment
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "\n".join(script)],
        cwd=folder,
        env=variables | {"PATH": f"{PROGRAM.parent}:{variables['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def train(release, kubelet, job_file):
    run_notes(release, kubelet, job_file.parent, "train job.yaml --out results --json")
    return Results(job_file.parent / "results")


def assert_probes_pass(kubelet):
    for name in kubelet.pods:
        probes = ("startupProbe", "readinessProbe", "livenessProbe")
        for address in {kubelet.probe_address(name, probe) for probe in probes}:
            reply = grpcurl(address, "grpc.health.v1.Health/Check")
            assert json.loads(reply) == {"status": "SERVING"}


def create_own_secrets(release, server_name):
    release.control_plane.run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
        *("-addext", f"subjectAltName=DNS:{server_name}", "-keyout", "tls.key", "-out", "tls.crt"),
    )
    files = ("--from-file=tls.key", "--from-file=tls.crt", "--from-file=ca.crt=tls.crt")
    release.kubectl("create", "secret", "generic", "own-tls", *files)
    token = f"--from-literal=token={secrets.token_hex()}"
    release.kubectl("create", "secret", "generic", "own-token", token)


def test_hosted_samplers_train_and_an_upgrade_keeps_the_data(
    control_plane, dataset, expected, tmp_path
):
    release = Release(control_plane).install(worker=CPU, store={"shards": 2})
    client = Client(tmp_path)
    with Kubelet(release, tmp_path) as kubelet:
        kubelet.start()
        assert_probes_pass(kubelet)
        first = train(release, kubelet, client.job_file(dataset, **TWO_WORKERS))
        assert_same_losses(first.losses, expected)
        (stored,) = run_notes(release, kubelet, tmp_path, "datasets --json")

        old_pods = list(kubelet.pods)
        release.helm("upgrade", {"worker": CPU, "store": {"shards": 3}})
        # No pod is ever ready here, so the controller does not roll them itself.
        release.pods()
        release.kubectl("delete", "pods", "--all", "--wait=false")
        kubelet.refresh()
        assert "--shards=3" in container_of(kubelet.pods["cleave-store-0"])["args"]
        kubelet.start("cleave-store-2")
        for name in reversed(old_pods):
            kubelet.replace(name)
        # By name, so that the dataset must come from the volumes.
        job_file = client.job_file(stored["name"], **TWO_WORKERS)
        assert train(release, kubelet, job_file).losses == first.losses


def wait_for_training(release, kubelet, folder, job, recoveries):
    def is_training():
        status = run_notes(release, kubelet, folder, f"status {job} --json")
        assert status["state"] in ("queued", "running"), status
        moved = status["activity"] == "training" and status["step"] > status["resumed_step"]
        return status if moved and status["recoveries"] >= recoveries else None

    return wait_until(is_training, f"{job} to train")


def test_a_job_outlives_evictions_to_new_addresses(control_plane, dataset, tmp_path):
    release = Release(control_plane).install(worker=CPU, store={"shards": 2})
    job_file = Client(tmp_path).job_file(dataset, **ENDLESS, **TWO_WORKERS)
    with Kubelet(release, tmp_path) as kubelet:
        kubelet.start()
        job = run_notes(release, kubelet, job_file.parent, "submit job.yaml --json")["id"]
        before = wait_for_training(release, kubelet, tmp_path, job, 0)
        for name in ("cleave-worker-1", "cleave-store-0"):
            kubelet.replace(name)
            after = wait_for_training(release, kubelet, tmp_path, job, before["recoveries"] + 1)
            assert after["active_workers"] == 2
            assert after["resumed_step"] >= before["step"]
            before = after


def test_a_pod_of_two_workers_trains_and_lives_and_ends_as_one(
    control_plane, dataset, expected, tmp_path
):
    worker = {"gpu": False, "replicas": 1, "perPod": 2, "resources": {"requests": {"cpu": 3}}}
    release = Release(control_plane).install(worker=worker)
    client, pod = Client(tmp_path), "cleave-worker-0"
    with Kubelet(release, tmp_path) as kubelet:
        kubelet.start()
        results = train(release, kubelet, client.job_file(dataset, **TWO_WORKERS))
        assert_same_losses(results.losses, expected)
        workers = run_notes(release, kubelet, tmp_path, "workers --json")
        assert {one["name"]: one["threads"] for one in workers} == {f"{pod}-0": 1, f"{pod}-1": 1}

        second = kubelet.daemons(pod)[1]
        second.suspend()
        assert not kubelet.probe(pod, "livenessProbe")
        second.resume()
        assert kubelet.probe(pod, "livenessProbe")

        # An eviction reaches both workers in time for a checkpoint.
        job_file = client.job_file(dataset, **ENDLESS, **TWO_WORKERS)
        job = run_notes(release, kubelet, job_file.parent, "submit job.yaml --json")["id"]
        before = wait_for_training(release, kubelet, tmp_path, job, 0)
        kubelet.replace(pod)
        after = wait_for_training(release, kubelet, tmp_path, job, 1)
        assert after["resumed_step"] >= before["step"]

        # One worker's death ends the container, so that the kubelet restarts it.
        first, second = kubelet.daemons(pod)
        second.kill()
        assert kubelet.wait_for_exit(pod) == 128 + signal.SIGKILL
        assert not is_alive(first)
        kubelet.start(pod)
        assert wait_for_training(release, kubelet, tmp_path, job, 2)["active_workers"] == 2


def test_separate_samplers_train_with_existing_secrets(control_plane, dataset, expected, tmp_path):
    release = Release(control_plane, "team")
    create_own_secrets(release, "graphs.example")
    release.install(
        worker=CPU,
        sampler=CPU | {"separate": True},
        store={"shards": 2},
        service={"port": 443},
        tls={"existingSecret": "own-tls", "serverName": "graphs.example"},
        token={"existingSecret": "own-token"},
    )
    assert set(release.secrets()) == {"own-tls", "own-token"}
    with Kubelet(release, tmp_path) as kubelet:
        assert {"cleave-team-sampler-1", "cleave-team-store-1"} <= set(kubelet.pods)
        kubelet.start()
        assert_probes_pass(kubelet)
        results = train(release, kubelet, Client(tmp_path).job_file(dataset, **TWO_WORKERS))
        assert_same_losses(results.losses, expected)


def test_an_insecure_release_warns_and_needs_no_secret(control_plane, dataset, expected, tmp_path):
    release = Release(control_plane).install(worker=CPU | {"replicas": 1}, insecure=True)
    assert "no TLS and no token" in release.notes
    assert not release.secrets()
    with Kubelet(release, tmp_path) as kubelet:
        kubelet.start()
        results = train(release, kubelet, Client(tmp_path).job_file(dataset))
        assert_same_losses(results.losses, expected)
