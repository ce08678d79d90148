"""Builds a module for given widths."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from cleave_host.channel import RefusalError

Factory = Callable[..., Any]
Parameters = Mapping[str, inspect.Parameter]

# What constructors call the width of the edges' features.
EDGE_WIDTH_NAMES = ("edge_dim", "in_edge_channels", "edge_feats", "in_edge_feats")


def is_stock(code: Any) -> bool:
    """Whether a class or a function is one of PyG's or DGL's own."""
    return str(getattr(code, "__module__", "")).startswith(("torch_geometric.", "dgl."))


def build(
    factory: Factory, widths: tuple[int, int], args: dict[str, Any], edge_width: int
) -> torch.nn.Module:
    parameters = inspect.signature(factory).parameters
    # A job file has lists where a layer wants tensors, such as PNAConv's histogram of degrees.
    tensors = [name for name, own in parameters.items() if own.annotation is torch.Tensor]
    args = args | {name: torch.tensor(args[name]) for name in tensors if name in args}

    def call(**more: int) -> Any:
        # GINConv, GINEConv and EdgeConv take a network in place of widths.
        if next(iter(parameters), "") in ("nn", "apply_func"):
            return factory(_default_network(factory, *widths), **more, **args)
        if inspect.isclass(factory) and is_stock(factory.__init__):
            return factory(**_stock_arguments(parameters, *widths, edge_width) | more | args)
        return factory(*widths, **more, **args)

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
    for own in module.modules():
        # DGL's layers would refuse a vertex without edges, which any batch may have.
        if hasattr(own, "set_allow_zero_in_degree"):
            own.set_allow_zero_in_degree(True)
    return module


def _stock_arguments(
    parameters: Parameters, in_width: int, out_width: int, edge_width: int
) -> dict[str, Any]:
    """The libraries' layers have their widths in various places, and some lack one or both."""
    given: dict[str, Any] = {}
    for pattern, width in ((r"in(put)?_|channels$", in_width), (r"out(put)?_", out_width)):
        if name := next((name for name in parameters if re.match(pattern, name)), None):
            given[name] = width
    for name, own in parameters.items() if edge_width > 0 else ():
        # Where these have a default of use, they mean something else.
        if name == "dim" and own.default in (own.empty, 0):
            given[name] = edge_width
        elif name in ("nn", "edge_func") and own.default is own.empty:
            given[name] = torch.nn.Linear(edge_width, in_width * out_width)  # As NNConv wants.
    return given


def _default_network(factory: Factory, in_width: int, out_width: int) -> Any:
    if factory.__module__.startswith("dgl."):
        linear = torch.nn.Linear
        return torch.nn.Sequential(
            linear(in_width, out_width), torch.nn.ReLU(), linear(out_width, out_width)
        )
    from torch_geometric.nn import MLP, EdgeConv

    sees_both_ends = inspect.isclass(factory) and issubclass(factory, EdgeConv)
    return MLP([in_width * (2 if sees_both_ends else 1), out_width, out_width], norm=None)
