"""A transfer that is slow but moving succeeds, and one whose link has died fails."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cleave as package
from client import Client
from processes import DEADLINE_SECONDS
from relays import Relay

# A ping is sent after 5 s, and is late 15 s after that.
SLOW_SECONDS = 25
# These make about 8 MB each, which is more than a stream's window.
ROWS, WIDTH = 8000, 256
LARGE_MODEL = {"model": {"layers": 3, "hidden": 1000}, "sampler": {"fanouts": [1, 1, 1]}}
EDGES = {"src": [0], "dst": [1]}


def large_table():
    values = np.random.default_rng(0).random(ROWS * WIDTH, np.float32)
    features = pa.FixedSizeListArray.from_arrays(values, WIDTH)
    return pa.table({"id": np.arange(ROWS), "features": features})


@pytest.fixture(scope="module")
def transfers(cluster, dataset, tmp_path_factory):
    """They mostly wait, so they all run at once, each on a link of its own."""
    folder = tmp_path_factory.mktemp("transfers")
    (folder / "large").mkdir()
    pq.write_table(large_table(), folder / "large/nodes.parquet")
    pq.write_table(pa.table(EDGES), folder / "large/edges.parquet")
    direct = Client(folder, cluster.address)
    direct.run("import", dataset, "--name", "for-slow-links")
    job = direct.submit("for-slow-links", train={"epochs": 0}, **LARGE_MODEL)
    model = direct.finish(job)
    assert model.model_file.stat().st_size > 4 * ROWS * WIDTH * 0.95

    def command(*arguments, status=0):
        return lambda server: Client(folder, server).run(*arguments, status=status)

    def import_table(server):
        with package.Client(server) as client:
            name = "slow-" + server.rpartition(":")[2]
            return len(client.import_dataset(nodes=large_table(), edges=EDGES, name=name).ids())

    def predict_many(server):
        with package.Client(server) as client:
            return client.predict(job, ["x" * 100] * 40_000)

    resumed = {"epochs": 0, "init_from": str(model.folder)}
    from_model = direct.job_file("for-slow-links", train=resumed, **LARGE_MODEL)
    shallow, cut = {"deep_buffers": False}, {"cut_after": 100_000}
    plans = {
        "import": (command("import", "large", "--name", "slow"), {}),
        "import through shallow buffers": (command("import", "large", "--name", "held"), shallow),
        "import from Python": (import_table, {}),
        "large request from Python": (predict_many, {}),
        "model": (command("submit", from_model), {}),
        "download": (command("download", job, "--out", "downloaded"), {}),
        "swallowed": (command("import", "large", "--name", "lost", status=1), cut),
        "swallowed from Python": (import_table, cut),
        "stalled": (command("import", "large", "--name", "stuck", status=1), cut | shallow),
        "stalled from Python": (import_table, cut | shallow),
    }
    with contextlib.ExitStack() as links, ThreadPoolExecutor(len(plans)) as pool:
        started = {}
        for name, (transfer, faults) in plans.items():
            link = links.enter_context(Relay(cluster.address, SLOW_SECONDS, **faults))
            started[name] = pool.submit(transfer, link.address)
        yield lambda name: started[name].result(DEADLINE_SECONDS), direct, model


def test_an_import_outlasts_its_pings(transfers):
    result_of, direct, _ = transfers
    result_of("import")
    result_of("import through shallow buffers")
    assert {"slow", "held"} <= {dataset["name"] for dataset in direct.json("datasets")}
    assert result_of("import from Python") == ROWS


def test_a_large_request_is_answered(transfers):
    result_of, _, _ = transfers
    with pytest.raises(package.CleaveError) as raised:
        result_of("large request from Python")
    assert not isinstance(raised.value, package.UnavailableError)


def test_a_models_upload_has_no_deadline(transfers):
    result_of, direct, model = transfers
    started_from = direct.finish(result_of("model").stdout.strip())
    assert started_from.report["metrics"] == model.report["metrics"]


def test_a_download_outlasts_the_servers_pings(transfers):
    result_of, direct, model = transfers
    result_of("download")
    downloaded = direct.folder / "downloaded" / model.model_file.name
    assert downloaded.read_bytes() == model.model_file.read_bytes()


@pytest.mark.parametrize(
    ("fate", "message"),
    [
        ("swallowed", "stopped answering|timed out"),
        # The kernel reports TCP's timeout once. If gRPC's writer gets it, the reader sees a close.
        ("stalled", "stopped answering|timed out|Socket closed"),
    ],
    ids=["swallowed", "stalled"],
)
def test_a_link_that_dies_during_an_upload_is_noticed(transfers, fate, message):
    result_of, direct, _ = transfers
    assert re.search(message, result_of(fate).stderr)
    with pytest.raises(package.UnavailableError):
        result_of(f"{fate} from Python")
    assert not {"lost", "stuck"} & {dataset["name"] for dataset in direct.json("datasets")}
