"""A Kubernetes control plane on loopback, with no nodes, and Helm releases in it."""

import base64
import contextlib
import json
import os
import secrets
import socket
import subprocess

import yaml

from processes import DEADLINE_SECONDS, ROOT, wait_until

CHART = ROOT / "deploy/helm/cleave"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def selects(labels, resource):
    return labels.items() <= resource["metadata"]["labels"].items()


class ControlPlane(contextlib.ExitStack):
    """etcd, the API server, and the controllers that turn StatefulSets into pods and claims."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._processes = {}
        # Nothing else is inherited, so no tool can find the user's own cluster.
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }

    def start(self):
        etcd, peer, api = (f"127.0.0.1:{port}" for port in free_ports(3))
        self._write_credentials(api)
        self._spawn(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls=http://{etcd}",
            f"--advertise-client-urls=http://{etcd}",
            f"--listen-peer-urls=http://{peer}",
            f"--initial-advertise-peer-urls=http://{peer}",
            f"--initial-cluster=default=http://{peer}",
        )
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://{etcd}",
            "--bind-address=127.0.0.1",
            f"--secure-port={api.partition(':')[2]}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        wait_until(self._is_ready, "the API server")
        self._spawn(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--controllers=statefulset,serviceaccount,ephemeral-volume",
            "--leader-elect=false",
            "--secure-port=0",
        )
        return self

    def run(self, *command, stdin="", check=True):
        result = subprocess.run(
            [*map(str, command)],
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
        assert not check or result.returncode == 0, f"{command}:\n{result.stderr}"
        return result

    def _write_credentials(self, address):
        token = secrets.token_hex()
        (self.folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
        self.run("openssl", "genrsa", "-out", "accounts.key", 2048)
        cluster = {"server": f"https://{address}", "certificate-authority": "apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").touch(0o600)
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(config))

    def _spawn(self, program, *flags):
        with (self.folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen(
                [program, *flags], cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        self._processes[program] = self.enter_context(process)
        self.callback(process.kill)

    def _is_ready(self):
        for program, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{program}.log").read_text()
        # It writes its certificate as it starts.
        if not (self.folder / "apiserver.crt").exists():
            return False
        return self.run("kubectl", "get", "--raw=/readyz", check=False).returncode == 0


class Release:
    """The chart, in a new namespace that admits only pods of a Pod Security Standard."""

    def __init__(self, control_plane, name="cleave", standard="restricted"):
        self.control_plane = control_plane
        self.name = name
        self.namespace = f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": standard}
        metadata = {"name": self.namespace, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def kubectl(self, *arguments, stdin=""):
        return self.control_plane.run("kubectl", "-n", self.namespace, *arguments, stdin=stdin)

    def create(self, resource):
        self.kubectl("create", "-f", "-", stdin=json.dumps(resource))

    def helm(self, verb, values, check=True):
        command = ["helm", verb, self.name, CHART, "-n", self.namespace, "-f", "-"]
        return self.control_plane.run(*command, stdin=json.dumps(values), check=check)

    def install(self, **values):
        self.notes = self.helm("install", values).stdout.partition("NOTES:\n")[2]
        return self

    def get(self, kind):
        """The namespace's objects of one kind, by name."""
        items = json.loads(self.kubectl("get", kind, "-o", "json").stdout)["items"]
        return {item["metadata"]["name"]: item for item in items}

    def pods(self):
        """Waits for every pod that the StatefulSets ask for."""
        wanted = sum(each["spec"]["replicas"] for each in self.get("statefulsets").values())

        def all_pods():
            pods = self.get("pods")
            return pods if len(pods) == wanted else None

        return wait_until(all_pods, f"{wanted} pods to be admitted")

    def secrets(self):
        """The files of each Secret, Helm's own records aside."""
        return {
            name: {key: base64.b64decode(value) for key, value in secret["data"].items()}
            for name, secret in self.get("secrets").items()
            if not secret["type"].startswith("helm.sh/")
        }
