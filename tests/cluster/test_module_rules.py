"""Which workers may run a job's PyTorch modules, where they find them, and in which Python."""

import json
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import torch
import yaml

from cleave import Client as PythonClient
from cleave import InvalidInputError, JobFailedError
from client import ENDLESS, SMALL_JOB, Client, Results
from clusters import ServedCluster
from processes import DEADLINE_SECONDS, PROGRAM, ROOT, Background, is_alive, run_python, wait_until

# It needs no PyG, which takes seconds to import.
LAYER = """
import torch

class Sum(torch.nn.Linear):
    def forward(self, x, edge_index):
        return super().forward(x[1].index_add(0, edge_index[1], x[0][edge_index[0]]))
"""
BROKEN = """
def Sum(*widths):
    raise ValueError("first\\nsecond \\x1b[31m")
"""
MODEL = {"type": "torch", "module": "layers:Sum"}
SHORT = {"max_steps": 3}
OUR_PYTHON = {"CLEAVE_PYTHON": sys.executable}


def folder_with(folder, source):
    folder.mkdir()
    (folder / "layers.py").write_text(source)
    return folder


def job_beside(client, source, dataset, **sections):
    file = client.job_file(dataset, **{"model": MODEL, "train": SHORT} | sections)
    (file.parent / "layers.py").write_text(source)
    return file


def assert_readable_once(text):
    lines = [line.strip() for line in text.splitlines()]
    assert lines.count("ValueError: first") == lines.count("second \\x1b[31m") == 1, text
    assert text.count("Traceback") == 1
    assert "\x1b" not in text


def assert_predicts_as_saved(client, model, folder):
    """Returns the id that it asked for."""
    (saved,) = pq.read_table(folder / "predictions.parquet")[:1].to_pylist()
    said = client.run("predict", "--json", "--model", model, "--", saved["id"]).stdout
    (answer,) = json.loads(said)["predictions"]
    np.testing.assert_allclose(answer["logits"], saved["logits"], rtol=1e-4, atol=1e-4)
    return saved["id"]


def test_a_local_job_and_its_results_find_the_module_beside_the_job_file(dataset, tmp_path):
    # The current folder has another of that name.
    client = Client(folder_with(tmp_path / "here", BROKEN), variables=OUR_PYTHON)
    job = job_beside(client, LAYER, dataset)
    trained = client.train_file(job.relative_to(client.folder))
    assert trained.job["module_path"][0] == str(job.parent)
    assert not list(client.home.glob("module-paths/*"))

    moved = shutil.move(trained.folder, tmp_path / "moved")
    vertex = assert_predicts_as_saved(client, moved, moved)
    listed = client.json("infer", "--model", moved, "--list-modules")
    assert listed["modules"] == ["layers:Sum"]
    assert listed["paths"][0] == str(job.parent)

    failed = client.run("predict", "--model", moved, "--module-path=.", "--", vertex, status=2)
    assert_readable_once(failed.stderr)


