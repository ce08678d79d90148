"""Fixtures. Workers are slow to start, so tests that harm no daemon share their clusters."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("client", "clusters", "processes", "pyg")

import graphs  # noqa: E402
from client import Client  # noqa: E402
from clusters import UpCluster  # noqa: E402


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
def serverless(tmp_path):
    return Client(tmp_path)


@pytest.fixture(scope="session")
def graph():
    return graphs.tangled()


@pytest.fixture(scope="session")
def dataset(graph, tmp_path_factory):
    """The folder of `graph`."""
    return graph.write(tmp_path_factory.mktemp("tangled"))


@pytest.fixture(scope="session")
def cora():
    folder = os.environ.get("CLEAVE_TEST_DATA")
    if not folder:
        pytest.skip("set CLEAVE_TEST_DATA to a folder that holds the dataset cora")
    return Path(folder).resolve() / "cora"
