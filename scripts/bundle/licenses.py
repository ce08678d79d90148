"""Gathers the licences of the conda packages that a tree has code from."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from bundle.tree import Tree

# Compiled into the programs.
HEADER_ONLY = ("cli11", "cuda-cccl_linux-64", "nlohmann_json")
PREFACE = """\
Cleave includes these packages, as conda-forge built them. Each folder here has one's licence.
A package's recipe, which names its source, is in its feedstock at conda-forge. The libraries are
separate files in libexec/cleave/lib, and may be replaced. They were stripped, and paths of the
build machine in them were rewritten, except for NVIDIA's, which is unchanged.

"""


def license_files(package: dict[str, Any], toolchain: Path) -> list[Path]:
    in_cache = (Path(package["extracted_package_dir"]) / "info/licenses").rglob("*")
    installed = [toolchain / f for f in package["files"] if f.startswith("share/licenses/")]
    files = [file for file in (*in_cache, *installed) if file.is_file()]
    if not files:
        sys.exit(
            f"package: the licence of {package['name']} is gone from conda's package cache; "
            f"remove {toolchain}, so that it is installed again"
        )
    return files


def add_licenses(tree: Tree, toolchain: Path) -> None:
    folder = tree.share / "licenses"
    shutil.rmtree(folder, ignore_errors=True)
    unclaimed = {str(source.relative_to(toolchain.resolve())) for source in tree.sources}
    lines = []
    for record in sorted(toolchain.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] not in HEADER_ONLY and unclaimed.isdisjoint(package["files"]):
            continue
        unclaimed.difference_update(package["files"])
        lines.append("{name} {version} {build}: {license}\n".format_map(package))
        own = folder / package["name"]
        own.mkdir(parents=True)
        # Files of one name, from different folders, are joined.
        for file in license_files(package, toolchain):
            with (own / file.name).open("ab") as copy:
                copy.write(file.read_bytes())
    if unclaimed:
        sys.exit(f"package: no conda package has {min(unclaimed)}, so its licence is unknown")
    (folder / "README").write_text(PREFACE + "".join(lines))
