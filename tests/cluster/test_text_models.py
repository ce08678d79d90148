"""A pretrained sentence model embeds text in the client, for tables and for files alike."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import cleave as package
from client import SMALL_JOB, Client
from processes import ROOT, lacking

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TITLES = ["Graph networks", "", "Crème brûlée,\nstep by step", "Graph networks", "Tax law"]
# More rows than the program sends in one request.
NODES = pd.DataFrame({"id": range(300), "age": 7, "title": TITLES * 60, "label": [0, 1] * 150})
EDGES = pd.DataFrame({"src": range(299), "dst": range(1, 300)})
CLIENT = {"CLEAVE_PYTHON": sys.executable, "PYTHONPATH": str(ROOT / "client/python")}


@pytest.fixture(scope="module")
def expected():
    """The rows of NODES, by the recipe on the model's card: mean pooling, then unit length."""
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    except OSError as error:
        lacking(f"{MODEL} cannot be downloaded: {error}")
    with torch.no_grad():
        means = [model(**tokenizer(title, return_tensors="pt"))[0].mean(1) for title in TITLES]
    rows = torch.nn.functional.normalize(torch.cat(means)).numpy()
    rows[TITLES.index("")] = np.nan
    return np.column_stack([NODES["age"], np.tile(rows, (60, 1))])


def write_files(folder, model):
    NODES.to_csv(folder / "nodes.csv", index=False)
    EDGES.to_csv(folder / "edges.csv", index=False)
    (folder / "dataset.yaml").write_text(
        f"nodes: {{file: nodes.csv, kinds: {{title: text}}, text_model: {model}}}\n"
        "edges: {file: edges.csv}\n"
    )


def test_tables_and_files_get_the_models_vectors(python_client, cleave, expected, tmp_path):
    write_files(tmp_path, MODEL)
    # The program runs in this folder, and must take no module from it.
    (tmp_path / "sentence_transformers.py").write_text("raise SystemExit(9)")
    Client(tmp_path, cleave.server, variables=CLIENT).json("import", ".", "--name", "titles")
    tables = {"nodes": NODES, "edges": EDGES, "kinds": {"title": "text"}}
    datasets = (
        python_client.dataset("titles"),
        python_client.import_dataset(**tables, text_model=MODEL),
    )
    for dataset in datasets:
        column = dataset.vertex_types[0].columns[1]
        assert column == package.Column("title", "vector", 384, text_model=MODEL)
        np.testing.assert_allclose(dataset.features(), expected, atol=1e-5)

    results = python_client.train(datasets[0], **SMALL_JOB)
    assert np.isfinite(results.encode(datasets[1])).all()
    with pytest.raises(package.InvalidInputError, match=f"'title' as a text embedded by {MODEL}"):
        python_client.infer(results, python_client.import_dataset(**tables))


def test_a_models_own_code_is_not_run(python_client, tmp_path):
    (tmp_path / "modules.json").write_text(
        json.dumps([{"idx": 0, "name": "0", "path": "", "type": "own.Module"}])
    )
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(package.InvalidInputError, match=r"code of its own, own\.Module"):
        python_client.import_dataset(nodes=NODES, kinds={"title": "text"}, text_model=str(tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("python", "missing", "message"),
    [
        ("/nonexistent/python", None, "cannot run /nonexistent/python"),
        ("false", None, "exited with status 1"),
        (sys.executable, "cleave", "needs Cleave's Python client"),
        (sys.executable, "sentence_transformers", "needs sentence-transformers; install"),
    ],
    ids=["no Python", "it dies", "no client", "no sentence-transformers"],
)
def test_the_program_says_what_its_python_lacks(cleave, tmp_path, python, missing, message):
    write_files(tmp_path, MODEL)
    (shadows := tmp_path / "shadows").mkdir()
    if missing:
        (shadows / f"{missing}.py").write_text("raise ImportError('not installed')")
    variables = {"CLEAVE_PYTHON": python, "PYTHONPATH": f"{shadows}:{CLIENT['PYTHONPATH']}"}
    client = Client(tmp_path, cleave.server, variables=variables)
    status = 2 if missing == "sentence_transformers" else 1
    assert message in client.json("import", ".", status=status)["error"]
