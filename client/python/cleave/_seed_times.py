"""The time at which the loaders sample each seed, and a table of targets as their seeds."""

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
from cleave._stored_times import TIMELESS, StoredTimes
from cleave._vertex_data import indices_of
from cleave._warnings import warn
from cleave.dataset import Dataset
from cleave.errors import InvalidInputError

# Seeds that are this many times as late as all stored times are likely to be in another unit.
_OTHER_SCALE = 100
_FLOAT32_EXACT = 2**24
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
        column = pa.array(values)
        times = to_times(column)
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise InvalidInputError(f"{keyword} is not times: {error}") from None
    if times.null_count:
        raise InvalidInputError(f"{keyword} has a gap; it needs a time for each seed")
    read: Array = np.array(times, np.int64)
    if pa.types.is_float32(column.type) and (np.abs(read) >= _FLOAT32_EXACT).any():
        raise InvalidInputError(
            f"{keyword} is float32, which may have rounded such large times into the future; "
            "give them as integers from their source on"
        )
    return read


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
        self._warned_of: set[str] = set()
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
        own = None if self._is_off else self.stored.of_vertices(kind)
        if own is None:
            return self.given("input_time", input_time, len(indices))
        self._dataset._stable(kind, indices)  # Refuses those out of range.
        born: Array = own[indices]
        if input_time is None:
            if (gaps := born == TIMELESS).any():
                born[gaps] = self.stored.present
            return born
        times = self.given("input_time", input_time, len(indices))
        if (times < born).any():
            self._warn_once(
                "input_time is before some seeds' own times, so their features and any edges "
                "without times come from their future"
            )
        return times

    def given(self, keyword: str, times: Any, count: int) -> Array | None:
        """For seeds that have no times but those of `keyword`."""
        if times is not None:
            self._require_times(keyword)
            read = _read_times(keyword, times, count)
            self._check_scale(keyword, read)
            return read
        if self._asker:
            raise InvalidInputError(f"{self._asker} needs a time for each seed; give {keyword}")
        if self.stored.exist and not self._is_off:
            self._warn_once(
                "the graph has times but these seeds have none, so they see all of it; "
                f"give {keyword}, or temporal=False if that is meant"
            )
        return None

    def _check_scale(self, keyword: str, times: Array) -> None:
        """Milliseconds against seconds, or dates against day numbers, would hide nothing."""
        problem = (
            f"{keyword} is over {_OTHER_SCALE} times as late as every time of the graph, so these "
            "seeds see all of it; give it in the dataset's unit, in which a date is seconds "
            "since 1970"
        )
        if problem in self._warned_of or not self.stored.exist or not times.size:
            return
        if (least := int(times.min()) // _OTHER_SCALE) > 0 and not self.stored.any_from(least):
            self._warn_once(problem)

    def _warn_once(self, problem: str) -> None:
        if problem not in self._warned_of:
            self._warned_of.add(problem)
            warn(problem)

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
    if names := described.value_names:
        labels = described._as_labels(joined(pieces, "values", "<f4").reshape(-1, len(names)))
    elif described.classes:
        labels = described._as_labels(joined(pieces, "labels", "<i4"))
    return ChosenSeeds(
        dataset._numbering(kind).indices[joined(pieces, "vertices", "<i8")[places]],
        joined(pieces, "times", "<i8")[places],
        places,
        None if labels is None else labels[places],
    )