def test_a_killed_local_job_resumes_from_any_folder(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("CLEAVE_PYTHON", sys.executable)
    monkeypatch.setenv("CLEAVE_ALLOW_MODULES", "*")
    client = Client(tmp_path)
    hangs = "import pathlib, time\npathlib.Path(__file__).with_name('imported').touch()\n"
    job = job_beside(client, hangs + "time.sleep(600)", dataset)
    with Background(client.home, "train", job, "--out", tmp_path / "unused") as command:
        wait_until((job.parent / "imported").exists, "the module to be imported")
        started = command.descendants()
        (worker,) = (process for process in started if process.name() == "cleave-worker")
        allowed = [word for word in worker.cmdline() if word.startswith("--allow-module")]
        assert allowed == ["--allow-module=layers:Sum"]
        assert "CLEAVE_ALLOW_MODULES" not in worker.environ()
        command.kill()
        wait_until(lambda: not any(map(is_alive, started)), "its processes to end")

    (job.parent / "layers.py").write_text(LAYER)
    (left,) = client.json("jobs")
    client.run("resume", left["id"], "--out", "resumed")
    assert Results(tmp_path / "resumed").job["module_path"] == [str(job.parent)]


def test_a_sweep_allows_the_modules_of_all_its_settings(serverless, dataset):
    job = job_beside(serverless, LAYER, dataset)
    vary = "--vary=model.module=['layers:Sum', 'torch_geometric.nn:SAGEConv']"
    assert serverless.json("sweep", job, vary, "--list-modules") == {
        "modules": ["layers:Sum", "torch_geometric.nn:SAGEConv"],
        "paths": [str(job.parent)],
    }


def test_a_server_allows_nothing_by_default_and_is_told_no_folder(cleave, dataset):
    job = job_beside(cleave, LAYER, dataset)
    refused = cleave.run("train", job, "--module-path", job.parent, status=2).stderr
    assert "--module-path and --python have no effect on a server's workers" in refused
    assert "no registered worker allows layers:Sum" in refused
    assert "--allow-module" in refused
    assert [worker["allowed_modules"] for worker in cleave.json("workers")] == [[]] * 4


def test_a_shared_cluster_gives_a_job_the_workers_that_allow_it(dataset, tmp_path):
    modules = folder_with(tmp_path / "modules", LAYER)
    (modules / "broken.py").write_text(BROKEN)
    flags = ["--allow-module=layers,broken:Sum", f"--module-path={modules}"]
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator")
        cluster.start("store")
        client = Client(tmp_path, cluster.address)
        early = client.submit(dataset, model=MODEL, train=SHORT)
        cluster.start("worker-a", "--with-sampler")
        client.wait_for(early, lambda job: "0 allow layers:Sum" in job["activity"], "a reason")
        plain = client.submit(dataset, **ENDLESS)
        client.wait_for_steps(plain)
        client.run("cancel", plain)

        cluster.start("worker-b", "--with-sampler", *flags, f"--python={sys.executable}")
        assert "layers,broken:Sum" in client.run("workers").stdout
        trained = client.finish(early)
        assert "module_path" not in trained.job
        assert_predicts_as_saved(client, early, trained.folder)

        failed = client.submit(dataset, model=MODEL | {"module": "broken:Sum"})
        watched = client.run("watch", failed, status=1)
        assert_readable_once(watched.stdout + watched.stderr)
        assert_readable_once(client.run("status", failed).stdout)
        assert len(client.run("jobs").stdout.splitlines()) == 4


NOTEBOOK = """
from __future__ import annotations
import functools, json, sys
import cleave, numpy as np, torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

dataset, job = sys.argv[1], json.loads(sys.argv[2])
with open("runs", "a") as runs:
    runs.write("ran\\n")
SCALE = 0.5

class Conv(MessagePassing):
    def __init__(self, in_width, out_width):
        super().__init__("mean")
        self.linear = torch.nn.Linear(in_width, out_width)
    def forward(self, x, edge_index):
        return self.linear(self.propagate(edge_index, x=x) + x[1])
    def message(self, x_j: Tensor) -> Tensor:
        return SCALE * x_j

Conv(2, 2)
job["model"] |= {"module": Conv, "before": functools.partial(torch.nn.Linear, bias=False)}
results = cleave.train(dataset, **job)

def Conv(*widths):
    raise ValueError("the second Conv")

inferred = cleave.infer(results.save("saved"))
logits = [np.stack(own.predictions["logits"].to_numpy()) for own in (results, inferred)]
np.testing.assert_allclose(*logits, rtol=1e-4, atol=1e-4)
try:
    cleave.train(dataset, model={"type": "torch", "module": Conv})
except cleave.JobFailedError as error:
    print(error)
"""


def test_a_class_from_a_script_trains_and_infers_without_running_it_again(dataset, tmp_path):
    job = SMALL_JOB | {"model": {"layers": 2, "hidden": 8}, "train": SHORT}
    # Each of its many jobs imports PyG on every worker.
    options = {"cwd": tmp_path, "timeout": 300}
    said = run_python(NOTEBOOK, tmp_path / "home", dataset, json.dumps(job), **options)
    assert "ValueError: the second Conv" in said
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert not list((tmp_path / "home").glob("temporary-*"))
    later = Client(tmp_path).run("infer", "--model", "saved", status=2)
    assert "--set model.module=" in later.stderr


@pytest.mark.filterwarnings("ignore:job job-")
def test_pythons_private_workers_run_only_their_own_clients_modules(dataset, tmp_path, monkeypatch):
    modules = folder_with(tmp_path / "on: the path", LAYER)
    (modules / "other.py").write_text("open(__file__ + '.imported', 'w')")
    monkeypatch.setenv("CLEAVE_BIN", str(PROGRAM))
    monkeypatch.setenv("CLEAVE_HOME", str(tmp_path / "private"))
    monkeypatch.delenv("CLEAVE_SERVER", raising=False)
    monkeypatch.chdir(tmp_path)
    with PythonClient(threads=1) as client:
        monkeypatch.syspath_prepend(modules)
        layer = __import__("layers").Sum
        try:
            trained = client.train(dataset, model={"module": layer}, train=SHORT, progress=False)
        finally:
            del sys.modules["layers"]
        saved = yaml.safe_load((trained.save(tmp_path / "saved") / "job.yaml").read_text())
        assert (saved["model"]["module"], saved["module_path"]) == ("layers:Sum", [str(modules)])

        (folder,) = (tmp_path / "private").glob("temporary-*")
        assert folder.stat().st_mode & 0o077 == 0
        someone_else = Client(tmp_path, client.address)
        job = someone_else.job_file(dataset, model=MODEL | {"module": "other:Sum"})
        assert "not other:Sum" in someone_else.run("train", job, status=1).stderr
        assert not (modules / "other.py.imported").exists()

        beside = job_beside(someone_else, BROKEN, dataset)
        with pytest.raises(JobFailedError, match="ValueError: first"):
            client.train(beside, progress=False)
        # The first model still gets the class that it was trained with.
        asked = trained.predictions["id"][:1]
        assert client.predict(trained, asked)["id"] == asked


def test_a_server_is_sent_only_names(python_client, dataset):
    class Local(torch.nn.Linear):
        pass

    for module, error in [
        (Local, "code is never sent"),
        (torch.nn.Linear(1, 1), "give the class"),
        (torch.nn.Linear, "no registered worker allows torch.nn:Linear"),
    ]:
        with pytest.raises(InvalidInputError, match=error):
            python_client.submit(dataset, model={"after": module})


class Checkout:
    """Runs scripts/python as a worker does, with stand-ins for python3 and for the installer."""

    INSTALLER = """#!/bin/sh
[ -z "$HANG" ] || { echo $$ >"$HANG"; exec sleep 600; }
mkdir -p "$5/bin"
printf '#!/bin/sh\\nbasename "%s" >&3' "$5" >"$5/bin/python"
chmod +x "$5/bin/python"
"""

    def __init__(self, folder, *libraries):
        self.folder = folder
        tools, site = folder / "bin", folder / "site"
        tools.mkdir()
        site.mkdir()
        for library in libraries:
            (site / f"{library}.py").touch()
        python = f"""#!/bin/sh
[ "$1" = -c ] || {{ echo users >&3; exit; }}
PYTHONPATH={site} exec {sys.executable} -S "$@"
"""
        for name, text in {"micromamba": self.INSTALLER, "python3": python}.items():
            (tools / name).write_text(text)
            (tools / name).chmod(0o755)
        self.variables = {
            "PATH": f"{tools}:/usr/bin:/bin",
            "CLEAVE_CACHE": str(folder / "cache"),
            "CLEAVE_BUILD": "cpu",
        }

    def start(self, modules, **variables):
        worker = ["bash", "-c", 'setsid "$0" host 3>&1; true', ROOT / "scripts/python"]
        return subprocess.Popen(
            [*worker, f"--module-path={self.folder}"],
            env=self.variables | {"CLEAVE_JOB_MODULES": modules} | variables,
            stdout=subprocess.PIPE,
            text=True,
        )


@pytest.mark.parametrize(
    ("libraries", "modules", "source", "chosen"),
    [
        ([], "", "", "users"),
        ([], "layers:Sum", "", "pyg-cpu"),
        (["torch"], "layers:Sum", "import torch_geometric_like", "users"),
        (["torch"], "layers:Sum", "from torch_geometric.nn import X", "pyg-cpu"),
        (["torch"], "layers:Sum,torch_geometric.nn:X", "", "pyg-cpu"),
        (["torch", "torch_geometric"], "torch_geometric.nn:X", "", "users"),
        (["torch", "torch_geometric"], "layers:Sum", "import dgl.nn", "dgl"),
        ([], "dgl.nn:SAGEConv", "", "dgl"),
    ],
)
def test_a_checkout_installs_only_what_python3_lacks(tmp_path, libraries, modules, source, chosen):
    (tmp_path / "layers.py").write_text(source)
    with Checkout(tmp_path, *libraries).start(modules) as worker:
        assert worker.communicate(timeout=DEADLINE_SECONDS)[0].startswith(chosen)
    assert len(list(tmp_path.glob("cache/envs/*/bin"))) == (chosen != "users")


def test_an_installation_ends_with_its_worker(tmp_path):
    pid_file = tmp_path / "installer"
    with Checkout(tmp_path).start("layers:Sum", HANG=str(pid_file)) as worker:
        pid = wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the installer")
        installer = psutil.Process(int(pid))
        worker.kill()
    wait_until(lambda: not is_alive(installer), "the installer to end")


def test_a_checkouts_environment_has_the_tests_pins():
    pyg, test = (
        set(yaml.safe_load((ROOT / f"environments/{name}.yml").read_text())["dependencies"])
        for name in ("pyg-cpu", "test")
    )
    assert pyg < test
