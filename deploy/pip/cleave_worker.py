#!/usr/bin/env python3
"""The command cleave-worker of the wheel and the archive. It finds PyTorch, and becomes the worker.

Only Python knows where pip put PyTorch's and NVIDIA's libraries, so no path in the program could
lead to them. PyTorch is not imported, which would take seconds.
"""

import importlib.util
import os
import re
import signal
import sys
from pathlib import Path

# libtorch's C++ interface changes with each minor version, and CUDA's with each major one.
TORCH_VERSION = "2.11"
CUDA_VERSION = "13"


class UnusablePyTorchError(Exception):
    def __init__(self, found: str) -> None:
        super().__init__(
            f"needs PyTorch {TORCH_VERSION} for CUDA {CUDA_VERSION}, even without a GPU, but "
            f"{sys.executable} has {found}. PyPI has that build: "
            f"pip install --force-reinstall 'torch=={TORCH_VERSION}.*'"
        )


def find_torch() -> Path:
    """The folder of the package that `import torch` would load, if the programs can link to it."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise UnusablePyTorchError("no PyTorch")
    folder = Path(spec.origin).parent
    version_file = folder / "version.py"
    text = version_file.read_text() if version_file.exists() else ""
    # Its lines are like these:  __version__ = '2.11.0+cu130'  and  cuda: Optional[str] = '13.0'
    values = dict(re.findall(r"""^(\w+)[^=\n]*= *['"](.*)['"]""", text, re.MULTILINE))
    version, cuda = values.get("__version__", "of an unknown version"), values.get("cuda", "")
    if not version.startswith(f"{TORCH_VERSION}.") or not cuda.startswith(f"{CUDA_VERSION}."):
        flavour = f"for CUDA {cuda}" if cuda else "without CUDA"
        raise UnusablePyTorchError(f"PyTorch {version} {flavour} in {folder}")
    return folder


def environment_with_torch() -> dict[str, str]:
    """This environment, with PyTorch's and NVIDIA's libraries first on the search path."""
    torch = find_torch()
    # NVIDIA's packages may lie elsewhere than PyTorch: in the system's site-packages, say, while
    # PyTorch is in the user's. A relative entry would load libraries from the current folder.
    sites = [torch.parent, *filter(Path.is_absolute, map(Path, sys.path))]
    nvidia = [folder for site in sites for folder in sorted(site.glob("nvidia/*/lib"))]
    folders = [*map(str, [torch / "lib", *nvidia]), os.environ.get("LD_LIBRARY_PATH", "")]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, dict.fromkeys(folders)))}


def main() -> None:
    worker = Path(sys.argv[0]).resolve().parents[1] / "libexec/cleave/cleave-worker"
    # Python ignores these two, and the worker would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        variables = environment_with_torch()
        # A job's modules run in this Python, whose environment need not be on the PATH.
        variables["CLEAVE_PYTHON"] = variables.get("CLEAVE_PYTHON") or sys.executable
        # Another Python has its own PyTorch, and must not load this one's libraries.
        variables["CLEAVE_PYTHON_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        os.execve(worker, [str(worker), *sys.argv[1:]], variables)
    except (UnusablePyTorchError, OSError) as error:
        sys.exit(f"cleave-worker: {error}")


if __name__ == "__main__":
    main()
