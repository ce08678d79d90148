"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from processes import DEADLINE_SECONDS, PROGRAM, ROOT, dgl_python, environment, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def each_page(*languages):
    pages = [
        page for page in PAGES if any(f"```{name}\n" in page.read_text() for name in languages)
    ]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@each_page("sh", "python")
def test_its_commands_and_programs_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "cleave").symlink_to(PROGRAM)
    scripts = {}
    for language, text in BLOCK.findall(page.read_text()):
        if language == "yaml" and text.startswith("# "):
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "python":
            python = dgl_python() if "cleave.dgl" in text else sys.executable
            scripts[python] = scripts.get(python, "") + text
        elif language == "sh":
            result = subprocess.run(
                ["bash", "-ec", text],
                cwd=tmp_path,
                env=environment(tmp_path / "home"),
                capture_output=True,
                text=True,
                timeout=DEADLINE_SECONDS,
            )
            assert result.returncode == 0, text + result.stderr
    for python, script in scripts.items():
        run_python(script, tmp_path / "home", python=python, cwd=tmp_path)


@each_page("yaml")
def test_its_jobs_and_manifests_are_valid(page, serverless, tmp_path):
    """Each gets as far as the data, which is not there."""
    for language, text in BLOCK.findall(page.read_text()):
        if language != "yaml" or text.startswith("# "):
            continue
        file = tmp_path / "example.yaml"
        file.write_text(text)
        if not {"nodes", "edges"} & set(yaml.safe_load(text)):
            error = serverless.json("train", file, "--set=dataset=absent", status=2)["error"]
            assert error.startswith("dataset 'absent' is not found")
            continue
        for name in re.findall(r"[\w/*-]+\.(?:csv|txt|npy)(?:\.gz)?", text):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).touch()
        assert serverless.json("import", file, status=2)["error"].endswith(".csv: is empty")


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_blocks_are_of_a_known_kind_and_its_links_lead_somewhere(page):
    text = page.read_text()
    assert {language for language, _ in BLOCK.findall(text)} <= {
        "sh",
        "python",
        "yaml",
        "console",
        "cpp",
        "text",
    }
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
