"""PyG's remote backend on a Cleave dataset. To change only the loader:

loader = cleave.pyg.NeighborLoader(dataset, [15, 10], input_nodes=mask, batch_size=1024)
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch_geometric.data as pyg_data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput
from torch_geometric.sampler.neighbor_sampler import edge_sample

from cleave._columns import Array
from cleave._edge_data import EdgeData
from cleave._edges import has_edge_features
from cleave._epochs import Epochs
from cleave._keywords import WORKER_KEYWORDS, require, weighted_sampler
from cleave._sampling import Names, Sampling, Seeds, Subgraph
from cleave._seed_times import TimeRule
from cleave._vertex_data import DEFAULT_CACHE_BYTES, VertexData, random_seed, shuffler
from cleave.dataset import Dataset
from cleave.errors import InvalidInputError

Fanouts = Sequence[int] | Mapping[Any, Sequence[int]]
_READ_ONLY = "a stored dataset does not change; import or append a new version"


class FeatureStore(pyg_data.FeatureStore):
    """x, y, time and the masks, read-only. Up to `cache_bytes` of features stay in this process."""

    def __init__(self, dataset: Dataset, *, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        super().__init__()
        self._dataset = dataset
        self._names = Names(dataset)
        self._data = VertexData.of(dataset, cache_bytes)

    def get_all_tensor_attrs(self) -> list[pyg_data.TensorAttr]:
        return [
            pyg_data.TensorAttr(group if self._names.typed else None, name)
            for kind, group in enumerate(self._names.vertices)
            for name in self._data.names(kind)
        ]

    def multi_get_tensor(self, attrs: list[Any], convert_type: bool = False) -> list[Any]:
        # A loader asks for every attribute under one index, which need be checked only once.
        attrs = [pyg_data.TensorAttr.cast(attr) for attr in attrs]
        first: Any = attrs[0] if attrs else None
        if not isinstance(getattr(first, "index", None), torch.Tensor) or first.index.dim() != 1:
            return list(super().multi_get_tensor(attrs, convert_type))
        kind, indices = self._locate(first)
        return [
            self._gather(kind, attr.attr_name, indices)
            if attr.index is first.index and attr.group_name == first.group_name
            else self.get_tensor(attr, convert_type=convert_type)
            for attr in attrs
        ]

    def _get_tensor(self, attr: pyg_data.TensorAttr) -> torch.Tensor:
        kind, indices = self._locate(attr)
        rows = self._gather(kind, attr.attr_name, indices.view(-1))
        return rows[0] if indices.dim() == 0 else rows

    def _locate(self, attr: pyg_data.TensorAttr) -> tuple[int, torch.Tensor]:
        kind = self._names.vertex_type(attr.group_name)
        count = self._dataset.vertex_types[kind].count
        index = slice(None) if attr.index is None else attr.index
        indices = (
            np.arange(count)[index]
            if isinstance(index, slice)
            else torch.as_tensor(index).cpu().numpy()
        )
        if indices.dtype == bool:
            indices = np.arange(count)[indices]
        if indices.size and not 0 <= indices.min() <= indices.max() < count:
            raise InvalidInputError(f"indices must be from 0 to {count - 1}")
        return kind, torch.from_numpy(np.asarray(indices, np.int64, order="C"))

    def _gather(self, kind: int, name: str, indices: torch.Tensor) -> torch.Tensor:
        if name not in self._data.names(kind):
            raise KeyError(f"there is no {name!r}, only {self._data.names(kind)}")
        return self._data.gather(kind, name, indices)

    def _get_tensor_size(self, attr: pyg_data.TensorAttr) -> tuple[int, ...]:
        described = self._dataset.vertex_types[self._names.vertex_type(attr.group_name)]
        if attr.attr_name == "x" and attr.index is None:
            return described.count, described.feature_width
        return tuple(self._get_tensor(attr).shape)

    def _put_tensor(self, tensor: Any, attr: pyg_data.TensorAttr) -> bool:
        raise InvalidInputError(_READ_ONLY)

    def _remove_tensor(self, attr: pyg_data.TensorAttr) -> bool:
        raise InvalidInputError(_READ_ONLY)


class GraphStore(pyg_data.GraphStore):
    """The edges that carry messages, read-only. Loaders never fetch them; `coo` and the like do."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset = dataset
        names = Names(dataset)
        self._types = dict(
            zip(names.edges if names.typed else [None], dataset.edge_types, strict=False)
        )

    def get_all_edge_attrs(self) -> list[pyg_data.EdgeAttr]:
        counts = {kind.name: kind.count for kind in self._dataset.vertex_types}
        return [
            pyg_data.EdgeAttr(name, "coo", size=(counts[stored[0]], counts[stored[2]]))
            for name, stored in self._types.items()
        ]

    def _get_edge_index(
        self, edge_attr: pyg_data.EdgeAttr
    ) -> tuple[torch.Tensor, torch.Tensor] | None:
        if edge_attr.edge_type not in self._types or edge_attr.layout != pyg_data.EdgeLayout.COO:
            return None
        ends = torch.from_numpy(self._dataset.edge_index(self._types[edge_attr.edge_type]))
        if edge_attr.is_sorted:
            ends = ends[:, ends[1].argsort(stable=True)]
        return ends[0], ends[1]

    def _put_edge_index(self, edge_index: Any, edge_attr: pyg_data.EdgeAttr) -> bool:
        raise InvalidInputError(_READ_ONLY)

    def _remove_edge_index(self, edge_attr: pyg_data.EdgeAttr) -> bool:
        raise InvalidInputError(_READ_ONLY)


