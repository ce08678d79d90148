"""Runs a release's pods as processes, standing in for the kubelet, the pod network and DNS.

A pod's command line is the API server's, but for these: $(VARIABLE) is expanded, a mount path
becomes a folder, a Service becomes its pod, and 0.0.0.0 becomes the pod's own loopback address.
"""

import contextlib
import math
import os
import random
import re
import signal
import socket
import subprocess

import psutil

from kube_api import selects
from processes import DEADLINE_SECONDS, PROGRAM, wait_until

# As in the image.
SEARCH_PATH = f"{PROGRAM.parent}:/usr/bin:/bin"


def expand(text, variables):
    def value(match):
        return "$" if match[0] == "$$" else variables.get(match[1], match[0])

    return re.sub(r"\$\$|\$\((\w+)\)", value, text)


def container_of(pod):
    (container,) = pod["spec"]["containers"]
    return container


def port_of(pod, name):
    """The port "grpc" is called "tls-grpc" where it carries TLS."""
    ports = container_of(pod)["ports"]
    return next(port["containerPort"] for port in ports if port["name"] in (name, f"tls-{name}"))


def variables_of(pod, ip):
    metadata, container = pod["metadata"], container_of(pod)
    cpu = container["resources"].get("requests", {}).get("cpu", "0")
    fields = {
        "metadata.name": metadata["name"],
        "status.podIP": ip,
        "requests.cpu": str(math.ceil(int(cpu[:-1]) / 1000) if cpu.endswith("m") else cpu),
    } | {f"metadata.labels['{key}']": value for key, value in metadata["labels"].items()}
    variables = {}
    for entry in container["env"]:
        match entry:
            case {"valueFrom": {"fieldRef": {"fieldPath": field}}}:
                value = fields[field]
            case {"valueFrom": {"resourceFieldRef": {"resource": field, "divisor": "1"}}}:
                value = fields[field]
            case _:
                value = expand(entry["value"], variables)
        variables[entry["name"]] = value
    return variables


def kill_container(process):
    # Once it has been reaped, its id may be another's.
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)


class Kubelet(contextlib.ExitStack):
    def __init__(self, release, folder):
        super().__init__()
        self._release = release
        self._folder = folder
        self._processes = {}
        # Ports are the chart's, so each run takes a subnet of its own.
        subnet = f"127.{random.randrange(1, 255)}.{random.randrange(256)}"
        self._free_ips = (f"{subnet}.{host}" for host in range(1, 255))
        self.ips = {}
        self.refresh()

    def refresh(self):
        """Reads the release again. Running processes keep the arguments that they have."""
        self.pods = self._release.pods()
        self.ips = {name: self.ips.get(name) or next(self._free_ips) for name in self.pods}
        self.services = dict(self._service_addresses())
        self._secrets = self._release.secrets()

    def start(self, *names):
        """Starts the pods named, or all, at once, and waits until their startup probes pass."""
        for name in names or self.pods:
            self._spawn(name)
        for name in names or self.pods:
            wait_until(lambda name=name: self._has_started(name), f"{name} to start")

    def replace(self, *names):
        """Ends the pods as an eviction does. They come back on new addresses, with their claims."""
        for name in names:
            self._processes[name].terminate()
        for name in names:
            grace = self.pods[name]["spec"]["terminationGracePeriodSeconds"]
            assert self._processes[name].wait(grace) == 0
            # A Service's address stays, and here that is its pod's.
            if self.address(name, "grpc") not in self.services.values():
                self.ips[name] = next(self._free_ips)
        self.start(*names)

    def address(self, name, port):
        return f"{self.ips[name]}:{port_of(self.pods[name], port)}"

    def probe_address(self, name, probe):
        return f"{self.ips[name]}:{container_of(self.pods[name])[probe]['grpc']['port']}"

    def probe(self, name, kind):
        """Whether a probe's command succeeds, or else whether its port is open."""
        probe = container_of(self.pods[name])[kind]
        if "grpc" in probe:
            host, _, port = self.probe_address(name, kind).partition(":")
            with socket.socket() as connection:
                return connection.connect_ex((host, int(port))) == 0
        result = subprocess.run(
            [expand(word, {}) for word in probe["exec"]["command"]],
            env=variables_of(self.pods[name], self.ips[name]) | {"PATH": SEARCH_PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=DEADLINE_SECONDS,
        )
        return result.returncode == 0

    def daemons(self, name):
        """The processes of a pod that has several, in the order of their ports."""
        children = psutil.Process(self._processes[name].pid).children()
        return sorted(children, key=psutil.Process.cmdline)

    def wait_for_exit(self, name):
        return self._processes[name].wait(DEADLINE_SECONDS)

    def _service_addresses(self):
        for name, service in self._release.get("services").items():
            spec = service["spec"]
            if spec["clusterIP"] == "None":
                continue
            (pod,) = (key for key, pod in self.pods.items() if selects(spec["selector"], pod))
            for port in spec["ports"]:
                dialled = f"{name}.{self._release.namespace}.svc:{port['port']}"
                yield dialled, self.address(pod, port["targetPort"])

    def _prepare(self, name, volume):
        if claim := volume.get("persistentVolumeClaim"):
            folder = self._folder / claim["claimName"]
        else:
            folder = self._folder / self.ips[name] / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        if secret := volume.get("secret"):
            files = self._secrets[secret["secretName"]]
            for item in secret["items"]:
                (folder / item["path"]).write_bytes(files[item["key"]])
        return folder

    def _spawn(self, name):
        pod, ip = self.pods[name], self.ips[name]
        container = container_of(pod)
        volumes = {volume["name"]: self._prepare(name, volume) for volume in pod["spec"]["volumes"]}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}

        def translate(value):
            for path, folder in mounts.items():
                if f"{value}/".startswith(f"{path}/"):
                    return f"{folder}{value.removeprefix(path)}"
            assert not value.startswith("/"), f"{value} is on no volume of {name}"
            assert ".svc" not in value or value in self.services, f"{value} is no Service"
            return self.services.get(value, value.replace("0.0.0.0:", f"{ip}:"))

        variables = variables_of(pod, ip)
        flags = (expand(argument, variables).partition("=") for argument in container["args"])
        command = [expand(word, variables) for word in container["command"]]
        with self._log(name).open("a") as log:
            process = subprocess.Popen(
                [*command, *(flag + equals + translate(value) for flag, equals, value in flags)],
                env={key: translate(value) for key, value in variables.items()}
                | {"PATH": SEARCH_PATH},
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if name not in self._processes:
            self.callback(lambda: print(f"log of {name}:\n{self._log(name).read_text()}"))
        self._processes[name] = self.enter_context(process)
        self.callback(kill_container, process)

    def _log(self, name):
        return self._folder / f"{name}.log"

    def _has_started(self, name):
        assert self._processes[name].poll() is None, self._log(name).read_text()
        return self.probe(name, "startupProbe")
