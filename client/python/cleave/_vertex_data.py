"""A dataset's features, labels and masks as tensors, for the loaders."""

import threading
import weakref
from typing import Any

import numpy as np
import torch

from cleave._protocol import SPLITS
from cleave._stored_times import StoredTimes
from cleave._warnings import warn
from cleave.dataset import Column, Dataset
from cleave.errors import InvalidInputError

DEFAULT_CACHE_BYTES = 1 << 30
ENCODE_ADVICE = "give the loader dataset.encoded(results), which applies a job's encoders"
GAPS_ADVICE = f"{ENCODE_ADVICE}, or fill the gaps before the import"


def random_seed() -> int:
    """From PyTorch's generator, so that torch.manual_seed fixes the samples too."""
    return int(torch.randint(1 << 62, ()))


def shuffler(seed: int | None) -> torch.Generator | None:
    return None if seed is None else torch.Generator().manual_seed(seed)


def indices_of(dataset: Dataset, kind: int, given: Any) -> torch.Tensor:
    """`given` is indices, a mask or a split's name, or None for all."""
    described = dataset.vertex_types[kind]
    if isinstance(given, str):
        if described.splits.get(given) == 0:
            raise InvalidInputError(f"no labelled vertex is in the split {given!r}; give indices")
        given = dataset.mask(given, described.name)
    seeds = torch.as_tensor(np.arange(described.count) if given is None else given).cpu()
    if seeds.dtype == torch.bool and len(seeds) != described.count:
        raise InvalidInputError(
            f"the mask has {len(seeds)} entries, for {described.count} vertices"
        )
    return seeds


def warn_of_absent_columns(whose: str, columns: list[Column]) -> None:
    """Names the columns that only encoders can turn into numbers."""
    if absent := [one.name for one in columns if not one.width and not one.left_out]:
        warn(f"{whose} are only numbers and vectors, without {absent}; for those, {ENCODE_ADVICE}")


def _check_raw_columns(dataset: Dataset) -> None:
    """Without encoders, x is the stored numbers and vectors, which may not be fit for a model."""
    for stored, described in zip(dataset._stored.vertex_types, dataset.vertex_types, strict=True):
        whose = f"the features of {described.name!r}" if described.name else "the features"
        if stored.has_gaps:
            raise InvalidInputError(
                f"{whose} have gaps, which would reach the model as NaN; {GAPS_ADVICE}"
            )
        # Batches have the time anyway. It is missed only by one who asked for it as a feature.
        times = {column.name for column in stored.columns if column.is_time and not column.stated}
        warn_of_absent_columns(whose, [one for one in described.columns if one.name not in times])


class _FeatureCache:
    """Keeps the rows that are asked for first, which under sampling are the popular ones."""

    def __init__(self, dataset: Dataset, kind: int, share: float) -> None:
        self._dataset = dataset
        self._type = dataset.vertex_types[kind]
        self._rows = torch.empty(
            int(self._type.count * share),
            self._type.feature_width,
            dtype=torch.float32,
            device="cpu",
        )
        self._slots = np.full(self._type.count, -1, np.int32)
        self._used = 0
        self._lock = threading.Lock()

    def gather(self, indices: torch.Tensor) -> torch.Tensor:
        wanted = indices.numpy()
        slots = self._slots.take(wanted)
        absent = np.flatnonzero(slots < 0)
        if len(absent) == 0:
            return self._rows.index_select(0, torch.from_numpy(slots))
        fetched = torch.from_numpy(self._dataset.features(wanted[absent], self._type.name))
        self._keep(wanted[absent], fetched)
        if len(absent) == len(wanted):
            return fetched
        rows = self._rows.index_select(0, torch.from_numpy(slots.clip(0)))
        return rows.index_copy_(0, torch.from_numpy(absent), fetched)

    def _keep(self, indices: np.ndarray, rows: torch.Tensor) -> None:
        with self._lock:
            first = self._used
            count = min(len(indices), len(self._rows) - first)
            self._rows[first : first + count] = rows[:count]
            self._slots[indices[:count]] = np.arange(first, first + count)
            self._used += count


class VertexData:
    """Names are PyG's: x, y, time, train_mask, val_mask and test_mask."""

    _shared: "weakref.WeakValueDictionary[tuple[Dataset, int], VertexData]" = (
        weakref.WeakValueDictionary()
    )

    @classmethod
    def of(cls, dataset: Dataset, cache_bytes: int) -> "VertexData":
        """A dataset's loaders share one cache."""
        return cls._shared.setdefault((dataset, cache_bytes), cls(dataset, cache_bytes))

    def __init__(self, dataset: Dataset, cache_bytes: int) -> None:
        if dataset._encoders is None:
            _check_raw_columns(dataset)
        self._dataset = dataset
        whole = sum(4 * kind.count * kind.feature_width for kind in dataset.vertex_types)
        self._share = min(1.0, max(0, cache_bytes) / max(1, whole))
        self._features: dict[int, _FeatureCache] = {}
        self._columns: dict[tuple[int, str], torch.Tensor] = {}

    def names(self, kind: int) -> list[str]:
        described = self._dataset.vertex_types[kind]
        labelled = bool(described.classes or described.value_names) and not described.targets
        labels = ["y", *(f"{split}_mask" for split in SPLITS)]
        return (
            ["x"] * (described.feature_width > 0) + labels * labelled + ["time"] * described.timed
        )

    def gather(self, kind: int, name: str, indices: torch.Tensor) -> torch.Tensor:
        """`indices` must be in range."""
        # One pass over the store costs less than a few scattered reads.
        if name != "x" or self._share == 1:
            return self.column(kind, name).index_select(0, indices)
        if kind not in self._features:
            self._features[kind] = _FeatureCache(self._dataset, kind, self._share)
        return self._features[kind].gather(indices)

    def column(self, kind: int, name: str) -> torch.Tensor:
        """For every vertex."""
        if (kind, name) not in self._columns:
            dataset, vertex_type = self._dataset, self._dataset.vertex_types[kind].name
            if name == "x":
                array = dataset.features(None, vertex_type)
            elif name == "y":
                array = dataset.labels(vertex_type)
            elif name == "time":
                array = np.asarray(StoredTimes(dataset).of_vertices(kind))
            else:
                array = dataset.mask(name.removesuffix("_mask"), vertex_type)
            self._columns[kind, name] = torch.from_numpy(array)
        return self._columns[kind, name]
