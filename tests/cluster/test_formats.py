"""Other programs' formats, read as their own libraries read them."""

import bz2
import shutil
import sys
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import yaml

import cleave as package
import graphs
from client import SMALL_JOB
from foreign import Numbered
from processes import dgl_python, run_python

# With this module, importing OGB would ask the internet for a newer version.
sys.modules["outdated"] = None
from ogb.io import DatasetSaver, read_graph_raw  # noqa: E402

# Vertices, the edges in the file, and whether each stands for both directions.
SAMPLES = {
    "4elt.graph": (15_606, 45_878, True),
    "karate.graph": (34, 78, True),
    "lesmis.graph": (77, 254, True),
    "chesapeake.mtx": (39, 170, True),
    "Hamrle1.mtx": (32, 98, False),
    "wiki-Vote.txt": (7_115, 103_689, False),
    "cora_ogb": (2_708, 10_556, False),
}


@pytest.fixture(params=["plain", "typed"])
def numbered(request, graph, shop):
    return Numbered.of_graph(graph) if request.param == "plain" else Numbered.of_shop(shop)


def in_dgl(cleave, check, *arguments):
    script = f"import sys, with_dgl; with_dgl.{check}(*sys.argv[1:])"
    variables = {"CLEAVE_SERVER": cleave.server}
    return run_python(script, cleave.home, *arguments, python=dgl_python(), variables=variables)


def assert_same_as_ogb(stored, own, numbered):
    """`own` is a graph as OGB's readers give it."""
    typed = numbered.target is not None
    for name, rows in (own["node_feat_dict"] if typed else {None: own["node_feat"]}).items():
        assert np.array_equal(stored.features(None, name), rows)
    edges = own["edge_index_dict"] if typed else {None: own["edge_index"]}
    assert len(stored.edge_types) == len(edges)
    for kind, ends in edges.items():
        assert sorted(stored.edge_index(kind).T.tolist()) == sorted(ends.T.tolist())
    assert {kind.name or None: kind.count for kind in stored.vertex_types} == numbered.counts
    assert np.array_equal(stored.labels(numbered.target), numbered.labels)
    assert np.array_equal(stored.mask("val", numbered.target), numbered.splits == "val")


def zipped(folder):
    return shutil.make_archive(str(folder), "zip", folder.parent, folder.name)


def test_ogbs_tables(python_client, numbered, tmp_path):
    folder = numbered.write_ogb_tables(tmp_path / "products")
    read = (
        read_graph_raw.read_csv_heterograph_raw
        if numbered.target
        else read_graph_raw.read_csv_graph_raw
    )
    (own,) = read(folder / "raw")
    for path in (folder, folder / "raw", zipped(folder)):
        assert_same_as_ogb(python_client.import_dataset(path), own, numbered)
    both_ways = python_client.import_dataset(folder, undirected=True)
    assert sum(both_ways.edge_types.values()) > 1.9 * sum(
        ends.shape[1] for ends in numbered.edges.values()
    )


def test_ogbs_arrays_as_its_own_writer_saves_them(python_client, numbered, tmp_path):
    typed = numbered.target is not None
    saver = DatasetSaver("ogbn-test", is_hetero=typed, version=1, root=str(tmp_path / "saved"))
    parts = {
        "edge_index": numbered.edges,
        "node_feat": numbered.features,
        "num_nodes": numbered.counts,
    }
    saver.save_graph_list(
        [
            {
                f"{key}_dict" if typed else key: dict(own) if typed else own[None]
                for key, own in parts.items()
            }
        ]
    )
    labels = numbered.labels.reshape(-1, 1).astype(np.float32)
    saver.save_target_labels({numbered.target: labels} if typed else labels)
    saver.save_split({"train": [0], "valid": [1], "test": [2]}, "public")
    folder = tmp_path / "saved_ogbn_test/test"
    with pytest.raises(
        package.InvalidInputError, match=r"split_dict.pt: is pickled.*numpy.savetxt"
    ):
        python_client.import_dataset(folder)

    numbered.write_ogb_split(folder)
    read = (
        read_graph_raw.read_binary_heterograph_raw
        if typed
        else read_graph_raw.read_binary_graph_raw
    )
    (own,) = read(str(folder / "raw"))
    for path in (folder, zipped(folder)):
        assert_same_as_ogb(python_client.import_dataset(path), own, numbered)


def test_a_damaged_or_foreign_zip_is_refused(serverless, graph, tmp_path):
    archive = tmp_path / "products.zip"
    zipped(Numbered.of_graph(graph).write_ogb_tables(tmp_path / "products"))
    whole = archive.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:middle], whole[:middle] + bytes(64) + whole[middle + 64 :]):
        archive.write_bytes(damaged)
        assert "products.zip" in serverless.json("import", archive, status=2)["error"]
    with zipfile.ZipFile(archive, "w") as other:
        other.writestr("edges.csv", "src,dst\n1,2\n")
    assert "unzip any other archive" in serverless.json("import", archive, status=2)["error"]


