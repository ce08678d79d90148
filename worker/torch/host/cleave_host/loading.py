"""Finds the module that a job names."""

import importlib
import inspect
import sys
from typing import Any

import torch

from cleave_host.building import Factory
from cleave_host.channel import RefusalError


def find_factory(name: str, allowed: list[str]) -> Factory:
    """The class or function "MODULE:NAME". The worker has checked that `allowed` covers it."""

    # An allowed module also holds whatever it has imported, which its owner never chose.
    def check_home(home: str) -> None:
        if not any(rule in ("*", name) or f"{home}.".startswith(f"{rule}.") for rule in allowed):
            raise RefusalError(f"{name} is from {home}, which is not allowed")

    path, attributes = name.split(":")
    try:
        found: Any = importlib.import_module(path)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            raise
        raise RefusalError(
            f"cannot import '{error.name}' for {name}: it is not beside the job file, in a "
            f"worker's --module-path, or installed for {sys.executable}"
        ) from None
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            raise RefusalError(f"{path} has no '{attributes}'")
        found = getattr(found, attribute)
        if inspect.ismodule(found):
            check_home(found.__name__)
    if inspect.isclass(found) and issubclass(found, torch.nn.Module):
        return found
    if not inspect.isfunction(found):
        raise RefusalError(f"{name} is neither a torch.nn.Module class nor a function")
    check_home(found.__module__)
    return found
