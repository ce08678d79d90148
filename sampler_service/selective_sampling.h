#pragma once

#include <cmath>
#include <cstdint>

#include "common/device/warp.h"
#include "common/graph/edge_columns.h"
#include "common/graph/limits.h"
#include "common/samplers/samplers.h"
#include "common/samplers/set_bits.h"
#include "sampler_service/graph_part.h"
#include "sampler_service/in_edges.h"
#include "sampler_service/sampled_edges.h"

namespace cleave {

// The edges that a batch must not use, because they would give away a link that it predicts. The
// default excludes none.
struct Exclusions {
  // All edges between `count` pairs of stable ids, which are on the device and sorted by
  // destination and then source.
  const int32_t* destinations = nullptr;
  const int32_t* sources = nullptr;
  int64_t count = 0;
};

// As NeighborSampling, for jobs that tell a vertex's edges apart by their columns. Each edge type
// has its own fanout, some edges are excluded, and messages may use the edges' weights. Its logic
// is for a whole destination, whose work the lanes of a `warp` share on a GPU.
class SelectiveSampling {
 public:
  // A destination's consecutive edges of one type.
  struct Run {
    Neighborhood neighbors = {};
    int32_t type = 0;
    int32_t allowed = 0;  // How many of the neighbours are not excluded.
    int32_t sampled = 0;
    int64_t begin = 0;  // Among the destination's InEdges.
    int64_t end = 0;
  };

  // `fanouts` is by edge type, on the device, or null for every neighbour. `skips_weightless` is
  // for a sampler that never picks an edge of weight 0.
  SelectiveSampling(const GraphPart& graph, const SamplerNeeds& needs, bool skips_weightless,
                    const int32_t* fanouts, Exclusions exclusions)
      : in_edges_(graph),
        positions_(graph.positions.data()),
        degrees_(graph.degrees.data()),
        weighted_degrees_(graph.weighted_degrees.data()),
        fanouts_(fanouts),
        exclusions_(exclusions),
        needs_(needs),
        loops_(needs.replaces_self_loops ? 1 : 0),
        skips_weightless_(skips_weightless) {}

  // Which of the arrays of SampledEdges it fills.
  bool has_weights() const { return needs_.edge_weights || needs_.rescales_sample; }
  bool has_ids() const { return needs_.edge_ids; }
  bool has_types() const { return needs_.relational; }
  bool takes_all() const { return fanouts_ == nullptr; }

  CLEAVE_HOST_DEVICE const InEdgeReader& in_edges() const { return in_edges_; }
  // How many of a destination's edges, the first ones, are added self-loops.
  CLEAVE_HOST_DEVICE int loops() const { return loops_; }
  CLEAVE_HOST_DEVICE int32_t PositionOf(int32_t vertex) const {
    return positions_ != nullptr ? positions_[vertex] : vertex;
  }

  // Without the added self-loop.
  template <typename Warp = OneLane>
  CLEAVE_HOST_DEVICE int32_t SampleSize(const InEdges& edges, const Warp& warp = {}) const {
    int32_t count = 0;
    for (Run run; NextRun(edges, run, warp);) count += run.sampled;
    return count;
  }

  // Writes one destination's edges. `total` is its SampleSize. Unless it takes all, `picks` has
  // room for that many, or for the largest fanout.
  template <typename Sampler, typename Warp = OneLane>
  CLEAVE_HOST_DEVICE void Sample(const InEdges& edges, int32_t total, KeyedRandom layer,
                                 uint64_t* picks, SampledEdges out, const Warp& warp = {}) const {
    if (loops_ > 0) {
      Once(warp, [&] {
        out.sources[0] = edges.vertex;
        if (out.weights != nullptr) out.weights[0] = 1 / DegreeWithLoop(edges.vertex);
        if (out.ids != nullptr) out.ids[0] = kNoEdgeId;
      });
      out = out.From(loops_);
    }
    const auto write = [&](const Run& run, int64_t edge, int64_t place) {
      out.sources[place] = run.neighbors.sources[edge];
      if (out.types != nullptr) out.types[place] = run.type;
      if (out.weights != nullptr) out.weights[place] = Weight(run, edge, total);
      if (out.ids != nullptr) {
        out.ids[place] = EdgeId(edges.vertex, edges.Get<edge_column::Place>()[run.begin + edge]);
      }
    };
    ForEachPick<Sampler>(edges, layer, picks, write, warp);
  }

  // Gives `take` each sampled edge's run, its index in the run, and its place in the destination's
  // sample. A single lane makes the calls in the order of those places.
  template <typename Sampler, typename Take, typename Warp = OneLane>
  CLEAVE_HOST_DEVICE void ForEachPick(const InEdges& edges, KeyedRandom layer, uint64_t* picks,
                                      const Take& take, const Warp& warp = {}) const {
    int64_t first = 0;
    for (Run run; NextRun(edges, run, warp); first += run.sampled) {
      if (run.sampled == 0) continue;
      if (run.sampled == run.allowed) {
        ForEachAllowed(run, warp, [&](int64_t edge, int64_t i) { take(run, edge, first + i); });
        continue;
      }
      // Type 0 keeps the layer's generator, and so picks what NeighborSampling would. The others
      // extend it by a negative number, which no vertex has as its id.
      const KeyedRandom random = run.type == 0 ? layer : layer.With(-run.type);
      Sampler::Pick(run.neighbors, random, run.sampled, picks, warp);
      ForEachIn(warp, 0, run.sampled,
                [&](int64_t i) { take(run, static_cast<int64_t>(picks[i]), first + i); });
    }
  }