def test_a_graph_may_be_bzipped(cleave, tmp_path):
    (tmp_path / "path.graph.bz2").write_bytes(bz2.compress(b"3 2\n2\n1 3\n2\n"))
    assert cleave.json("import", tmp_path / "path.graph.bz2")["edge_types"][0]["count"] == 4


def test_dgls_csv_dataset(cleave, numbered, tmp_path):
    in_dgl(cleave, "check_csv_dataset", numbered.write_dgl_csv(tmp_path / "csv"))


def test_graphbolts_on_disk_dataset(cleave, numbered, tmp_path):
    in_dgl(cleave, "check_on_disk_dataset", numbered.write_graphbolt(tmp_path / "bolt"))


def test_the_dgl_loader_gives_dgls_blocks(cleave, tmp_path):
    in_dgl(cleave, "check_plain_blocks")
    in_dgl(cleave, "check_typed_blocks", tmp_path / "shop")


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_matrix_market_as_scipy_writes_it(python_client, tmp_path, symmetry):
    from cleave.pyg import NeighborLoader

    matrix = scipy.sparse.random_array((40, 40), density=0.05, dtype=np.float32, rng=0)
    matrix = {
        "general": matrix,
        "symmetric": matrix + matrix.T,
        "skew-symmetric": matrix - matrix.T,
    }[symmetry]
    scipy.io.mmwrite(tmp_path / "matrix.mtx", matrix, symmetry=symmetry)
    stored = python_client.import_dataset(tmp_path / "matrix.mtx")
    assert stored.ids().tolist() == list(range(1, 41))
    (batch,) = NeighborLoader(stored, [-1], batch_size=40, with_weights=True)
    read = scipy.sparse.coo_array(
        (batch.edge_weight.numpy(), batch.edge_index.numpy()), shape=(40, 40)
    )
    np.testing.assert_allclose(
        read.toarray(), scipy.io.mmread(tmp_path / "matrix.mtx").toarray(), rtol=1e-6
    )


def test_parquet_in_many_files_and_folders(cleave, graph, dataset, tmp_path):
    tables, folder = graph.tables(), tmp_path / "parts"
    pq.write_to_dataset(tables["nodes"], folder / "nodes", partition_cols=["split", "label"])
    for part in range(3):
        pq.write_table(tables["edges"][part::3], folder / f"edges-{part:05}-of-00003.parquet")
    assert cleave.train(folder).losses == cleave.train(dataset).losses


def test_cora_gives_the_same_losses_from_every_source(python_client, cora, tmp_path):
    graph = graphs.read(cora)
    assert graph.ids == list(range(2708))
    numbered = Numbered.of_graph(graph)
    sources = {
        "csv": graph.write(tmp_path / "csv", suffix="csv"),
        "ogb": numbered.write_ogb_tables(tmp_path / "ogb"),
        "dgl": numbered.write_dgl_csv(tmp_path / "dgl"),
        "graphbolt": numbered.write_graphbolt(tmp_path / "graphbolt"),
        "pyg": graph.to_pyg(),
    }
    job = SMALL_JOB | {"train": {"epochs": 7, "batch_size": 64}}
    expected = python_client.train(cora, **job)
    assert len(expected.steps) > 20
    for name, source in sources.items():
        results = python_client.train(source, **job)
        assert results.steps["loss"] == expected.steps["loss"], name
        assert results.metrics == expected.metrics, name

    # The sample has the same words, without normalising their rows.
    graph.features = (graph.features > 0).astype(np.float32)
    sample = python_client.train(cora.parent / "formats/cora_ogb", **job)
    assert sample.model == python_client.train(graph.write(tmp_path / "words"), **job).model


@pytest.mark.parametrize("name", SAMPLES)
def test_a_published_sample_has_its_counts(cleave, cora, name):
    stored = cleave.json("import", cora.parent / "formats" / name)
    (vertices,), (edges,) = stored["vertex_types"], stored["edge_types"]
    assert (
        vertices["count"],
        edges["count"] - edges["reverses_added"],
        edges["undirected"],
    ) == SAMPLES[name]
    assert edges["reverses_added"] == (SAMPLES[name][1] if edges["undirected"] else 0)
    assert edges["weighted"] == (name in ("lesmis.graph", "Hamrle1.mtx"))


def test_neo4js_export_has_its_counts(cleave, cora, tmp_path):
    folder = cora.parent / "formats"
    manifest = {
        "nodes": {
            "file": str(folder / "cora_nodes.parquet.gzip"),
            "columns": {"id": "nodeId", "label": "subject"},
        },
        "edges": {
            "file": str(folder / "cora_rels.parquet.gzip"),
            "columns": {"src": "sourceNodeId", "dst": "targetNodeId"},
        },
    }
    (tmp_path / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    stored = cleave.json("import", tmp_path)
    assert (stored["vertex_types"][0]["count"], stored["edge_types"][0]["count"]) == (2_708, 5_429)
