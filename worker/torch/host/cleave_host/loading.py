"""Finds the module that a job names, and builds it."""

import importlib
import inspect
import random
import sys
from collections.abc import Callable
from typing import Any

import torch

from cleave_host.channel import RefusalError

Factory = Callable[..., Any]

# What constructors call the width of the edges' features.
EDGE_WIDTH_NAMES = ("edge_dim", "in_edge_channels")


def find_factory(name: str, allowed: list[str]) -> Factory:
    """The class or function "MODULE:NAME". The worker has checked that `allowed` covers it."""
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
    if inspect.isclass(found) and issubclass(found, torch.nn.Module):
        return found
    if not inspect.isfunction(found):
        raise RefusalError(f"{name} is neither a torch.nn.Module class nor a function")
    # An allowed module also holds whatever it has imported, which its owner never chose.
    home = f"{found.__module__}."
    if not any(rule in ("*", name) or home.startswith(f"{rule}.") for rule in allowed):
        raise RefusalError(f"{name} is a function from {found.__module__}, which is not allowed")
    return found


def seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def build(
    factory: Factory, widths: tuple[int, int], args: dict[str, Any], edge_width: int
) -> torch.nn.Module:
    parameters = inspect.signature(factory).parameters
    # A job file has lists where a layer wants tensors, such as PNAConv's histogram of degrees.
    tensors = [name for name, own in parameters.items() if own.annotation is torch.Tensor]
    args = args | {name: torch.tensor(args[name]) for name in tensors if name in args}
    # GINConv, GINEConv and EdgeConv take a network in place of widths.
    takes_network = next(iter(parameters), "") == "nn"

    def call(**more: int) -> Any:
        first = [_default_network(factory, *widths)] if takes_network else widths
        return factory(*first, **more, **args)

    named = [name for name in EDGE_WIDTH_NAMES if name in parameters]
    takes_any = any(own.kind is own.VAR_KEYWORD for own in parameters.values())
    if edge_width == 0 or any(name in args for name in EDGE_WIDTH_NAMES):
        module = call()
    elif named:
        module = call(**{named[0]: edge_width})
    else:
        try:
            # A subclass may pass its keywords on to a layer that takes this one.
            module = call(edge_dim=edge_width) if takes_any else call()
        except TypeError as error:
            if not takes_any or "edge_dim" not in str(error):
                raise
            module = call()
    if not isinstance(module, torch.nn.Module):
        raise RefusalError(f"{factory.__name__} gave a {type(module).__name__}, not a torch module")
    return module


def _default_network(factory: Factory, in_width: int, out_width: int) -> Any:
    from torch_geometric.nn import MLP, EdgeConv

    sees_both_ends = inspect.isclass(factory) and issubclass(factory, EdgeConv)
    return MLP([in_width * (2 if sees_both_ends else 1), out_width, out_width], norm=None)
