"""Adds cleave-gpu-test and all that it runs to a tree, and writes that as a .tar.xz."""

import lzma
import shutil
import sys
import tarfile
from pathlib import Path

from bundle.inputs import ROOT, Inputs, output_of
from bundle.tree import Tree

MIB = 1 << 20
# So that it fits in an upload of 64 MiB, together with a checkout.
MOST_BYTES = 56 * MIB
# The first filter makes machine code's jumps alike. Higher presets take several times as long.
# The large dictionary finds the code that the programs have in common.
FILTERS = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 2, "dict_size": 32 * MIB}]
PYTHON_SOURCES = (
    "pyproject.toml",
    "bench/**/*.py",
    "client/python/cleave/*.py",
    "tests/cluster/*.py",
)
# What the engine needs besides PyTorch, for `cleave-gpu-test --rebuild`.
ENGINE_HEADERS = ("gmock", "gtest", "hwy")
ENGINE_LIBRARIES = ("libgmock.so", "libgtest.so", "libgtest_main.so", "libhwy.so")


def add_commands(tree: Tree) -> None:
    sources = ROOT / "deploy/pip"
    (tree.libexec / "python").mkdir()
    for file in sources.glob("*.py"):
        shutil.copy(file, tree.libexec / "python")
    shutil.copy(sources / "cleave_worker.py", tree.root / "bin/cleave-worker")
    (tree.root / "bin/cleave-gpu-test").symlink_to("../libexec/cleave/python/gpu_test.py")


def add_tests(tree: Tree, inputs: Inputs) -> None:
    tests = inputs.gpu_tests()
    if not tests:
        sys.exit("package: the target gpu_tests has no programs")
    for name in (*tests, "cleave-engine-bench"):
        tree.add_pytorch_program(name)
    (tree.libexec / "gpu_tests.txt").write_text("".join(f"{name}\n" for name in tests))
    for file in (file for pattern in PYTHON_SOURCES for file in ROOT.glob(pattern)):
        copy = tree.share / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    descriptors = tree.share / "client/python/cleave/api.binpb"
    protocol = sorted(ROOT.glob("proto/cleave/v1/*.proto"))
    output_of("protoc", f"-I{ROOT / 'proto'}", "--include_imports", f"-o{descriptors}", *protocol)


def add_engine_dependencies(tree: Tree, inputs: Inputs) -> None:
    shutil.copytree(ROOT / "deploy/pip/cmake", tree.libexec / "cmake")
    for name in ENGINE_HEADERS:
        shutil.copytree(inputs.toolchain / "include" / name, tree.libexec / "include" / name)
    for name in ENGINE_LIBRARIES:
        tree.add_library(name)


def add_gpu_test(tree: Tree, inputs: Inputs) -> None:
    add_commands(tree)
    add_tests(tree, inputs)
    add_engine_dependencies(tree, inputs)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_archive(folder: Path, version: str, out: Path) -> Path:
    path = out / f"cleave-{version}-linux-x86_64.tar.xz"
    with lzma.open(path, "wb", filters=FILTERS) as xz, tarfile.open(fileobj=xz, mode="w|") as tar:
        tar.add(folder, f"cleave-{version}", filter=without_owner)
    if (size := path.stat().st_size) > MOST_BYTES:
        path.unlink()
        sys.exit(f"package: the archive has {size / MIB:.1f} MiB, over {MOST_BYTES / MIB:g}")
    return path
