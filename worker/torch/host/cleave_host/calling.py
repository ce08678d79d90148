"""The ways to call a module on a block. Each gives a row for each destination."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from cleave_host.block import Block
from cleave_host.building import is_stock

# What `forward` calls its arguments, in PyG and in DGL.
EDGE_FEATURE_NAMES = ("edge_attr", "edge_feat", "edge_feats", "efeat", "efeats", "pseudo")
EDGE_TYPE_NAMES = ("edge_type", "etypes")
GRAPH_NAMES = ("graph", "g", "block", "mfg")

EdgeArguments = dict[str, torch.Tensor | None]
Call = Callable[[torch.nn.Module, Block, EdgeArguments], Any]


@dataclass(frozen=True)
class Convention:
    call: Call
    # The keywords under which the module gets them, if it does.
    edge_attr: str | None = None
    edge_type: str | None = None

    def __call__(self, module: torch.nn.Module, block: Block) -> Any:
        given = [(self.edge_attr, block.edge_attr), (self.edge_type, block.edge_type)]
        return self.call(module, block, {name: value for name, value in given if name})


def _of_vertices(out: Any) -> Any:
    """Some layers also return rows for the edges, or attention."""
    return out[0] if isinstance(out, tuple) else out


def on_rows(module: torch.nn.Module, block: Block, _: EdgeArguments) -> Any:
    return module(block.x)


def on_both_ends(module: torch.nn.Module, block: Block, edges: Mapping[str, Any]) -> Any:
    return _of_vertices(module(block.both_ends, block.edge_index, **edges))


def on_both_ends_with_size(module: torch.nn.Module, block: Block, edges: EdgeArguments) -> Any:
    return on_both_ends(module, block, {**edges, "size": (len(block.x), block.destinations)})


def on_all_sources(module: torch.nn.Module, block: Block, edges: EdgeArguments) -> Any:
    """For a layer that was written for one `x`. Its rows for the other sources are dropped."""
    return _of_vertices(module(block.x, block.edge_index, **edges))[: block.destinations]


def on_adjacency(module: torch.nn.Module, block: Block, _: EdgeArguments) -> Any:
    """Given a sparse matrix, some of PyG's layers multiply it, and make no row for each edge."""
    ones = block.x.new_ones(len(block.sources))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That sparse tensors are in beta.
        adjacency = torch.sparse_csr_tensor(
            block.offsets, block.sources, ones, (block.destinations, len(block.x))
        )
        return module(block.both_ends, adjacency)


def on_dgl_block(
    module: torch.nn.Module, block: Block, edges: EdgeArguments, *, both_ends: bool = False
) -> Any:
    import dgl

    graph = dgl.create_block(
        tuple(block.edge_index), num_src_nodes=len(block.x), num_dst_nodes=block.destinations
    )
    out = _of_vertices(module(graph, block.both_ends if both_ends else block.x, **edges))
    # DGL's attention layers give a row for each head.
    return out.mean(1) if isinstance(out, torch.Tensor) and out.dim() == 3 else out


def choose_convention(module: torch.nn.Module, trial: Block) -> Convention:
    """The way that works on a trial. If none does, raises what the likeliest one raised."""
    if len(trial.sources) == 0:
        on_rows(module, trial.copied(), {})
        return Convention(on_rows)
    parameters = inspect.signature(module.forward).parameters
    first, second = _calls_for(module, list(parameters))
    edge_type = next((name for name in parameters if name in EDGE_TYPE_NAMES), None)
    edge_attr = None if trial.edge_attr is None else _name_of_edge_features(parameters)
    usual, other = (Convention(call, edge_attr, edge_type) for call in (first, second))
    try:
        usual(module, trial.copied())
    except Exception as error:
        try:
            other(module, trial.copied())
        except Exception:
            if "tuple" in str(error):  # It is a layer for one `x`, and has a fault of its own.
                raise
            raise error from None
        return other
    return Convention(on_adjacency) if _can_fuse(module, usual, trial) else usual


def _calls_for(module: torch.nn.Module, names: list[str]) -> tuple[Call, Call]:
    if names and names[0] in GRAPH_NAMES:
        return on_dgl_block, partial(on_dgl_block, both_ends=True)
    # PyG's own layers work it out, and can then take a sparse matrix.
    wants_size = "size" in names and not is_stock(module.forward)
    return on_both_ends_with_size if wants_size else on_both_ends, on_all_sources


def _name_of_edge_features(parameters: Mapping[str, inspect.Parameter]) -> str | None:
    """A usual name, or else that of a required argument that nothing else would fill."""
    known = [name for name in parameters if name in EDGE_FEATURE_NAMES]
    unfilled = [
        name
        for name, own in list(parameters.items())[2:]
        if own.default is own.empty
        and own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)
        and name not in ("size", *EDGE_TYPE_NAMES)
    ]
    return next(iter(known + unfilled), None)


def _can_fuse(module: torch.nn.Module, usual: Convention, trial: Block) -> bool:
    """Whether it is one of PyG's own layers, and gives the same from a sparse matrix."""
    fuses = is_stock(type(module)) and getattr(module, "fuse", False)
    if not fuses or usual != Convention(on_both_ends):
        return False
    # One more destination, without edges.
    offsets = torch.cat([trial.offsets, trial.offsets[-1:]])
    block = replace(trial, x=trial.x.clone().requires_grad_(), offsets=offsets)
    try:
        outs = [call(module, block, {}) for call in (on_both_ends, on_adjacency)]
        gradients = [torch.autograd.grad(out.square().sum(), block.x)[0] for out in outs]
    except Exception:
        return False
    return all(torch.allclose(*pair, rtol=1e-4, atol=1e-5) for pair in (outs, gradients))
