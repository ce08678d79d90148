"""The time at which the loaders sample each seed, and a table of targets as their seeds."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from cleave._columns import Array, joined
from cleave._dates import to_times
from cleave._keywords import require
from cleave._protocol import SPLITS
from cleave._vertex_data import indices_of
from cleave._warnings import warn
from cleave.dataset import Dataset
from cleave.errors import InvalidInputError

# The time of a vertex that has always existed.
_TIMELESS = np.iinfo(np.int64).min
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class ChosenSeeds:
    """Seeds of one vertex type, with a value for each in every array."""

    indices: Array
    times: Array | None
    # Places in the mask or among the targets that they were chosen from, if they were.
    places: Array | None = None
    labels: Array | None = None  # Only targets have their own.


def _window(given: int | str | None) -> int:
    if given is None:
        return 0
    match = re.fullmatch(r"(\d+)([smhdw]?)", str(given))
    if match is None or not 0 < (length := int(match[1]) * _SECONDS[match[2]]) < 2**63:
        raise InvalidInputError(
            f"window is {given!r}; it must be a positive whole number, or text such as '90d'"
        )
    return length


def _read_times(keyword: str, given: Any, count: int) -> Array:
    values = given.cpu().numpy() if isinstance(given, torch.Tensor) else given
    if np.shape(values) != (count,):
        raise InvalidInputError(
            f"{keyword} has the shape {np.shape(values)}; it needs a time for each of {count} seeds"
        )
    try:
        times = to_times(pa.array(values))
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InvalidInputError(f"{keyword} is not times: {error}") from None
    if times.null_count:
        raise InvalidInputError(f"{keyword} has a gap; it needs a time for each seed")
    return np.array(times, np.int64)


class StoredTimes:
    """A dataset's times, each read when it is first needed."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._vertices: dict[int, Array] = {}
        self._edges: dict[int, Array] = {}
        stored = dataset._stored
        self.exist: bool = any(kind.timed for kind in (*stored.vertex_types, *stored.edge_types))

    def of_vertices(self, kind: int) -> Array | None:
        """By index."""
        dataset = self._dataset
        if kind not in self._vertices and dataset.vertex_types[kind].timed:
            pieces = dataset._read(
                "ReadVertices", dataset=dataset._ref, vertex_type=kind, with_times=True
            )
            self._vertices[kind] = joined(pieces, "times", "<i8")[dataset._numbering(kind).stable]
        return self._vertices.get(kind)

    def of_edges(self, kind: int) -> Array | None:
        """By index."""
        stored = self._dataset._stored.edge_types[kind]
        if kind not in self._edges and stored.timed:
            positions = self._dataset._edge_numbering(stored.to).positions[kind]
            self._edges[kind] = self._into(stored.to, held_out=False)[positions]
        return self._edges.get(kind)

    @functools.cached_property
    def present(self) -> int:
        """The latest of all."""
        kinds = range(len(self._dataset.vertex_types))
        arrays = [self.of_vertices(kind) for kind in kinds] + [
            self._into(kind, held_out=held_out) for kind in kinds for held_out in (False, True)
        ]
        return max(int(own.max(initial=_TIMELESS)) for own in arrays if own is not None)

    def _into(self, kind: int, *, held_out: bool) -> Array:
        """Those of the edges into a vertex type, by position."""
        dataset = self._dataset
        timed = np.array([own.timed for own in dataset._stored.edge_types])
        if not timed.any():
            return np.empty(0, np.int64)
        pieces = dataset._read(
            "ReadTopology", selection=dataset._selection(kind), with_times=True, held_out=held_out
        )
        times = joined(pieces, "times", "<i8")
        if not timed.all():
            times[~timed[joined(pieces, "edge_types", "<i4")]] = _TIMELESS
        return times


