"""What the Helm chart installs in a real API server, and what it refuses."""

import json
import re

import pytest

from kube_api import CHART, ControlPlane, Release, selects
from kubelet import container_of, expand, port_of, variables_of
from processes import ROOT, wait_until

COORDINATOR, STORE, WORKER = "cleave-coordinator-0", "cleave-store-0", "cleave-worker-0"
PLATFORM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
# The operator's own definition is not at hand, so this one checks no field.
SERVICE_MONITORS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
    "spec": {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"plural": "servicemonitors", "kind": "ServiceMonitor"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane.start()


@pytest.fixture(scope="module")
def defaults(control_plane):
    return Release(control_plane).install()


def admits(policies, source, target, port):
    """Whether a pod of the namespace may connect to another, by the rules of NetworkPolicy."""

    def has_source(peer):
        labels = peer.get("podSelector", {}).get("matchLabels", {})
        return "ipBlock" not in peer and selects(labels, source)

    specs = [policy["spec"] for policy in policies.values()]
    specs = [spec for spec in specs if selects(spec["podSelector"]["matchLabels"], target)]
    return not specs or any(
        any(map(has_source, rule.get("from") or [{}]))
        and any(entry.get("port", port) == port for entry in rule.get("ports") or [{}])
        for spec in specs
        for rule in spec["ingress"]
    )


def lasting_claims(release):
    """Those that no pod takes with it."""
    claims = release.get("persistentvolumeclaims")
    return {name for name, claim in claims.items() if "ownerReferences" not in claim["metadata"]}


def memory_limits(release):
    return {
        container_of(pod)["name"]: container_of(pod)["resources"]["limits"]["memory"]
        for pod in release.pods().values()
    }


def test_the_chart_passes_lint_and_is_for_this_version(control_plane, serverless):
    control_plane.run("helm", "lint", "--strict", CHART)
    version = serverless.run("--version").stdout.split()[1]
    assert f'appVersion: "{version}"' in (CHART / "Chart.yaml").read_text()


def test_the_image_is_given_every_folder_that_the_build_reads():
    folders = re.findall(r"add_subdirectory\((\w+)", (ROOT / "CMakeLists.txt").read_text())
    kept = re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(folders) <= set(kept)


def test_the_defaults_give_volumes_and_workers_with_a_gpu(defaults):
    pods = defaults.pods()
    assert set(pods) == {COORDINATOR, STORE, WORKER, "cleave-worker-1"}
    assert lasting_claims(defaults) == {f"data-{COORDINATOR}", f"data-{STORE}"}
    worker = container_of(pods[WORKER])
    assert worker["resources"]["limits"] == {"nvidia.com/gpu": "1", "memory": "8Gi"}
    assert {"--with-sampler", "--device=cuda:0"} <= set(worker["args"])
    assert "/dev/shm" in [mount["mountPath"] for mount in worker["volumeMounts"]]
    for pod in pods.values():
        assert container_of(pod)["securityContext"]["readOnlyRootFilesystem"]
        assert pod["spec"]["terminationGracePeriodSeconds"] > 25


def flag_values(pod, flag):
    arguments = (word.partition("=") for word in container_of(pod)["args"])
    return [value for name, _, value in arguments if name == flag]


def test_a_pod_of_several_gpus_has_a_worker_for_each_in_one_container(control_plane):
    release = Release(control_plane).install(worker={"perPod": 12}, sampler={"separate": True})
    pods, policies = release.pods(), release.get("networkpolicies")
    worker, sampler = pods[WORKER], pods["cleave-sampler-0"]
    assert container_of(worker)["resources"]["limits"]["nvidia.com/gpu"] == "12"
    assert flag_values(worker, "--device") == [f"cuda:{gpu}" for gpu in range(12)]
    assert flag_values(sampler, "--device") == ["cpu"] * 12
    assert flag_values(sampler, "--pair") == flag_values(worker, "--pair")
    assert container_of(pods[STORE])["command"] == ["cleave"]

    stranger = {"metadata": {"labels": {}}}
    for role, pod in (("worker", worker), ("sampler", sampler)):
        assert len(set(flag_values(pod, "--pair"))) == len(set(flag_values(pod, "--name"))) == 12
        grpc, health, metrics = (
            [int(address.partition(":")[2]) for address in flag_values(pod, flag)]
            for flag in ("--listen", "--health", "--metrics")
        )
        assert len({*grpc, *health, *metrics}) == 36
        assert container_of(pod)["livenessProbe"]["exec"]["command"][4:] == [*map(str, health)]
        service = release.get("services")[f"cleave-{role}"]["spec"]
        targets = {port["port"]: port_of(pod, port["targetPort"]) for port in service["ports"]}
        assert targets == {port: port for port in grpc + metrics}
        for port in grpc + health + metrics:
            assert admits(policies, stranger, pod, port) == (port in metrics)
        assert all(admits(policies, pods[COORDINATOR], pod, port) for port in grpc)


def test_rdma_adds_devices_and_networks_and_loosens_nothing_unless_asked(control_plane, defaults):
    strict = container_of(defaults.pods()[WORKER])["securityContext"]
    assert strict["capabilities"] == {"drop": ["ALL"]}
    rdma = {"resources": {"rdma/ib": 2}, "networks": ["rail-0", "net/rail-1"]}
    worker = {"replicas": 1, "podAnnotations": {"note": "kept"}, "env": {"NCCL_IB_HCA": "=mlx5_0"}}
    pod = Release(control_plane).install(worker=worker | {"rdma": rdma}).pods()[WORKER]
    assert container_of(pod)["resources"]["requests"]["rdma/ib"] == "2"
    networks = {"k8s.v1.cni.cncf.io/networks": "rail-0,net/rail-1"}
    assert pod["metadata"]["annotations"] == networks | {"note": "kept"}
    assert variables_of(pod, "127.0.0.1")["NCCL_IB_HCA"] == "=mlx5_0"
    assert container_of(pod)["securityContext"] == strict

    release = Release(control_plane, standard="privileged")
    pods = release.install(worker={"rdma": rdma | {"ipcLockAsRoot": True}}).pods()
    assert "workers run as root" in release.notes
    assert container_of(pods[WORKER])["securityContext"] == strict | {
        "runAsUser": 0,
        "runAsNonRoot": False,
        "capabilities": {"drop": ["ALL"], "add": ["IPC_LOCK"]},
    }
    assert container_of(pods[STORE])["securityContext"] == strict


def render(control_plane, values):
    command = ["helm", "template", CHART, "-f", "-"]
    return control_plane.run(*command, stdin=json.dumps(values), check=False)


def test_values_without_the_optional_keys_give_the_defaults(control_plane):
    """So they come from `helm upgrade --reuse-values`, if the release's own chart lacked them."""
    usual = render(control_plane, {"insecure": True})
    absent = dict.fromkeys(["perPod", "rdma", "modules"])
    newer = {"coordinator": {"regrowWaitSeconds": None}, "store": {"copies": None}}
    bare = render(control_plane, {"insecure": True, "worker": absent, "serving": None} | newer)
    assert bare.returncode == 0, bare.stderr
    assert bare.stdout == usual.stdout


@pytest.mark.parametrize(
    ("worker", "error"),
    [
        ({"gpu": False, "rdma": {"networks": ["rail"]}}, "needs worker.gpu"),
        ({"rdma": {"resources": {"nvidia.com/gpu": 4}}}, "already asks for"),
        (
            {"rdma": {"networks": ["a"]}, "podAnnotations": {"k8s.v1.cni.cncf.io/networks": "b"}},
            "not both",
        ),
    ],
    ids=["cpus", "resource", "annotation"],
)
def test_rdma_is_refused_beside_values_that_contradict_it(control_plane, worker, error):
    assert error in render(control_plane, {"worker": worker}).stderr


def test_only_workers_get_modules_and_by_default_none(control_plane, defaults):
    assert flag_values(defaults.pods()[WORKER], "--allow-module") == []
    modules = {
        "allow": ["torch_geometric.nn", "ours.layers:Conv", "*"],
        "python": "/opt/a $(POD_IP)/python",
        "configMap": "007",
        "volume": {"persistentVolumeClaim": {"claimName": "layers"}},
    }
    worker = {"replicas": 1, "perPod": 2, "modules": modules}
    pods = Release(control_plane).install(worker=worker, sampler={"separate": True}).pods()
    pod = pods.pop(WORKER)
    assert flag_values(pod, "--allow-module") == modules["allow"] * 2
    pythons = {expand(value, {"POD_IP": "1"}) for value in flag_values(pod, "--python")}
    assert pythons == {modules["python"]}
    mounts = {mount["mountPath"]: mount for mount in container_of(pod)["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    files, claim = (mounts[path] for path in flag_values(pod, "--module-path")[:2])
    assert files["readOnly"]
    assert claim["readOnly"]
    assert volumes[files["name"]]["configMap"]["name"] == "007"
    assert volumes[claim["name"]]["persistentVolumeClaim"]["claimName"] == "layers"
    assert not any("module" in json.dumps(other["spec"]) for other in pods.values())

    unusable = render(control_plane, {"worker": {"modules": {"configMap": "layers"}}})
    assert "worker.modules.allow" in unusable.stderr


def test_serving_pods_are_workers_that_take_no_job(control_plane):
    worker = {"replicas": 1, "perPod": 2, "modules": {"allow": ["ours"], "configMap": "layers"}}
    release = Release(control_plane).install(worker=worker, serving={"replicas": 2})
    pods, policies = release.pods(), release.get("networkpolicies")
    assert set(pods) == {COORDINATOR, STORE, WORKER, "cleave-serving-0", "cleave-serving-1"}
    pod = pods["cleave-serving-1"]
    arguments = container_of(pod)["args"]
    assert arguments[:2] == ["serve", "worker"]
    assert {"--serve-only", "--with-sampler", "--device=cpu"} <= set(arguments)
    assert flag_values(pod, "--pair") == ["serving-$(POD_INDEX)"]
    assert flag_values(pod, "--allow-module") == ["ours"]
    mounts = {mount["mountPath"] for mount in container_of(pod)["volumeMounts"]}
    assert {"/scratch", *flag_values(pod, "--module-path")} <= mounts
    assert "--serve-only" not in container_of(pods[WORKER])["args"]
    assert admits(policies, pods[COORDINATOR], pod, 7420)
    assert not admits(policies, {"metadata": {"labels": {}}}, pod, 7420)


def test_the_image_and_every_pod_are_for_one_platform(defaults):
    stages = re.findall(r"^FROM (\S+)", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE)
    assert set(stages) == {"--platform=linux/amd64"}
    assert [pod["spec"]["nodeSelector"] for pod in defaults.pods().values()] == [PLATFORM] * 4


def test_every_pod_has_a_memory_limit_which_follows_its_request(control_plane, defaults):
    assert memory_limits(defaults) == {"coordinator": "4Gi", "store": "4Gi", "worker": "8Gi"}
    release = Release(control_plane).install(
        worker={"resources": {"requests": {"memory": "64Gi"}, "limits": {"cpu": 8}}},
        store={"resources": {"limits": {"memory": "6Gi"}}},
        sampler={"separate": True},
    )
    limits = {"coordinator": "4Gi", "store": "6Gi", "worker": "64Gi", "sampler": "4Gi"}
    assert memory_limits(release) == limits
    assert container_of(release.pods()[WORKER])["resources"]["limits"]["cpu"] == "8"

    refused = release.helm("upgrade", {"store": {"resources": None}}, check=False)
    assert "store.resources needs requests.memory or limits.memory" in refused.stderr


def test_scratch_files_go_to_a_sized_claim_that_ends_with_its_pod(control_plane):
    release = Release(control_plane).install(
        worker={"replicas": 1},
        sampler={"separate": True, "scratch": {"size": "7Gi", "storageClass": "local"}},
    )
    pods = release.pods()
    for name, size, kind in ((WORKER, "50Gi", None), ("cleave-sampler-0", "7Gi", "local")):
        mounts = {one["mountPath"]: one["name"] for one in container_of(pods[name])["volumeMounts"]}
        wanted = f"{name}-{mounts[variables_of(pods[name], '127.0.0.1')['TMPDIR']]}"
        claim = wait_until(
            lambda key=wanted: release.get("persistentvolumeclaims").get(key), wanted
        )
        assert claim["spec"]["resources"]["requests"] == {"storage": size}
        assert claim["spec"].get("storageClassName") == kind
        assert [owner["name"] for owner in claim["metadata"]["ownerReferences"]] == [name]


@pytest.mark.parametrize(("insecure", "protocol"), [(False, "tls"), (True, "grpc")])
def test_services_tell_a_mesh_what_their_ports_carry(control_plane, insecure, protocol):
    release = Release(control_plane).install(insecure=insecure)
    pods, services = release.pods(), release.get("services")
    assert len(services) == 4
    for service in services.values():
        (port,) = (port for port in service["spec"]["ports"] if port["port"] == 7420)
        assert port["appProtocol"] == port["name"].split("-")[0] == protocol
        pod = next(pod for pod in pods.values() if selects(service["spec"]["selector"], pod))
        named = {one["name"]: one["containerPort"] for one in container_of(pod)["ports"]}
        assert named[port["targetPort"]] == 7420


def test_only_workers_reach_collectives_and_only_daemons_reach_daemons(defaults):
    policies = defaults.get("networkpolicies")
    pods = defaults.pods()
    stranger = {"metadata": {"labels": {"app.kubernetes.io/component": "worker"}}}
    for name, target in pods.items():
        grpc = port_of(target, "grpc")
        assert admits(policies, stranger, target, grpc) == (name == COORDINATOR)
        assert admits(policies, stranger, target, port_of(target, "metrics"))
        assert not admits(policies, stranger, target, 40000)
        for peer, source in pods.items():
            assert admits(policies, source, target, grpc)
            assert admits(policies, source, target, 40000) == (
                "worker" in name and "worker" in peer
            )


def test_an_empty_list_of_peers_admits_nobody(control_plane):
    release = Release(control_plane).install(networkPolicy={"clients": [], "scrapers": []})
    policies, coordinator = release.get("networkpolicies"), release.pods()[COORDINATOR]
    for port in ("grpc", "metrics"):
        assert not admits(
            policies, {"metadata": {"labels": {}}}, coordinator, port_of(coordinator, port)
        )


def test_an_upgrade_keeps_the_secrets_and_never_drops_a_shard(control_plane, defaults):
    release = Release(control_plane).install()
    before = release.secrets()
    assert set(before) == {"cleave-tls", "cleave-token"}
    assert all(files != before[name] for name, files in defaults.secrets().items())
    release.helm("upgrade", {"worker": {"replicas": 3}, "store": {"shards": 2}})
    assert release.secrets() == before
    assert {"cleave-worker-2", "cleave-store-1"} <= set(release.pods())

    refused = release.helm("upgrade", {"store": {"shards": 1}}, check=False)
    assert "store.shards cannot shrink from 2 to 1" in refused.stderr
    release.helm("upgrade", {"store": {"shards": 2, "copies": 2}})
    refused = release.helm("upgrade", {"store": {"shards": 2, "copies": 1}}, check=False)
    assert "store.copies cannot go back" in refused.stderr

    control_plane.run("helm", "uninstall", release.name, "-n", release.namespace)
    assert len(lasting_claims(release)) == 3


def test_values_stay_text(control_plane):
    text = 'a: "b"\n---\n# {{ .Release.Name }} $(POD_IP) $$ \\ é'
    release = Release(control_plane, "007").install(
        image={"tag": "1.10", "pullSecrets": ["123"]},
        store={"volume": {"storageClass": "true"}},
        token={"existingSecret": "1e3"},
        service={"annotations": {"note": text}},
        worker={
            "env": {"NOTE": text, "NO": "no"},
            "podAnnotations": {"note": text},
            "podLabels": {"team": "010", "app.kubernetes.io/component": "store"},
            "nodeSelector": {"gpu": "true"},
        },
    )
    pod = release.pods()["cleave-007-worker-0"]
    assert container_of(pod)["image"] == "cleave:1.10"
    assert variables_of(pod, "127.0.0.1").items() >= {"NOTE": text, "NO": "no"}.items()
    assert pod["metadata"]["annotations"]["note"] == text
    assert selects({"team": "010", "app.kubernetes.io/component": "worker"}, pod)
    assert pod["spec"]["nodeSelector"] == PLATFORM | {"gpu": "true"}
    assert pod["spec"]["imagePullSecrets"] == [{"name": "123"}]
    assert "1e3" in [each.get("secret", {}).get("secretName") for each in pod["spec"]["volumes"]]
    assert release.get("services")["cleave-007"]["metadata"]["annotations"]["note"] == text
    claim = release.get("persistentvolumeclaims")["data-cleave-007-store-0"]
    assert claim["spec"]["storageClassName"] == "true"


def test_the_service_monitor_finds_each_daemon_once_under_the_longest_name(control_plane):
    release = Release(control_plane, "a.b-" + "x" * 49)
    release.create(SERVICE_MONITORS)
    release.kubectl("wait", "--for=condition=Established", "crd", "--all")
    release.install(
        worker={"perPod": 2},
        sampler={"separate": True},
        serviceMonitor={"enabled": True, "labels": {"release": "mine"}},
    )
    (monitor,) = release.get("servicemonitors").values()
    assert selects({"release": "mine"}, monitor)
    endpoints = [endpoint["port"] for endpoint in monitor["spec"]["endpoints"]]
    pods, scraped = release.pods(), []
    for job, service in release.get("services").items():
        assert job.startswith("cleave")
        assert selects(monitor["spec"]["selector"]["matchLabels"], service)
        scraped += [
            (name, f"0.0.0.0:{port_of(pod, port['targetPort'])}")
            for port in service["spec"]["ports"]
            for name, pod in pods.items()
            if port["name"] in endpoints and selects(service["spec"]["selector"], pod)
        ]
    served = [(name, one) for name, pod in pods.items() for one in flag_values(pod, "--metrics")]
    assert sorted(scraped) == sorted(served)
    assert len(served) == 10


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"workers": 2}, "workers"),
        ({"worker": {"replica": 2}}, "replica"),
        ({"worker": {"replicas": -1}}, "/worker/replicas"),
        ({"worker": {"gpu": "false"}}, "/worker/gpu"),
        ({"worker": {"perPod": 0}}, "/worker/perPod"),
        ({"worker": {"perPod": 17}}, "/worker/perPod"),
        ({"worker": {"rdma": {"resources": {"memory": 1}}}}, "memory"),
        ({"worker": {"rdma": {"resources": {"rdma/ib": 0.5}}}}, "/worker/rdma/resources"),
        ({"worker": {"rdma": {"networks": ["a,b"]}}}, "/worker/rdma/networks"),
        ({"worker": {"modules": {"allow": ["a,b"]}}}, "/worker/modules/allow"),
        ({"worker": {"modules": {"allow": "layers"}}}, "/worker/modules/allow"),
        ({"worker": {"modules": {"volume": {"claimName": "a"}}}}, "/worker/modules/volume"),
        ({"worker": {"env": {"POD_IP": "x"}}}, "POD_IP"),
        ({"worker": {"resources": {"requests": {"memory": "8GB"}}}}, "/requests/memory"),
        ({"worker": {"env": {"TMPDIR": "/tmp"}}}, "TMPDIR"),
        ({"worker": {"scratch": {"size": "50"}}}, "/worker/scratch/size"),
        ({"sampler": {"scratch": None}}, "scratch"),
        ({"store": {"shards": 0}}, "/store/shards"),
        ({"store": {"shards": 65}}, "/store/shards"),
        ({"store": {"copies": 3}}, "/store/copies"),
        ({"store": {"volume": {"size": "100"}}}, "/store/volume/size"),
        ({"coordinator": {"replacementWaitSeconds": "2m"}}, "/replacementWaitSeconds"),
        ({"image": {"tag": 1.1}}, "/image/tag"),
        ({"tls": {"existingSecret": "mine"}}, "/tls/serverName"),
        ({"tls": {"serverName": "mine"}}, "/tls/serverName"),
        ({"token": {"existingSecret": "a; b"}}, "/token/existingSecret"),
        ({"networkPolicy": {"clients": [{"pods": {}}]}}, "/networkPolicy/clients"),
        ({"podSecurityContext": {"runAsUser": 0}}, "/runAsUser"),
    ],
    ids=lambda value: value.strip("/") if isinstance(value, str) else "",
)
def test_the_schema_refuses(control_plane, values, named):
    result = render(control_plane, values)
    assert result.returncode != 0
    assert "schema" in result.stderr
    assert named in result.stderr


def test_two_copies_need_two_shards(control_plane):
    result = render(control_plane, {"store": {"copies": 2}})
    assert result.returncode != 0
    assert "needs at least two store.shards" in result.stderr