 private:
  // Gives `visit` each allowed edge, and how many allowed ones come before it.
  template <typename Warp, typename Visit>
  CLEAVE_HOST_DEVICE static void ForEachAllowed(const Run& run, const Warp& warp,
                                                const Visit& visit) {
    const Neighborhood& neighbors = run.neighbors;
    if (run.allowed == neighbors.degree) {
      ForEachIn(warp, 0, neighbors.degree, [&](int64_t edge) { visit(edge, edge); });
      return;
    }
    int64_t earlier = 0;
    for (int64_t first = 0; first < neighbors.degree; first += Warp::kLanes) {
      const uint32_t allowed = Ballot(warp, [&](int lane) {
        return first + lane < neighbors.degree && neighbors.Allows(first + lane);
      });
      warp.Each([&](int lane) {
        if ((allowed >> lane & 1) == 0) return;
        visit(first + lane, earlier + CountSetBitsBelow(allowed, lane));
      });
      earlier += CountSetBits(allowed);
    }
  }

  // Moves `run`, which starts as a default one, to the next edge type. False after the last.
  template <typename Warp>
  CLEAVE_HOST_DEVICE bool NextRun(const InEdges& edges, Run& run, const Warp& warp) const {
    const int64_t begin = run.begin = run.end;
    if (begin == edges.degree) return false;
    const int32_t* types = edges.Get<edge_column::Type>();
    const float* weights = edges.Get<edge_column::Weight>();
    run.type = types != nullptr ? types[begin] : 0;
    run.end =
        types != nullptr ? LowerBound(types, begin, edges.degree, run.type + 1) : edges.degree;
    const int64_t pairs = exclusions_.count;
    const int64_t first_excluded = LowerBound(exclusions_.destinations, 0, pairs, edges.vertex);
    const int64_t end_excluded =
        LowerBound(exclusions_.destinations, first_excluded, pairs, edges.vertex + 1);
    run.neighbors = {edges.vertex,
                     static_cast<int32_t>(run.end - begin),
                     edges.sources + begin,
                     weights == nullptr ? nullptr : weights + begin,
                     exclusions_.sources + first_excluded,
                     static_cast<int32_t>(end_excluded - first_excluded)};
    Count(run, warp);
    return true;
  }

  // Sets `allowed` and `sampled`.
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Count(Run& run, const Warp& warp) const {
    const Neighborhood& neighbors = run.neighbors;
    run.allowed = neighbors.degree;
    if (neighbors.excluded_count > 0) {
      run.allowed = SumOver<int32_t>(warp, 0, neighbors.degree,
                                     [&](int64_t edge) { return neighbors.Allows(edge) ? 1 : 0; });
    }
    run.sampled = run.allowed;
    const int32_t fanout = fanouts_ == nullptr ? kAllNeighbors : fanouts_[run.type];
    if (fanout == kAllNeighbors) return;
    if (skips_weightless_) {
      run.sampled -= SumOver<int32_t>(warp, 0, neighbors.degree, [&](int64_t edge) {
        return neighbors.weights[edge] <= 0 && neighbors.Allows(edge) ? 1 : 0;
      });
    }
    if (fanout < run.sampled) run.sampled = fanout;
  }

  CLEAVE_HOST_DEVICE float DegreeWithLoop(int32_t vertex) const {
    return 1 + (weighted_degrees_ != nullptr ? weighted_degrees_[vertex]
                                             : static_cast<float>(degrees_[vertex]));
  }

  // The edge's own weight, times GCN's normalization, a sum's scale or a mean's divisor. A sum is
  // scaled by the allowed edges only, so that the count of excluded ones cannot leak into it.
  CLEAVE_HOST_DEVICE float Weight(const Run& run, int64_t edge, int32_t total) const {
    const Neighborhood& neighbors = run.neighbors;
    const float weight = needs_.edge_weights ? neighbors.weights[edge] : 1;
    if (degrees_ != nullptr) {
      const float share =
          static_cast<float>(degrees_[neighbors.vertex]) / static_cast<float>(total);
      return weight * share /
             sqrtf(DegreeWithLoop(neighbors.sources[edge]) * DegreeWithLoop(neighbors.vertex));
    }
    if (needs_.rescales_sample) {
      return weight * (static_cast<float>(run.allowed) / static_cast<float>(run.sampled));
    }
    return weight / static_cast<float>(needs_.relational ? run.sampled : total);
  }

  InEdgeReader in_edges_;
  const int32_t* positions_;
  const int32_t* degrees_;
  const float* weighted_degrees_;
  const int32_t* fanouts_;
  Exclusions exclusions_;
  SamplerNeeds needs_;
  int loops_;
  bool skips_weightless_;
};

}  // namespace cleave
