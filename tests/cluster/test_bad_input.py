"""Bad input exits 2, says where it is, and stores nothing."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

NODES = """\
id,label,split,height,width
11,a,train,0.5,1.5
12,b,train,0.25,2.5
13,a,val,0.75,3.5
14,b,test,0.125,4.5
"""
EDGES = """\
src,dst
11,12
12,13
13,14
"""


def write_dataset(folder, nodes=NODES, edges=EDGES):
    folder.mkdir(exist_ok=True)
    if isinstance(nodes, str):
        (folder / "nodes.csv").write_text(nodes)
    else:
        pq.write_table(nodes, folder / "nodes.parquet")
    (folder / "edges.csv").write_text(edges)
    return folder


def nodes_with_third_features(third):
    features = pa.array([[1, 2], [3, 4], third, [7, 8]], pa.list_(pa.float32()))
    return pa.table({"id": [11, 12, 13, 14], "label": list("abab"), "features": features})


# The files, and patterns that the message must match. In a text file the header is row 1.
BAD_FILES = {
    "unknown-vertex": ({"edges": EDGES + "14,99\n"}, ["edges.csv", "row 5", "dst", "99"]),
    "repeated-id": ({"nodes": NODES + "12,a,test,1,2\n"}, ["nodes.csv", "row 6", "id", "12"]),
    "short-row": ({"nodes": NODES.replace(",3.5", "")}, ["nodes.csv", "row 4", "width"]),
    "inf-feature": ({"nodes": NODES.replace("4.5", "inf")}, ["nodes.csv", "row 5", "width"]),
    "ragged-list": (
        {"nodes": nodes_with_third_features([5])},
        ["nodes.parquet", "row 3", "features"],
    ),
    "inf-in-list": (
        {"nodes": nodes_with_third_features([5, float("inf")])},
        ["nodes.parquet", "row 3", "features"],
    ),
}


def assert_refused(cleave, arguments, patterns):
    before = cleave.json("datasets"), cleave.json("jobs"), set(cleave.folder.iterdir())
    message = cleave.run(*arguments, status=2).stderr.replace(str(cleave.folder), "")
    for pattern in patterns:
        assert re.search(rf"\b{pattern}\b", message), f"no {pattern!r} in: {message}"
    assert (cleave.json("datasets"), cleave.json("jobs"), set(cleave.folder.iterdir())) == before


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_files(cleave, case):
    files, patterns = BAD_FILES[case]
    folder = write_dataset(cleave.folder / "graph", **files)
    assert_refused(cleave, ["import", folder, "--name", "bad"], patterns)
    assert_refused(cleave, ["train", cleave.job_file(folder)], patterns)


def test_no_training_vertices(cleave):
    folder = write_dataset(cleave.folder / "graph", nodes=NODES.replace("train", "val"))
    assert_refused(cleave, ["train", cleave.job_file(folder)], ["no training vertices", "split"])


def test_a_label_column_under_another_name(cleave):
    folder = write_dataset(cleave.folder / "graph", nodes=NODES.replace("label", "y"))
    assert_refused(cleave, ["train", cleave.job_file(folder)], ["column .label", "dataset.yaml"])


def test_patience_without_validation_vertices(cleave):
    folder = write_dataset(cleave.folder / "graph", nodes=NODES.replace("val", "test"))
    job_file = cleave.job_file(folder, train={"patience": 2})
    assert "train.patience" in cleave.run("train", job_file, status=2).stderr


def test_results_never_replace_a_users_job_file(cleave, dataset):
    own = cleave.job_file(dataset, train={"seed": 5})
    text = own.read_text()
    job = cleave.submit(dataset)
    cleave.run("watch", job)
    for command in (["train", own], ["train", cleave.job_file(dataset)], ["download", job]):
        assert str(own) in cleave.run(*command, "--out", own.parent, status=2).stderr
    assert list(own.parent.iterdir()) == [own]
    assert own.read_text() == text


def test_a_server_that_is_not_the_coordinator(cleave, cluster):
    worker = cluster.daemons["worker-0"]["address"]
    for command in ("jobs", "datasets"):
        message = cleave.run(command, "--server", worker, status=2).stderr
        assert f"{worker} is not a Cleave coordinator" in message


def test_a_gpu_that_is_not_there(serverless, dataset):
    result = serverless.run("train", serverless.job_file(dataset), "--device", "cuda:99", status=2)
    assert "--device is cuda:99" in result.stderr


def test_labels_that_look_like_quantities_get_a_warning(cleave, dataset):
    nodes = "id,label,x\n" + "".join(f"{vertex},{vertex / 7},1\n" for vertex in range(30))
    folder = write_dataset(cleave.folder / "graph", nodes=nodes)
    assert "taken as quantities" in cleave.run("import", folder, "--name", "prices").stdout
    assert "taken as quantities" not in cleave.run("import", dataset, "--name", "animals").stdout


@pytest.mark.parametrize(
    ("override", "patterns"),
    [
        ("sampler.fanouts=[5, 5, 5]", ["sampler.fanouts", "model.layers"]),
        ("model.hiden=8", ["hiden", "hidden"]),
        ("model.type=transformer", ["model.type", "transformer"]),
        ("train.batch_size=0", ["train.batch_size"]),
        ("parallel.replicas=3", ["parallel.replicas"]),
        ("dataset=nowhere", ["nowhere"]),
    ],
)
def test_bad_keys(cleave, override, patterns):
    job_file = cleave.job_file(write_dataset(cleave.folder / "graph"))
    for command in ("train", "submit"):
        assert_refused(cleave, [command, job_file, "--set", override], patterns)


@pytest.mark.parametrize("command", ["status", "watch", "cancel", "download"])
def test_an_unknown_job(cleave, command):
    assert_refused(cleave, [command, "no-such-job"], ["no-such-job"])
    assert "no-such-job" in cleave.json(command, "no-such-job", status=2)["error"]


def test_a_failed_import_leaves_the_name_its_last_version(cleave):
    folder = write_dataset(cleave.folder / "graph")
    cleave.run("import", folder, "--name", "steady")
    write_dataset(folder, edges=EDGES + "14,99\n")
    assert_refused(cleave, ["import", folder, "--name", "steady"], ["99"])
    assert len(cleave.train("steady").losses) == 2


def test_bad_files_without_a_server(serverless):
    folder = write_dataset(serverless.folder / "graph", edges=EDGES + "14,99\n")
    assert "edges.csv" in serverless.run("train", serverless.job_file(folder), status=2).stderr
    assert serverless.json("datasets") == []
    assert not (serverless.folder / "results").exists()


def test_classes_that_differ_only_in_case_are_pointed_out(serverless, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,label\n1,cat\n2,Cat\n3,dog\n")
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n")
    assert "'Cat' and 'cat' are two classes" in serverless.run("import", tmp_path).stdout
