"""The command line, and the results that it saves."""

import filecmp
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import yaml

from processes import DEADLINE_SECONDS, PROGRAM, Background, environment, wait_until

SMALL_JOB = {
    "model": {"type": "sage", "layers": 2, "hidden": 24, "dropout": 0.5},
    "sampler": {"fanouts": [4, 3]},
    "train": {"epochs": 2, "batch_size": 64, "lr": 0.01},
}
# Sections to put over SMALL_JOB.
ENDLESS = {"train": {"epochs": 100_000_000}, "eval": {"every": 0}}
MODELS = {
    "sage": {"type": "sage"},
    "gcn": {"type": "gcn"},
    "gat": {"type": "gat", "heads": 4},
}
RESIDUAL_MAX = {"aggregation": "max", "normalization": "layer", "residual": True}
EVERY_MODEL = MODELS | {
    "gin": {"type": "gin"},
    "custom": {"type": "custom", "layer": RESIDUAL_MAX},
}


class Results:
    """A folder that `train`, `infer` or `download` has written."""

    def __init__(self, folder):
        self.folder = folder
        self.report = json.loads((folder / "report.json").read_text())
        self.job = yaml.safe_load((folder / "job.yaml").read_text())
        self.losses = [step["loss"] for step in self.report["steps"]]
        self.counters = self.report["counters"]
        self.model_file = folder / "model.safetensors"

    def accuracy(self, split):
        return self.report["metrics"][split]["accuracy"]

    def column(self, name, ids, vertex_type=None):
        """A column of the tables in the order of `ids`, which must be exactly the type's rows."""
        file = "embeddings.parquet" if name == "embedding" else "predictions.parquet"
        table = pq.read_table(
            self.folder / file, filters=vertex_type and [("type", "=", vertex_type)]
        )
        assert sorted(table["id"].to_pylist()) == sorted(ids)
        row_of = {vertex: row for row, vertex in enumerate(table["id"].to_pylist())}
        values = table[name].to_numpy()[[row_of[vertex] for vertex in ids]]
        return np.stack(values).astype(float) if name != "prediction" else np.array(values.tolist())


def assert_same_losses(actual, expected):
    """Training amplifies rounding, so only the first two steps must agree closely."""
    assert len(actual) == len(expected) >= 2
    np.testing.assert_allclose(actual[:2], expected[:2], rtol=1e-5, equal_nan=False)
    np.testing.assert_allclose(actual[:20], expected[:20], rtol=1e-2, equal_nan=False)


def assert_identical(actual, expected):
    """Bit for bit: every loss, the weights, and what was computed from them."""
    assert actual.losses == expected.losses
    assert actual.report["metrics"] == expected.report["metrics"]
    assert actual.counters == expected.counters
    for name in ("model.safetensors", "predictions.parquet"):
        assert filecmp.cmp(actual.folder / name, expected.folder / name, shallow=False), name


def overrides(**settings):
    return [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]


class Client:
    """Runs commands in `folder`: against `server`, or with none.

    Each gets `flags` and `variables`, and runs under `prefix`.
    """

    def __init__(self, folder, server=None, *, flags=(), variables=None, prefix=()):
        self.folder = folder
        self.home = folder / "home"
        self.server = server
        self._flags = flags
        self._variables = variables or {}
        self._prefix = prefix

    def run(self, *arguments, status=0):
        variables = environment(self.home) | self._variables
        if self.server:
            variables["CLEAVE_SERVER"] = self.server
        result = subprocess.run(
            [*self._prefix, PROGRAM, *map(str, [*arguments, *self._flags])],
            cwd=self.folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
        assert result.returncode == status, f"{arguments}:\n{result.stdout}{result.stderr}"
        return result

    def start(self, *arguments):
        """Runs a command against the server in the background."""
        flags = ["--server", self.server, *self._flags]
        return Background(self.home, *arguments, *flags, prefix=self._prefix)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def job_file(self, dataset, **sections):
        """Writes SMALL_JOB, with the keys of `sections` put over it, in a new folder."""
        job = {"dataset": str(dataset)}
        for name, keys in (SMALL_JOB | sections).items():
            job[name] = SMALL_JOB[name] | keys if name in SMALL_JOB else keys
        path = Path(tempfile.mkdtemp(prefix="job-", dir=self.folder)) / "job.yaml"
        path.write_text(yaml.safe_dump(job))
        return path

    def train_file(self, job_file, *flags):
        out = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder)) / "results"
        self.run("train", job_file, "--out", out, *flags)
        return Results(out)

    def train(self, dataset, **sections):
        return self.train_file(self.job_file(dataset, **sections))

    def infer(self, model, *flags, **settings):
        """In a setting's name, `__` stands for a dot."""
        out = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder)) / "results"
        self.run("infer", "--model", model, "--out", out, *flags, *overrides(**settings))
        return Results(out)

    def submit(self, dataset, **sections):
        return self.run("submit", self.job_file(dataset, **sections)).stdout.strip()

    def status(self, job):
        return self.json("status", job)

    def wait_for_steps(self, job):
        def is_training():
            status = self.status(job)
            assert status["state"] in ("queued", "running"), status
            return status["step"] > 0

        wait_until(is_training, f"the first step of {job}")

    def wait_for(self, job, condition, what):
        """Returns the first status that meets `condition`, which the job must not end without."""

        def met():
            status = self.status(job)
            assert condition(status) or status["state"] in ("queued", "running"), (what, status)
            return status if condition(status) else None

        return wait_until(met, what)

    def finish(self, job):
        """Waits for a job to succeed, and downloads its results."""
        self.run("watch", job)
        out = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder)) / "results"
        self.run("download", job, "--out", out)
        return Results(out)

    def cancel_unfinished(self):
        for job in reversed(self.json("jobs")):
            if job["state"] in ("queued", "running"):
                self.run("cancel", job["id"])
