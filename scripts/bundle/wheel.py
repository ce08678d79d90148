"""Writes the wheel `cleave`.

The Python package `cleave` stays in the wheel `cleave-client`, which this one requires. Two wheels
that held the same files would break each other when one was uninstalled.
"""

import base64
import hashlib
import re
import stat
import zipfile
from pathlib import Path

from bundle.inputs import ROOT
from bundle.tree import Tree

METADATA = """\
Metadata-Version: 2.1
Name: cleave
Version: {version}
Summary: Trains graph neural networks on graphs too large for one GPU
Requires-Python: >=3.10
Requires-Dist: cleave-client=={version}
Requires-Dist: torch=={torch}.*
Provides-Extra: pyg
Requires-Dist: cleave-client[pyg]=={version}; extra == "pyg"
"""
WHEEL = """\
Wheel-Version: 1.0
Generator: cleave
Root-Is-Purelib: false
Tag: {tag}
"""
# pip writes this script for the Python that it installs into, which is the one with PyTorch.
ENTRY_POINTS = """\
[console_scripts]
cleave-worker = cleave_worker:main
"""
# Higher levels take twice as long to save a twentieth.
DEFLATE_LEVEL = 3


def torch_minor_version() -> str:
    requirements = (ROOT / "environments/pytorch.txt").read_text()
    (version,) = re.findall(r"^torch==(\d+\.\d+)", requirements, re.MULTILINE)
    return str(version)


def add_member(wheel: zipfile.ZipFile, name: str, contents: bytes, executable: bool = False) -> str:
    """Returns its line of RECORD."""
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    wheel.writestr(member, contents, zipfile.ZIP_DEFLATED, DEFLATE_LEVEL)
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def write_wheel(tree: Tree, version: str, out: Path) -> Path:
    tag = f"py3-none-manylinux_2_{tree.glibc_version()}_x86_64"
    data, info = f"cleave-{version}.data", f"cleave-{version}.dist-info"
    texts = {
        "cleave_worker.py": (ROOT / "deploy/pip/cleave_worker.py").read_text(),
        f"{info}/METADATA": METADATA.format(version=version, torch=torch_minor_version()),
        f"{info}/WHEEL": WHEEL.format(tag=tag),
        f"{info}/entry_points.txt": ENTRY_POINTS,
    }
    path = out / f"cleave-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        record = ""
        for file in tree.files():
            own = file.relative_to(tree.root)
            name = f"{data}/scripts/{own.name}" if own.parts[0] == "bin" else f"{data}/data/{own}"
            record += add_member(wheel, name, file.read_bytes(), bool(file.stat().st_mode & 0o100))
        for name, text in texts.items():
            record += add_member(wheel, name, text.encode())
        add_member(wheel, f"{info}/RECORD", f"{record}{info}/RECORD,,\n".encode())
    return path
