"""python -m bundle, with patchelf and the toolchain's programs on the PATH."""

import argparse
import shutil
from pathlib import Path

from bundle.archive import MIB, add_gpu_test, write_archive
from bundle.inputs import ROOT, Inputs, output_of
from bundle.licenses import add_licenses
from bundle.tree import Tree
from bundle.wheel import write_wheel

WITHOUT_PYTORCH = ("cleave", "cleave-coordinator", "cleave-store", "cleave-sampler")


def add_examples(tree: Tree, inputs: Inputs) -> None:
    examples = tree.share / "examples"
    not_jobs = shutil.ignore_patterns(
        "*.cc", "*.h", "*.csv", "*.sh", "*.txt", "cpp", "quickstart-graph"
    )
    shutil.copytree(ROOT / "examples", examples, ignore=not_jobs)
    output_of(inputs.program("cleave-make-graph"), examples / "quickstart-graph")
    output_of(inputs.program("cleave-make-shop"), examples / "shop")
    output_of(inputs.program("cleave-make-retail"), examples / "retail")


def announce(package: Path) -> None:
    print(f"{package} ({package.stat().st_size / MIB:.1f} MiB)")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bundle", description=__doc__)
    for folder in ("--build", "--toolchain", "--pytorch", "--scratch", "--out"):
        parser.add_argument(folder, type=Path, required=True)
    for kind in ("--wheel", "--archive"):
        parser.add_argument(kind, action="store_true")
    arguments = parser.parse_args()
    inputs = Inputs(arguments.build, arguments.toolchain, arguments.pytorch)
    inputs.check_headers()

    tree = Tree(arguments.scratch / "tree", inputs)
    for name in WITHOUT_PYTORCH:
        tree.add_program(name)
    tree.add_pytorch_program("cleave-worker")
    add_examples(tree, inputs)
    if arguments.wheel:
        add_licenses(tree, inputs.toolchain)
        announce(write_wheel(tree, inputs.version(), arguments.out))
    if arguments.archive:
        add_gpu_test(tree, inputs)
        add_licenses(tree, inputs.toolchain)
        announce(write_archive(tree.root, inputs.version(), arguments.out))


if __name__ == "__main__":
    main()
