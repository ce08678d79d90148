"""What a new user meets."""

import shutil
import subprocess

import pytest

from processes import DEADLINE_SECONDS, ROOT

COMMANDS = "train submit jobs status watch cancel resume download import datasets delete up serve"
COMMANDS += " append score recommend"


def test_the_quickstart_learns(serverless):
    results = serverless.train_file(ROOT / "examples/quickstart.yaml")
    assert results.losses[-1] < results.losses[0] / 1.5
    assert results.accuracy("test") > 0.6


@pytest.mark.parametrize("command", COMMANDS.split())
def test_each_command_has_help(serverless, command):
    assert command in serverless.run("--help").stdout
    assert f"cleave {command}" in serverless.run(command, "--help").stdout


def test_the_launcher_says_how_to_get_an_installer(tmp_path):
    checkout, tools = tmp_path / "checkout", tmp_path / "bin"
    for folder in ("scripts", "environments"):
        shutil.copytree(ROOT / folder, checkout / folder)
    for file in ("cleave", "environment.yml"):
        shutil.copy(ROOT / file, checkout)
    tools.mkdir()
    for tool in ("bash", "cat", "cut", "dirname", "mkdir", "readlink", "rm", "sed", "sha256sum"):
        (tools / tool).symlink_to(shutil.which(tool))

    result = subprocess.run(
        [checkout / "cleave", "--help"],
        env={"PATH": str(tools), "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert result.returncode == 1
    assert result.stdout == ""
    assert "none of micromamba, mamba and conda is on the PATH" in result.stderr
    assert "micro.mamba.pm/install.sh" in result.stderr
    assert "not found" not in result.stderr
