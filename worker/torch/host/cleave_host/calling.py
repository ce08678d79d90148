"""The ways to call a module on a block. Each gives a row for each destination."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from cleave_host.block import Block

# What `forward` calls its arguments, in PyG and in DGL.
EDGE_FEATURE_NAMES = ("edge_attr", "edge_feat", "edge_feats", "efeat", "efeats")
EDGE_TYPE_NAMES = ("edge_type", "etypes")
GRAPH_NAMES = ("graph", "g", "block", "mfg")

EdgeArguments = dict[str, torch.Tensor | None]
Call = Callable[[torch.nn.Module, Block, EdgeArguments], torch.Tensor]


@dataclass(frozen=True)
class Convention:
    call: Call
    # The keywords under which the module gets them, if it does.
    edge_attr: str | None = None
    edge_type: str | None = None

    def __call__(self, module: torch.nn.Module, block: Block) -> torch.Tensor:
        given = [(self.edge_attr, block.edge_attr), (self.edge_type, block.edge_type)]
        return self.call(module, block, {name: value for name, value in given if name})


def on_rows(module: torch.nn.Module, block: Block, _: EdgeArguments) -> torch.Tensor:
    return module(block.x)


def on_both_ends(module: torch.nn.Module, block: Block, edges: EdgeArguments) -> torch.Tensor:
    return module((block.x, block.x[: block.destinations]), block.edge_index, **edges)


def on_all_sources(module: torch.nn.Module, block: Block, edges: EdgeArguments) -> torch.Tensor:
    """For a layer that was written for one `x`. Its rows for the other sources are dropped."""
    return module(block.x, block.edge_index, **edges)[: block.destinations]


def on_adjacency(module: torch.nn.Module, block: Block, _: EdgeArguments) -> torch.Tensor:
    """Given a sparse matrix, some of PyG's layers multiply it, and make no row for each edge."""
    ones = block.x.new_ones(len(block.sources))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That sparse tensors are in beta.
        adjacency = torch.sparse_csr_tensor(
            block.offsets, block.sources, ones, (block.destinations, len(block.x))
        )
        return module((block.x, block.x[: block.destinations]), adjacency)


def on_dgl_block(module: torch.nn.Module, block: Block, edges: EdgeArguments) -> torch.Tensor:
    import dgl

    graph = dgl.create_block(
        tuple(block.edge_index), num_src_nodes=len(block.x), num_dst_nodes=block.destinations
    )
    out = module(graph, block.x, **edges)
    # DGL's attention layers give a row for each head.
    return out.mean(1) if isinstance(out, torch.Tensor) and out.dim() == 3 else out


def choose_convention(module: torch.nn.Module, trial: Block) -> Convention:
    """The way that works on a trial. If none does, raises what the usual one raised."""
    if len(trial.sources) == 0:
        on_rows(module, trial, {})
        return Convention(on_rows)
    names = list(inspect.signature(module.forward).parameters)

    def taken(choices: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in choices), None)

    usual = Convention(
        on_dgl_block if names and names[0] in GRAPH_NAMES else on_both_ends,
        taken(EDGE_FEATURE_NAMES) if trial.edge_attr is not None else None,
        taken(EDGE_TYPE_NAMES),
    )
    try:
        usual(module, trial)
    except Exception as error:
        try:
            plain = replace(usual, call=on_all_sources)
            plain(module, trial)
        except Exception:
            raise error from None
        return plain
    return Convention(on_adjacency) if _can_fuse(module, usual, trial) else usual


def _can_fuse(module: torch.nn.Module, usual: Convention, trial: Block) -> bool:
    """Whether it is one of PyG's own layers, and gives the same from a sparse matrix."""
    is_stock = type(module).__module__.startswith("torch_geometric.")
    if not (is_stock and getattr(module, "fuse", False)) or usual != Convention(on_both_ends):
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
