#pragma once

// The kernels that count and sample a frontier's in-edges, for both kinds of sampling. They leave
// each edge's source as a stable id. Whatever looks at all of a row's edges has a warp for the row.

#include <algorithm>
#include <cstdint>
#include <span>
#include <variant>

#include "common/device/warp.h"
#include "sampler_service/fragment_builder.h"
#include "sampler_service/gpu/group_layout.h"
#include "sampler_service/gpu/sampling_grid.h"

namespace cleave {

// One layer's destinations in all batches of a group, and the places of their edges.
struct DestinationRows {
  CLEAVE_HOST_DEVICE int64_t OfEdge(int64_t edge) const {
    return ListOfEdge(offsets, segments.total(), edge);
  }

  Segments segments;
  const int32_t* rows;  // Of the graph.
  int64_t* offsets;     // One more than there are rows.
};

// These two put each destination's count of edges in its `offsets`, and 0 in the last.
template <typename Grid>
void CountEdges(Grid& grid, const NeighborSampling& sampling, const DestinationRows& destinations) {
  const int64_t count = destinations.segments.total();
  grid.ForEachThread(count + 1, [=] CLEAVE_HOST_DEVICE(int64_t i) {
    destinations.offsets[i] =
        i < count ? sampling.loops() + sampling.SampleSize(destinations.rows[i]) : 0;
  });
}

template <typename Grid>
void CountEdges(Grid& grid, const SelectiveSampling& sampling,
                const DestinationRows& destinations) {
  const int64_t count = destinations.segments.total();
  grid.ForEachWarp(count + 1, [=] CLEAVE_HOST_DEVICE(const typename Grid::Warp& warp, int64_t i) {
    int64_t edges = 0;
    if (i < count) {
      const InEdges stored = sampling.in_edges().At(destinations.rows[i]);
      edges = sampling.loops() + sampling.SampleSize(stored, warp);
    }
    Once(warp, [&] { destinations.offsets[i] = edges; });
  });
}

// Has the sampler pick among a destination's edges, unless it takes none or all.
template <typename Sampler>
struct PickEdges {
  template <typename Warp>
  CLEAVE_HOST_DEVICE void operator()(const Warp& warp, int64_t i) const {
    const int count = sampling.SampleSize(destinations.rows[i]);
    const Neighborhood neighbors = sampling.NeighborsOf(destinations.rows[i]);
    if (count == 0 || count == neighbors.degree) return;
    Sampler::Pick(neighbors, randoms[destinations.segments.BatchAt(i)], count,
                  picks + destinations.offsets[i] + sampling.loops(), warp);
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const { (*this)(OneLane(), i); }

  NeighborSampling sampling;
  DestinationRows destinations;
  uint64_t* picks;  // By edge.
  KeyedRandom randoms[kMaxGroup] = {};
};

template <typename Grid>
void QueuePicks(Grid& grid, const NeighborSampling& sampling, const SamplerType& type,
                const DestinationRows& destinations, std::span<Draft> drafts, uint64_t* picks) {
  const auto launch = [&]<typename Sampler>(Sampler /*kind*/) {
    PickEdges<Sampler> body{sampling, destinations, picks};
    std::ranges::transform(drafts, body.randoms, &Draft::random);
    if constexpr (kReadsEveryEdge<Sampler>) {
      grid.ForEachWarp(destinations.segments.total(), body);
    } else {
      grid.ForEachThread(destinations.segments.total(), body);
    }
  };
  std::visit(launch, type);
}

// Fills each fragment's `sources`, `weights` and `edge_ids`, with a thread for each of `edges`.
template <typename Grid>
void SampleEdges(Grid& grid, const NeighborSampling& sampling, const SamplerType& type,
                 const DestinationRows& destinations, const Segments& edges,
                 std::span<Draft> drafts, BuilderScratch& scratch) {
  uint64_t* picks = scratch.Resize(sampling.takes_all() ? 0 : edges.total());
  if (picks != nullptr) QueuePicks(grid, sampling, type, destinations, drafts, picks);

  const bool has_weights = sampling.has_weights();
  const bool has_ids = sampling.has_ids();
  const Segments none{edges.batches};
  const auto sources = ResizeEach(drafts, &Fragment::sources, edges);
  const auto weights = ResizeEach(drafts, &Fragment::weights, has_weights ? edges : none);
  const auto ids = ResizeEach(drafts, &Fragment::edge_ids, has_ids ? edges : none);
  grid.ForEachThread(edges.total(), [=] CLEAVE_HOST_DEVICE(int64_t edge) {
    const int64_t destination = destinations.OfEdge(edge);
    const int32_t row = destinations.rows[destination];
    const Neighborhood neighbors = sampling.NeighborsOf(row);
    // Among the row's neighbours, or -1 for its added self-loop.
    int64_t index = edge - destinations.offsets[destination] - sampling.loops();
    if (index >= 0 && sampling.SampleSize(row) < neighbors.degree) index = picks[edge];
    const int32_t source = index < 0 ? neighbors.vertex : neighbors.sources[index];
    sources[edge] = source;
    if (has_weights) weights[edge] = sampling.Weight(row, source);
    if (has_ids) ids[edge] = index < 0 ? int64_t{kNoEdgeId} : sampling.IdOf(row, index);
  });
}

// Writes a destination's edges under a SelectiveSampling.
template <typename Sampler>
struct SelectEdges {
  template <typename Warp>
  CLEAVE_HOST_DEVICE void operator()(const Warp& warp, int64_t i) const {
    const int64_t first = destinations.offsets[i];
    const auto count = static_cast<int32_t>(destinations.offsets[i + 1] - first) - sampling.loops();
    sampling.Sample<Sampler>(sampling.in_edges().At(destinations.rows[i]), count, random,
                             picks == nullptr ? nullptr : picks + first, out.From(first), warp);
  }

  SelectiveSampling sampling;
  DestinationRows destinations;
  KeyedRandom random;
  uint64_t* picks;  // By edge. Null if every edge is taken.
  SampledEdges out;
};

// As SampleEdges, for the `count` edges of a single batch. It fills `types` if the model needs
// them.
template <typename Grid>
void SampleEdgesSelectively(Grid& grid, const SelectiveSampling& sampling, const SamplerType& type,
                            const DestinationRows& destinations, int64_t count, const Draft& draft,
                            Array<int32_t>& types, BuilderScratch& scratch) {
  SampledEdges out =
      SampledEdges::Resize(draft.fragment(), count, sampling.has_weights(), sampling.has_ids());
  out.types = types.Resize(sampling.has_types() ? count : 0);
  uint64_t* picks = scratch.Resize(sampling.takes_all() ? 0 : count);
  const auto launch = [&]<typename Sampler>(Sampler /*kind*/) {
    grid.ForEachWarp(destinations.segments.total(),
                     SelectEdges<Sampler>{sampling, destinations, draft.random, picks, out});
  };
  std::visit(launch, type);
}

}  // namespace cleave
