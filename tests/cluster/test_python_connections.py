"""Private daemons, TLS, outages, and versions that do not fit."""

import contextlib
import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest

import cleave as package
from certificates import SERVER_NAME, Credentials, as_arguments
from cleave._protocol import message
from client import SMALL_JOB, Client
from clusters import UpCluster
from faults import LONG_JOB, SAME_TWO
from processes import (
    ANY_PORT,
    DEADLINE_SECONDS,
    PROGRAM,
    is_alive,
    python_environment,
    run_python,
    wait_until,
)

ENDLESS_SCRIPT = """
import signal, sys, cleave
# Tests started in a shell's background inherit an ignored SIGINT, which Python leaves ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
cleave.import_dataset(edges={"src": [1], "dst": [2]})
try:
    cleave.train(sys.argv[1], train={"epochs": 10**8}, eval={"every": 0})
except KeyboardInterrupt:
    print([job.status().state for job in cleave.default_client().jobs()])
"""


@contextlib.contextmanager
def training_script(folder, dataset):
    command = [sys.executable, "-c", ENDLESS_SCRIPT, dataset]
    log = folder / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command,
            env=python_environment(folder / "home"),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as script,
    ):
        try:
            wait_until(lambda: "loss" in log.read_text(), "a step")
            yield script, psutil.Process(script.pid).children(recursive=True)
        finally:
            script.kill()


@contextlib.contextmanager
def server_of_version(**version):
    """Answers nothing else; and without `version`, not even that."""
    server = grpc.server(ThreadPoolExecutor(1))
    answer = message("GetVersionResponse", **version).SerializeToString()
    methods = (
        {"GetVersion": grpc.unary_unary_rpc_method_handler(lambda *_: answer)} if version else {}
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("cleave.v1.MembershipService", methods)]
    )
    port = server.add_insecure_port(ANY_PORT)
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0)


def test_private_daemons_grow_for_a_job_and_need_no_pytorch(serverless, dataset):
    serverless.run("import", dataset, "--name", "stored")
    script = """
import json, sys, cleave
job = json.loads(sys.argv[1])
runs = [cleave.train("stored", **job, parallel={"workers": count}) for count in (1, 3)]
cleave.import_dataset(edges={"src": [1], "dst": [2]})
print(json.dumps([run.steps["loss"].to_pylist() for run in runs]))
assert "torch" not in sys.modules
"""
    one, three = json.loads(run_python(script, serverless.home, json.dumps(SMALL_JOB)))
    assert three == pytest.approx(one, rel=1e-3)
    assert [stored["name"] for stored in serverless.json("datasets")] == ["stored"]


def test_private_daemons_end_with_a_killed_script(dataset, tmp_path):
    with training_script(tmp_path, dataset) as (script, daemons):
        assert len(daemons) >= 4
        script.kill()
        wait_until(lambda: not any(map(is_alive, daemons)), "the daemons to end")
    assert len(Client(tmp_path).json("datasets")) == 1
    wait_until(
        lambda: not list((tmp_path / "home").glob("temporary-*")), "the scratch folder to go"
    )


def test_an_interrupt_cancels_the_job_and_not_the_daemons(dataset, tmp_path):
    with training_script(tmp_path, dataset) as (script, daemons):
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=DEADLINE_SECONDS)[0] == "['cancelled']\n"
        assert not any(map(is_alive, daemons))


def test_threads_share_the_default_client_and_a_fork_is_refused(serverless):
    script = """
import os, sys, cleave
from concurrent.futures import ThreadPoolExecutor
first, *others = ThreadPoolExecutor(3).map(lambda _: cleave.default_client(), range(3))
assert others == [first, first]
if os.fork() == 0:
    try:
        cleave.Client(first.address)
    except cleave.CleaveError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
first.close()
assert cleave.default_client().jobs() == []
"""
    assert "with 'spawn'" in run_python(script, serverless.home)


def test_private_daemons_end_though_a_forked_process_lives_on(serverless):
    script = """
import os, cleave, psutil
from processes import is_alive, wait_until
cleave.default_client()
(up,) = psutil.Process().children()
if os.fork() == 0:
    print(wait_until(lambda: not is_alive(up), "the daemons to end", 60), flush=True)
os._exit(0)
"""
    assert run_python(script, serverless.home) == "True\n"


def test_a_missing_or_old_program_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("CLEAVE_SERVER", raising=False)
    monkeypatch.setenv("CLEAVE_BIN", str(tmp_path / "cleave"))
    with pytest.raises(package.CleaveError, match="needs the program 'cleave'"):
        package.Client()
    (tmp_path / "cleave").write_text("#!/bin/sh\necho cleave 0.1.0\n")
    (tmp_path / "cleave").chmod(0o755)
    with pytest.raises(
        package.VersionError, match=rf"version {package.__version__}, and .* is version 0.1.0"
    ):
        package.Client()


def test_the_client_has_the_programs_version(serverless):
    assert serverless.run("--version").stdout == f"cleave {package.__version__}\n"


@pytest.mark.parametrize(
    ("version", "theirs"),
    [
        ({"version": "0.2.0", "oldest_client": "0.2.0"}, "0.2.0"),
        ({"version": "10.0.0", "oldest_client": "0.10.0"}, "10.0.0"),
        ({"version": "9.0.0", "oldest_client": "0.2.0"}, "9.0.0"),
    ],
    ids=["too old", "too new", "lacks the call"],
)
def test_versions_that_do_not_fit_are_both_named(tmp_path, version, theirs):
    with server_of_version(**version) as address:
        with pytest.raises(package.VersionError) as raised, package.Client(address) as client:
            client.jobs()
        too_new = theirs == "10.0.0"
        said = Client(tmp_path, address).run("jobs", status=1 if too_new else 2).stderr
    for text in (str(raised.value), said):
        assert set(re.findall(r"version ([\d.]+\d)", text)) == {package.__version__, theirs}
        assert ("needs a client of 0.10.0" in text) == too_new


def test_a_server_that_cannot_say_its_version_is_no_coordinator(tmp_path):
    with server_of_version() as address:
        with pytest.raises(package.VersionError, match="not a Cleave coordinator"):
            package.Client(address)
        assert "not a Cleave coordinator" in Client(tmp_path, address).run("jobs", status=2).stderr


def test_tls_and_the_token_reach_the_server_and_the_program(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("CLEAVE_BIN", str(PROGRAM))
    ours = Credentials(tmp_path)
    trust = {"tls_ca": ours.authority, "tls_server_name": SERVER_NAME}
    with UpCluster(tmp_path, 0, *as_arguments(ours.serving)) as up:
        address = up.wait_until_ready().address
        with package.Client(address, **trust, token=ours.token) as client:
            assert len(client.import_dataset(dataset).ids()) == 600
        with pytest.raises(package.CleaveError, match="refused the token"):
            package.Client(address, **trust, token="x" * 32)
        with pytest.raises(package.UnavailableError, match="if it uses TLS"):
            package.Client(address)
        with pytest.raises(package.InvalidInputError, match="never sent without TLS"):
            package.Client(address, token=ours.token)


def test_watching_outlasts_a_restart_of_the_coordinator(harmful, two_pairs, dataset, long_run):
    with package.Client(harmful.server) as client:
        updates = (
            job := client.job(harmful.submit(dataset, parallel=SAME_TWO, **LONG_JOB))
        ).updates()
        next(status for status in updates if status.step > 0)
        two_pairs.restart("coordinator")
        assert list(updates)[-1].state == "succeeded"
        assert job.results().steps["loss"].to_pylist() == long_run.losses
