"""Each example runs as it stands, and learns what it sets out to."""

import subprocess

import pytest

from client import Results
from processes import DEADLINE_SECONDS, PROGRAM, ROOT, environment

EXAMPLES = ROOT / "examples"
# A test metric, and a range that chance is far from.
GOALS = {
    "forecast": ("roc_auc", 0.75, 1),
    "typed": ("macro_f1", 0.8, 1),
    "regression": ("rmse", 0, 0.6),
    "multilabel": ("roc_auc", 0.85, 1),
    "links": ("roc_auc", 0.8, 1),
    "temporal": ("roc_auc", 0.8, 1),
    "edge-features": ("roc_auc", 0.9, 1),
    "edge-classification": ("roc_auc", 0.85, 1),
    "edge-regression": ("rmse", 0, 0.5),
    "own-layer": ("accuracy", 0.8, 1),
    "recipe": ("accuracy", 0.8, 1),
    "knowledge-graph": ("hits_at_10", 0.09, 1),
}


def run_script(name, folder):
    result = subprocess.run(
        [EXAMPLES / name, folder],
        cwd=ROOT,
        env=environment(folder / "home") | {"CLEAVE_BIN": str(PROGRAM)},
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_no_job_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.yaml")} == {"quickstart", *GOALS}


@pytest.mark.parametrize("name", GOALS)
def test_a_job_learns(cleave, serverless, name):
    # The shared server allows no modules.
    cleave = serverless if name == "own-layer" else cleave
    metric, low, high = GOALS[name]
    assert (
        low
        <= cleave.train_file(EXAMPLES / f"{name}.yaml").report["metrics"]["test"][metric]
        <= high
    )


def test_recommendations_are_of_the_users_own_category(tmp_path):
    rows = [line.split() for line in run_script("recommend.sh", tmp_path).splitlines()[-6:]]
    assert [(user, int(item) % 4) for user, item, _ in rows] == [("user0", 0)] * 3 + [
        ("user1", 1)
    ] * 3


def test_training_goes_on_after_a_change(tmp_path):
    assert "shop, version 2" in run_script("changing-graph.sh", tmp_path)
    monday, tuesday = Results(tmp_path / "monday"), Results(tmp_path / "tuesday")
    assert tuesday.losses[0] < monday.losses[0] / 2