class NeighborSampler(BaseSampler):
    """Cleave's samplers, for PyG's NodeLoader and LinkLoader.

    `num_neighbors` is from the seeds outward, or a dict of such lists by edge type.
    `sampler_type` is as in a job. `seed` is by default drawn from PyTorch's generator.
    `with_edge_ids` gives batches e_id, which by default they have if the edges have features.
    The keywords about time are as for NeighborLoader. A link's time is its `edge_label_time`.
    """

    def __init__(
        self,
        dataset: Dataset,
        num_neighbors: Fanouts,
        *,
        sampler_type: str = "neighbor",
        seed: int | None = None,
        with_weights: bool = False,
        with_edge_ids: bool | None = None,
        temporal: bool | None = None,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        window: int | str | None = None,
        disjoint: bool = False,
    ) -> None:
        self._names = Names(dataset)
        self._time = TimeRule(
            dataset,
            sampler_type,
            temporal=temporal,
            temporal_strategy=temporal_strategy,
            window=window,
            time_attr=time_attr,
            disjoint=disjoint,
        )
        self.with_edge_ids = has_edge_features(dataset) if with_edge_ids is None else with_edge_ids
        self.with_weights = with_weights
        self._counts = [kind.count for kind in dataset.vertex_types]
        by_type = self._names.for_each_edge_type(num_neighbors)
        if len(set(map(len, by_type))) > 1:
            raise InvalidInputError("num_neighbors must have as many hops for each edge type")
        self._sampling = Sampling(
            dataset,
            list(zip(*by_type, strict=True)),
            sampler=self._time.sampler_type,
            seed=random_seed() if seed is None else seed,
            blocks=False,
            with_weights=with_weights,
            with_edge_ids=self.with_edge_ids,
            window=self._time.window,
            expects_times=self._time.expects_times(),
        )

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        return next(self._sample_each([index]))

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        def by_number(given: Any) -> dict[int, Array]:
            by_type = given if isinstance(given, dict) else {None: given}
            return {self._names.vertex_type(name): own.numpy() for name, own in by_type.items()}

        def sample(indices: Any, times: Any) -> Any:
            seeds = Seeds(by_number(indices), None if times is None else by_number(times))
            return self._output(next(self._sampling.draw([seeds])))

        def as_pyg(values: Mapping[int, Any]) -> Any:
            named = {self._names.vertices[kind]: own for kind, own in values.items()}
            return named if index.input_type else values.get(0)

        times = self._time.given("edge_label_time", index.time, len(index.row))
        # With these, negatives are vertices that exist at their link's time.
        vertex_times = {
            kind: torch.from_numpy(own)
            for kind in range(len(self._counts))
            if times is not None and (own := self._time.stored.of_vertices(kind)) is not None
        }
        return edge_sample(
            index if times is None else dataclasses.replace(index, time=torch.from_numpy(times)),
            sample,
            as_pyg(dict(enumerate(self._counts))),
            times is not None,
            as_pyg(vertex_times),
            neg_sampling,
        )

    def _sample_each(self, inputs: Iterable[Any]) -> Iterator[Any]:
        ahead, behind = itertools.tee((one, self._seeds(one)) for one in inputs)
        subgraphs = self._sampling.draw(seeds for _, seeds in ahead)
        for subgraph, (one, seeds) in zip(subgraphs, behind, strict=True):
            output = self._output(subgraph)
            times = None if seeds.times is None else torch.from_numpy(*seeds.times.values())
            output.metadata = (one.input_id, times)
            output.edge_weights = list(map(torch.from_numpy, subgraph.weights))
            yield output

    def _seeds(self, given: Any) -> Seeds:
        kind, indices = self._names.vertex_type(given.input_type), given.node.cpu().numpy()
        times = self._time.for_vertices(kind, indices, given.time)
        return Seeds({kind: indices}, None if times is None else {kind: times})

    def _output(self, subgraph: Subgraph) -> Any:
        def named(names: Sequence[Any], values: Iterable[Any]) -> Any:
            return (
                dict(zip(names, values, strict=True)) if self._names.typed else next(iter(values))
            )

        vertices, edges = self._names.vertices, self._names.edges
        return (HeteroSamplerOutput if self._names.typed else SamplerOutput)(
            node=named(vertices, map(torch.from_numpy, subgraph.vertices)),
            row=named(edges, map(torch.from_numpy, subgraph.sources)),
            col=named(edges, map(torch.from_numpy, subgraph.destinations)),
            edge=named(edges, map(torch.from_numpy, subgraph.edge_indices))
            if self.with_edge_ids
            else None,
            batch=named(vertices, map(torch.from_numpy, subgraph.seeds))
            if subgraph.seeds
            else None,
            num_sampled_nodes=named(vertices, subgraph.vertex_counts.T.tolist()),
            num_sampled_edges=named(edges, subgraph.edge_counts.T.tolist()),
        )


