"""Reads daemons' metrics, directly or through a real Prometheus on loopback."""

import contextlib
import http.client
import json
import re
import shutil
import subprocess
import urllib.parse

import yaml

from processes import ANY_PORT, DEADLINE_SECONDS, ROOT, lacking, wait_until

MONITORING = ROOT / "deploy/monitoring"


def tool(name):
    """The path of a program of Debian's prometheus package."""
    return shutil.which(name) or lacking(f"{name} is not on the PATH: apt-get install prometheus")


def promtool(*arguments, stdin=""):
    result = subprocess.run(
        [tool("promtool"), *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def get(address, path):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=20)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def exposition(daemon):
    """The text of /metrics, for one of the daemons that `up` lists."""
    status, text = get(daemon["metrics"], "/metrics")
    assert status == 200, text
    return text


def samples(daemon):
    """Values by series, such as 'name{label="value"}'."""
    lines = re.findall(r"^(\w.*) (\S+)$", exposition(daemon), re.MULTILINE)
    return {series: float(value) for series, value in lines}


class Prometheus(contextlib.ExitStack):
    """Scrapes `daemons` with the shipped configuration and rules, only more often."""

    def __init__(self, folder, daemons):
        super().__init__()
        self._folder = folder
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        shutil.copy(MONITORING / "alerts.yml", folder)
        targets = [{"targets": [daemon["metrics"] for daemon in daemons]}]
        (folder / "targets.json").write_text(json.dumps(targets))

    def start(self):
        log = self._folder / "prometheus.log"
        command = [tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        process = subprocess.Popen(
            [*command, f"--web.listen-address={ANY_PORT}"],
            cwd=self._folder,
            stderr=self.enter_context(log.open("w")),
        )
        self.enter_context(process)
        self.callback(process.kill)

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r'msg="Listening on" address=(\S+)\n', log.read_text())

        self._address = wait_until(address, "Prometheus to listen")[1]
        wait_until(lambda: get(self._address, "/-/ready")[0] == 200, "Prometheus to be ready")
        return self

    def api(self, endpoint, **parameters):
        path = f"/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}"
        status, text = get(self._address, path)
        assert status == 200, f"{parameters}: {text}"
        return json.loads(text)["data"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]
