"""Fixtures. Workers are slow to start, so tests that harm no daemon share their clusters."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("client", "clusters", "faults", "processes", "pyg", "typed_pyg")

import graphs  # noqa: E402
import shops  # noqa: E402
from cleave import Client as PythonClient  # noqa: E402
from client import Client  # noqa: E402
from clusters import ServedCluster, UpCluster  # noqa: E402
from faults import LONG_JOB, SAME_TWO  # noqa: E402
from processes import ANY_PORT, PROGRAM  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--all-faults", action="store_true", help="run the whole fault matrix")
    parser.addoption("--install", action="store_true", help="build and install the packages too")
    parser.addoption("--fault-seed", type=int, default=0, help="picks the fault matrix's sample")


def pytest_terminal_summary(terminalreporter):
    """Lists how long each fault took to be noticed."""
    notices = [
        (seconds, report.head_line)
        for report in terminalreporter.getreports("passed")
        for name, seconds in report.user_properties
        if name == "notice_seconds"
    ]
    if notices:
        terminalreporter.section("faults noticed after")
    for seconds, test in sorted(notices, reverse=True):
        terminalreporter.line(f"{seconds:5.2f}s {test}")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Four workers that host their samplers."""
    with UpCluster(tmp_path_factory.mktemp("cluster"), 4) as up:
        yield up.wait_until_ready()


@pytest.fixture(scope="session")
def separate_cluster(tmp_path_factory):
    """Two workers, and two samplers in processes of their own."""
    with UpCluster(tmp_path_factory.mktemp("cluster"), 2, "--separate-samplers") as up:
        yield up.wait_until_ready()


@pytest.fixture
def cleave(cluster, tmp_path):
    """A client of the shared cluster, which the test leaves idle."""
    client = Client(tmp_path, cluster.address)
    log_start = len(cluster.log())
    yield client
    print(cluster.log()[log_start:])
    client.cancel_unfinished()


@pytest.fixture
def python_client(cleave, monkeypatch):
    """The Python client of the shared cluster."""
    monkeypatch.setenv("CLEAVE_BIN", str(PROGRAM))
    with PythonClient(cleave.server) as client:
        yield client


@pytest.fixture
def serverless(tmp_path):
    return Client(tmp_path)


@pytest.fixture(scope="module")
def two_pairs(tmp_path_factory):
    """A daemon of each role in a process of its own, and a second pair, for tests to harm."""
    with ServedCluster(tmp_path_factory.mktemp("pairs")) as cluster:
        for name in ("coordinator", "store", "sampler-0", "sampler-1", "worker-0", "worker-1"):
            cluster.start(name, "--metrics", ANY_PORT)
        yield cluster


@pytest.fixture
def harmful(two_pairs, tmp_path):
    """A client of `two_pairs`, which is whole and idle again after the test."""
    client = Client(tmp_path, two_pairs.address)
    yield client
    two_pairs.heal()
    client.cancel_unfinished()


@pytest.fixture(scope="module")
def long_run(two_pairs, dataset, tmp_path_factory):
    """The results of LONG_JOB on two workers, undisturbed."""
    client = Client(tmp_path_factory.mktemp("undisturbed"), two_pairs.address)
    return client.train(dataset, parallel=SAME_TWO, **LONG_JOB)


@pytest.fixture(scope="session")
def graph():
    return graphs.tangled()


@pytest.fixture(scope="session")
def dataset(graph, tmp_path_factory):
    """The folder of `graph`."""
    return graph.write(tmp_path_factory.mktemp("tangled"))


@pytest.fixture(scope="session")
def shop():
    return shops.Shop.random()


@pytest.fixture(scope="session")
def shop_dataset(shop, tmp_path_factory):
    return shop.write(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def cora():
    folder = os.environ.get("CLEAVE_TEST_DATA")
    if not folder:
        pytest.skip("set CLEAVE_TEST_DATA to a folder that holds the dataset cora")
    return Path(folder).resolve() / "cora"
