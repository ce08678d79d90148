"""Under which name, and from which folder, another process can import what this one has."""

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# What cannot be imported is pickled into a module of this package.
PICKLED_PACKAGE = "cleave_pickled"
# Their layers are known by a shorter name than that of the file which defines them.
_LIBRARIES = ("torch", "torch_geometric", "dgl")


def package_of(name: str) -> str:
    """The top-level package of a module, or of a "MODULE:NAME"."""
    return name.partition(":")[0].partition(".")[0]


def is_findable(module: str) -> bool:
    """Whether a new process with this sys.path would get the same files under that name."""
    package = package_of(module)
    loaded = getattr(sys.modules.get(package), "__spec__", None)
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    found = next(filter(None, (finder.find_spec(package, None) for finder in finders)), None)
    return loaded is not None and found is not None and found.origin == loaded.origin


def import_name(target: Any) -> str | None:
    """Its "MODULE:NAME", unless it is from a script, a notebook or a function's body."""
    module, name = getattr(target, "__module__", None), getattr(target, "__qualname__", None)
    if not module or not name or module in ("__main__", "__mp_main__"):
        return None
    parts = module.split(".")
    for depth in range(1 if parts[0] in _LIBRARIES else len(parts), len(parts) + 1):
        holder = ".".join(parts[:depth])
        found = functools.reduce(
            lambda outer, inner: getattr(outer, inner, None),
            name.split("."),
            sys.modules.get(holder),
        )
        if found is target:
            return f"{holder}:{name}"
    return None


def search_path() -> list[str]:
    return [os.fspath(Path(entry).absolute()) for entry in sys.path]


def home_of(name: str, folders: Iterable[str]) -> str | None:
    """The first folder that has the module, unless that is where packages are installed."""
    package = package_of(name)
    for folder in map(Path, folders):
        if (folder / f"{package}.py").exists() or (folder / package).is_dir():
            return None if folder.name in ("site-packages", "dist-packages") else str(folder)
    return None
