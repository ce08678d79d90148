"""What is packed, and the check that it was compiled against the right PyTorch."""

import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TORCH_HEADER = re.compile(r"/include/(ATen/|c10/|torch/|nccl\.h$)")


def output_of(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


@dataclass(frozen=True)
class Inputs:
    build: Path
    # The conda environment that compiled it.
    toolchain: Path
    # Where pip put PyTorch.
    pytorch: Path

    def program(self, name: str) -> Path:
        return self.build / "bin" / name

    def version(self) -> str:
        return output_of(self.program("cleave"), "--version").split()[1]

    def pytorch_folders(self) -> list[Path]:
        return [self.pytorch / "torch/lib", *sorted(self.pytorch.glob("nvidia/*/lib"))]

    def gpu_tests(self) -> list[str]:
        """The programs of the CMake target."""
        query = output_of("ninja", "-C", self.build, "-t", "query", "gpu_tests")
        return sorted(set(re.findall(r"\bbin/(\S+)$", query, re.MULTILINE)))

    def check_headers(self) -> None:
        """The toolchain has an older libtorch, whose headers would compile and then crash.

        Ninja's records cover objects from ccache too, which keeps each one's list of headers.
        """
        records = set(output_of("ninja", "-C", self.build, "-t", "deps").splitlines())
        headers = {(self.build / r.strip()).resolve() for r in records if TORCH_HEADER.search(r)}
        if not headers:
            sys.exit(f"package: {self.build} has no record of PyTorch's headers")
        if foreign := [h for h in headers if not h.is_relative_to(self.pytorch.resolve())]:
            sys.exit(f"package: {self.build} was compiled with {min(foreign)}, not pip's header")
