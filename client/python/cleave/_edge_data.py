"""A dataset's edge features as tensors, for the loaders."""

import weakref

import numpy as np
import torch

from cleave._columns import Array
from cleave._edges import has_edge_features, read_edge_features
from cleave._protocol import CHUNK_BYTES
from cleave._vertex_data import ENCODE_ADVICE, GAPS_ADVICE, warn_of_absent_columns
from cleave._warnings import warn
from cleave.dataset import Column, Dataset
from cleave.errors import InvalidInputError


def _count_gaps(rows: Array, positions: Array) -> Array:
    """For each value of a row, how many of those edges lack it."""
    gaps = np.zeros(rows.shape[1], np.int64)
    run = max(1, CHUNK_BYTES // max(1, rows.shape[1]))
    for first in range(0, len(positions), run):
        gaps += np.isnan(rows.take(positions[first : first + run], axis=0)).sum(axis=0)
    return gaps


class _TypeFeatures:
    """One edge type's, within the rows of all edges into its destination type."""

    def __init__(self, rows: Array, positions: Array) -> None:
        self._rows = rows
        self._positions = positions
        self._kept: Array | None = None
        self.width: int = rows.shape[1]
        self.columns_with_gaps: list[str] = []

    def keep_own_columns(self, columns: list[Column]) -> None:
        """The types share one list of raw columns, of which each may have only some."""
        gaps = _count_gaps(self._rows, self._positions)
        owners = np.repeat(np.arange(len(columns)), [column.width for column in columns])
        kept = np.isin(owners, owners[gaps < len(self._positions)])
        self.columns_with_gaps = [columns[one].name for one in np.unique(owners[kept & (gaps > 0)])]
        self.width = int(kept.sum())
        self._kept = None if kept.all() else np.flatnonzero(kept)

    def gather(self, indices: Array) -> Array:
        rows = np.asarray(self._rows.take(self._positions.take(indices), axis=0))
        return rows if self._kept is None else rows.take(self._kept, axis=1)


class EdgeData:
    """The features of every edge that carries messages. The store has no call for just a few."""

    _shared: "weakref.WeakValueDictionary[tuple[Dataset, int], EdgeData]" = (
        weakref.WeakValueDictionary()
    )

    @classmethod
    def of(cls, dataset: Dataset, cache_bytes: int, wanted: bool | None) -> "EdgeData | None":
        """A dataset's loaders share one. `wanted` is their `with_edge_features`."""
        if wanted is False:
            return None
        if dataset._encoders is None:
            warn_of_absent_columns("the edge features", dataset.edge_columns)
        if not has_edge_features(dataset):
            if wanted:
                raise InvalidInputError(f"with_edge_features is True, but {_why_none(dataset)}")
            return None
        key = dataset, cache_bytes
        data = cls._shared.get(key) or cls._shared.setdefault(key, cls(dataset, cache_bytes))
        if gaps := sorted({name for own in data._types.values() for name in own.columns_with_gaps}):
            problem = f"the edge features {gaps} have gaps, which would reach the model as NaN"
            if wanted:
                raise InvalidInputError(f"{problem}; {GAPS_ADVICE}")
            warn(f"{problem}, so batches have no edge features; {GAPS_ADVICE}")
            return None
        return data

    def __init__(self, dataset: Dataset, cache_bytes: int) -> None:
        self._types: dict[int, _TypeFeatures] = {}
        is_raw = dataset._encoders is None
        may_have_gaps = dataset._stored.edge_features.has_gaps or len(dataset.edge_types) > 1
        for vertex_type in sorted({kind.to for kind in dataset._stored.edge_types}):
            numbering = dataset._edge_numbering(vertex_type)
            rows = read_edge_features(dataset, vertex_type, len(numbering.indices), cache_bytes)
            cache_bytes -= 0 if isinstance(rows, np.memmap) else rows.nbytes
            for edge_type, positions in numbering.positions.items():
                self._types[edge_type] = _TypeFeatures(rows, positions)
                if is_raw and may_have_gaps:
                    self._types[edge_type].keep_own_columns(dataset.edge_columns)

    def gather(self, edge_type: int, indices: torch.Tensor) -> torch.Tensor | None:
        """None for a type without features."""
        own = self._types[edge_type]
        return torch.from_numpy(own.gather(indices.numpy())) if own.width else None


def _why_none(dataset: Dataset) -> str:
    if dataset._encoders is not None:
        return "the model whose encoders these are uses no edge features"
    if dataset.edge_columns:
        return f"the edges have no numbers or vectors; {ENCODE_ADVICE}"
    return "the edges have no features"