class NeighborLoader(NodeLoader):
    """As PyG's NeighborLoader, with a Dataset for its data. The sampler works ahead of the model.

    `input_nodes` is indices, a mask, or "train", "val" or "test"; with types, (TYPE, any of those).
    Edges with features come with edge_attr and e_id, unless `with_edge_features` is False. If it is
    True, features that cannot be given are an error. `with_edge_ids` adds e_id in any case, which
    indexes Dataset.edge_index, and `with_weights` adds edge_weight.

    Seeds are sampled as of their `input_time`, or else their own time if their type has times,
    unless `temporal` is False. They then see nothing later, nor any edge older than `window`, and
    their subgraphs are disjoint. For a type with targets, a split or None chooses among those, and
    y has the seeds' labels.

    PyG's keywords are all accepted, and a value that Cleave's samplers cannot honour is refused.
    `is_sorted`, `filter_per_worker`, `num_workers` and its kin change no batch, and are not needed.
    """

    def __init__(
        self,
        data: Dataset,
        num_neighbors: Fanouts,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: NeighborSampler | None = None,
        directed: bool = True,
        *,
        sampler_type: str = "neighbor",
        seed: int | None = None,
        with_weights: bool = False,
        with_edge_features: bool | None = None,
        with_edge_ids: bool = False,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        temporal: bool | None = None,
        window: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        shape = getattr(subgraph_type, "value", subgraph_type)
        induced = "a batch has only sampled edges"
        about_time: dict[str, Any] = {
            "temporal": temporal,
            "temporal_strategy": temporal_strategy,
            "time_attr": time_attr,
            "window": window,
            "disjoint": disjoint,
        }
        for name, value in about_time.items() if neighbor_sampler is not None else ():
            default = {"temporal_strategy": "uniform", "disjoint": False}.get(name)
            require(name, value, (default,), "neighbor_sampler has its own")
        require("replace", replace, (False,), "the samplers draw without replacement")
        require("subgraph_type", shape, ("directional", "bidirectional"), induced)
        require("directed", directed, (True,), induced)
        require("weight_attr", weight_attr, (None, "edge_weight", "weight"), "edges have no other")
        if not isinstance(neighbor_sampler, NeighborSampler | None):
            raise InvalidInputError(
                "neighbor_sampler must be a cleave.pyg.NeighborSampler, or None"
            )
        if kwargs.get("batch_size", 1) is None:
            raise InvalidInputError("batch_size is None; it must be a number of seeds")
        self._bidirectional = shape == "bidirectional"
        if weight_attr is not None:
            sampler_type = weighted_sampler("weight_attr", sampler_type)
            with_weights = with_weights or not self._bidirectional
        self._names = Names(data)
        self._edge_data = EdgeData.of(data, cache_bytes, with_edge_features)
        with_edge_ids = with_edge_ids or self._edge_data is not None or time_attr == "edge_time"
        sampler = neighbor_sampler or NeighborSampler(
            data,
            num_neighbors,
            sampler_type=sampler_type,
            seed=seed,
            with_weights=with_weights,
            with_edge_ids=with_edge_ids,
            **about_time,
        )
        if with_edge_ids and not sampler.with_edge_ids:
            raise InvalidInputError(
                "neighbor_sampler needs with_edge_ids=True for the edges' features and ids"
            )
        if sampler.with_weights:
            require("subgraph_type", shape, ("directional",), "reversed edges have no weights")

        kwargs = {key: value for key, value in kwargs.items() if key not in WORKER_KEYWORDS}
        kwargs["generator"] = kwargs.get("generator") or shuffler(seed)
        self._times = sampler._time.stored
        self._kind, nodes = self._type_and_nodes(input_nodes)
        self._seeds = seeds = sampler._time.choose(self._kind, nodes, input_time)
        indices = torch.from_numpy(seeds.indices)
        if seeds.labels is not None and kwargs.get("input_id") is not None:
            raise InvalidInputError("input_id is for indices; a target's is its place among all")
        if seeds.places is not None and kwargs.get("input_id") is None:
            kwargs["input_id"] = torch.from_numpy(seeds.places)
        # Applied here, so that it sees the edges' weights and features.
        self._transform = transform
        super().__init__(
            (FeatureStore(data, cache_bytes=cache_bytes), GraphStore(data)),
            sampler,
            (self._names.vertices[self._kind], indices) if self._names.typed else indices,
            None if seeds.times is None else torch.from_numpy(seeds.times),
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=False,
            **kwargs,
        )
        # The user's own sampler may be told something between epochs.
        ours = kwargs.get("sampler") is None and kwargs.get("batch_sampler") is None
        sample, inputs = self.node_sampler._sample_each, self.input_data
        self._epochs: Epochs[Any] = Epochs(
            self.batch_sampler,
            lambda batches: sample(inputs[index] for index in batches),
            may_run_ahead=ours,
        )

    def __iter__(self) -> Iterator[Any]:
        for batch in map(self.filter_fn, self._epochs):
            yield batch.pin_memory() if self.pin_memory and torch.cuda.is_available() else batch

    def filter_fn(self, out: Any) -> Any:
        batch = super().filter_fn(out.to_bidirectional() if self._bidirectional else out)
        for kind, weights in zip(self._names.edges, out.edge_weights, strict=False):
            (batch[kind] if self._names.typed else batch).edge_weight = weights
        if self._edge_data is not None:
            self._add_edge_attr(batch, self._edge_data)
        if self._seeds.times is not None:
            self._add_edge_time(batch)
        if self._seeds.labels is not None and self._seeds.places is not None:
            own = batch[self._names.vertices[self._kind]] if self._names.typed else batch
            rows = self._seeds.places.searchsorted(own.input_id.numpy())
            own.y = torch.from_numpy(self._seeds.labels[rows])
        return batch if self._transform is None else self._transform(batch)

    def _add_edge_time(self, batch: Any) -> None:
        for number, kind in enumerate(self._names.edges):
            edges = batch[kind] if self._names.typed else batch
            if "e_id" in edges and (times := self._times.of_edges(number)) is not None:
                edges.edge_time = torch.from_numpy(times)[edges.e_id]

    def _add_edge_attr(self, batch: Any, edge_data: EdgeData) -> None:
        for number, kind in enumerate(self._names.edges):
            edges = batch[kind] if self._names.typed else batch
            # PyG drops the ids of a typed graph's bidirectional edges, as it does their features.
            if "e_id" in edges and (rows := edge_data.gather(number, edges.e_id)) is not None:
                edges.edge_attr = rows

    def _type_and_nodes(self, given: Any) -> tuple[int, Any]:
        names = self._names
        name, nodes = None, given
        if isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str):
            name, nodes = given
        elif isinstance(given, str) and given in names.vertices:
            name, nodes = given, None
        return names.vertex_type(name), nodes