class TimeRule:
    """What a loader's keywords say about time. None of them is ever passed over."""

    def __init__(
        self,
        dataset: Dataset,
        sampler_type: str,
        *,
        temporal: bool | None,
        temporal_strategy: str,
        window: int | str | None,
        time_attr: str | None = None,
        disjoint: bool = False,
    ) -> None:
        self._dataset = dataset
        self.stored = StoredTimes(dataset)
        columns = (column for kind in dataset._stored.vertex_types for column in kind.columns)
        names = dict.fromkeys(["time", "edge_time", *(one.name for one in columns if one.is_time)])
        require("time_attr", time_attr, (None, *names), "the dataset has no other times")
        require("temporal_strategy", temporal_strategy, ("uniform", "last"), "there is no other")
        takes_last = temporal_strategy == "last"
        if takes_last:
            require("sampler_type", sampler_type, ("neighbor", "latest"), "the last are taken")
        self.sampler_type = "latest" if takes_last else sampler_type
        self.window = _window(window)
        asking = {
            "time_attr": time_attr,
            "temporal_strategy 'last'": takes_last,
            "sampler_type 'latest'": sampler_type == "latest",
            "window": window,
            "disjoint": disjoint,
            "temporal": temporal,
        }
        # A keyword that makes no sense without times.
        self._asker = next((keyword for keyword, value in asking.items() if value), None)
        self._is_off = temporal is not None and not temporal
        self._has_warned = False
        if self._asker:
            self._require_times(self._asker)

    def expects_times(self) -> bool:
        """Whether seeds are likely to come with times."""
        own = any(kind.timed or kind.targets for kind in self._dataset.vertex_types)
        return bool(self._asker) or (own and not self._is_off)

    def choose(self, kind: int, nodes: Any, input_time: Any) -> ChosenSeeds:
        """`nodes` is as for `indices_of`. A split, or all, is of the targets if there are any."""
        has_targets = self._dataset.vertex_types[kind].targets
        if has_targets and (isinstance(nodes, str) or (nodes is None and not self._is_off)):
            if self._is_off:
                raise InvalidInputError("temporal is False, but the targets each have a time")
            if input_time is not None:
                raise InvalidInputError("input_time is for indices; targets have their own times")
            return _read_targets(self._dataset, kind, nodes)
        given = indices_of(self._dataset, kind, nodes).numpy()
        places = np.flatnonzero(given) if given.dtype == bool or given.size == 0 else None
        indices = given if places is None else places
        return ChosenSeeds(indices, self.for_vertices(kind, indices, input_time), places)

    def for_vertices(self, kind: int, indices: Array, input_time: Any) -> Array | None:
        """The times that were given, or else the vertices' own."""
        own = None if input_time is not None or self._is_off else self.stored.of_vertices(kind)
        if own is None:
            return self.given("input_time", input_time, len(indices))
        self._dataset._stable(kind, indices)  # Refuses those out of range.
        times: Array = own[indices]
        if (gaps := times == _TIMELESS).any():
            times[gaps] = self.stored.present
        return times

    def given(self, keyword: str, times: Any, count: int) -> Array | None:
        """For seeds that have no times but those of `keyword`."""
        if times is not None:
            self._require_times(keyword)
            return _read_times(keyword, times, count)
        if self._asker:
            raise InvalidInputError(f"{self._asker} needs a time for each seed; give {keyword}")
        if self.stored.exist and not self._is_off and not self._has_warned:
            self._has_warned = True
            warn(
                "the graph has times but these seeds have none, so they see all of it; "
                f"give {keyword}, or temporal=False if that is meant"
            )
        return None

    def _require_times(self, keyword: str) -> None:
        if self._is_off:
            raise InvalidInputError(f"{keyword} is for sampling by time, but temporal is False")
        if not self.stored.exist and not any(kind.targets for kind in self._dataset.vertex_types):
            raise InvalidInputError(
                f"{keyword} is for sampling by time, but the dataset has no times; "
                "import its vertices or edges with a column 'time'"
            )


def _read_targets(dataset: Dataset, kind: int, split: str | None) -> ChosenSeeds:
    described = dataset.vertex_types[kind]
    require("the split", split, (None, *SPLITS), "there is no other")
    if split is not None and not described.splits[split]:
        raise InvalidInputError(f"no labelled target is in the split {split!r}")
    pieces = dataset._read("ReadTargets", dataset=dataset._ref, vertex_type=kind)
    splits = joined(pieces, "splits", "u1")
    places = np.arange(len(splits)) if split is None else np.flatnonzero(splits == SPLITS[split])
    labels = None
    # As Dataset.labels gives those of vertices.
    if names := described.value_names:
        rows = joined(pieces, "values", "<f4").reshape(-1, len(names))[places]
        labels = rows if len(names) > 1 or names == ["0"] else rows[:, 0]
    elif classes := described.classes:
        plain = all(isinstance(name, int) and name >= 0 for name in classes)
        numbers = np.array([*(classes if plain else range(len(classes))), -1], np.int64)
        labels = numbers[joined(pieces, "labels", "<i4")[places]]
    return ChosenSeeds(
        dataset._numbering(kind).indices[joined(pieces, "vertices", "<i8")[places]],
        joined(pieces, "times", "<i8")[places],
        places,
        labels,
    )
