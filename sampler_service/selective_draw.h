#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "common/graph/edge_split.h"
#include "common/graph/limits.h"
#include "common/samplers/samplers.h"
#include "sampler_service/graph_part.h"

namespace cleave {

// The edges that one batch may not draw, on the device.
struct Exclusions {
  int64_t before = kEndOfTime;  // Only older edges are drawn.
  // The ends of barred edges, of any type, sorted by both.
  const int32_t* destinations = nullptr;
  const int32_t* sources = nullptr;
  int64_t count = 0;
  bool bars_only_timeless = false;  // Where `before` takes care of the edges that have times.
};

// As NeighborDraw, for jobs that tell a vertex's edges apart: it draws from each edge type's run by
// itself, leaves some edges out, and may weigh them. Its logic is for a whole destination.
class SelectiveDraw {
 public:
  // Null where the graph has none.
  struct InEdges {
    int32_t vertex;
    int32_t degree;
    const int32_t* sources;
    const float* weights;
    const int32_t* types;
    const int64_t* times;
  };
  // Where a destination's edges go. The last two may be null.
  struct Drawn {
    int32_t* sources;
    int32_t* types;
    float* weights;
  };
  // A vertex's edges of one type that are old enough.
  struct Run {
    Neighborhood neighbors = {};
    int32_t type = 0;
    int32_t allowed = 0;
    int32_t drawn = 0;
    int64_t end = 0;
  };
  struct Pages {
    std::vector<int64_t> sources, weights, types, times;
  };

  // `fanouts` is by edge type, on the device, or null for every neighbour.
  SelectiveDraw(const GraphPart& graph, LayerSpec model, bool skips_weightless,
                const int32_t* fanouts, Exclusions exclusions)
      : rows_(graph.rows.data()),
        positions_(graph.positions.data()),
        degrees_(graph.degrees.data()),
        strengths_(graph.weighted_degrees.data()),
        sources_(graph.sources),
        weights_(graph.weights),
        types_(graph.types),
        times_(graph.times),
        fanouts_(fanouts),
        exclusions_(exclusions),
        model_(model),
        loops_(model.replaces_loops() ? 1 : 0),
        skips_weightless_(skips_weightless) {}

  bool normalizes() const {
    return model_.weighs_edges || model_.aggregation == LayerSpec::Aggregation::kSum;
  }
  bool keeps_types() const { return model_.relational; }
  CLEAVE_HOST_DEVICE int loops() const { return loops_; }
  CLEAVE_HOST_DEVICE int32_t PositionOf(int32_t vertex) const {
    return positions_ != nullptr ? positions_[vertex] : vertex;
  }

  // Only where nothing is paged.
  CLEAVE_HOST_DEVICE InEdges EdgesOf(int32_t row) const {
    const GraphPart::Row& own = rows_[row];
    return {own.vertex,
            own.degree,
            sources_.At<int32_t>(own),
            weights_.At<float>(own),
            types_.At<int32_t>(own),
            times_.At<int64_t>(own)};
  }
  InEdges EdgesOf(int32_t row, Pages& pages) const {
    const GraphPart::Row& own = rows_[row];
    return {own.vertex,
            own.degree,
            sources_.Read<int32_t>(own, pages.sources),
            weights_.Read<float>(own, pages.weights),
            types_.Read<int32_t>(own, pages.types),
            times_.Read<int64_t>(own, pages.times)};
  }

  CLEAVE_HOST_DEVICE int32_t DrawnCount(int32_t row) const { return DrawnCount(EdgesOf(row)); }
  CLEAVE_HOST_DEVICE int32_t DrawnCount(const InEdges& edges) const {
    int32_t count = 0;
    for (Run run; Advance(edges, run);) count += run.drawn;
    return count;
  }

  // `total` is the DrawnCount. `picks` has room for that many, or for the largest fanout.
  template <typename Sampler>
  CLEAVE_HOST_DEVICE void Draw(const InEdges& edges, int32_t total, KeyedRandom layer,
                               uint64_t* picks, Drawn out) const {
    int64_t next = 0;
    if (loops_ > 0) {
      out.sources[next++] = edges.vertex;
      if (out.weights != nullptr) out.weights[0] = 1 / DegreeWithLoop(edges.vertex);
    }
    ForEachPick<Sampler>(edges, layer, picks, [&](const Run& run, int64_t edge) {
      out.sources[next] = run.neighbors.sources[edge];
      if (out.types != nullptr) out.types[next] = run.type;
      if (out.weights != nullptr) out.weights[next] = Weight(run, edge, total);
      ++next;
    });
  }

  // Gives `take` each drawn edge's run, and its place in the run.
  template <typename Sampler, typename Take>
  CLEAVE_HOST_DEVICE void ForEachPick(const InEdges& edges, KeyedRandom layer, uint64_t* picks,
                                      const Take& take) const {
    for (Run run; Advance(edges, run);) {
      const Neighborhood& neighbors = run.neighbors;
      const bool all = run.drawn == run.allowed;
      if (!all && run.drawn > 0) {
        Sampler::Pick(neighbors, run.type == 0 ? layer : layer.With(-run.type), run.drawn, picks);
      }
      for (int64_t i = 0; i < (all ? neighbors.degree : run.drawn); ++i) {
        if (all && !neighbors.Allows(i)) continue;
        take(run, all ? i : static_cast<int64_t>(picks[i]));
      }
    }
  }

 private:
  struct Column {
    explicit Column(const TieredBytes& bytes) : view(bytes.view()), present(bytes.size() > 0) {}

    template <typename T>
    CLEAVE_HOST_DEVICE const T* At(const GraphPart::Row& row) const {
      if (!present) return nullptr;
      return reinterpret_cast<const T*>(
          view.At(row.first_edge * sizeof(T), row.degree * sizeof(T)));
    }
    template <typename T>
    const T* Read(const GraphPart::Row& row, std::vector<int64_t>& page) const {
      if (!present) return nullptr;
      if (view.file != nullptr && std::ssize(page) < row.degree) page.resize(row.degree);
      return reinterpret_cast<const T*>(
          view.Read(row.first_edge * sizeof(T), row.degree * sizeof(T), page.data()));
    }

    TieredView view;
    bool present;
  };

  CLEAVE_HOST_DEVICE bool Advance(const InEdges& edges, Run& run) const {
    const int64_t begin = run.end;
    if (begin == edges.degree) return false;
    const bool typed = edges.types != nullptr;
    run.type = typed ? edges.types[begin] : 0;
    run.end = typed ? LowerBound(edges.types, begin, edges.degree, run.type + 1) : edges.degree;
    const bool timed = edges.times != nullptr && exclusions_.before != kEndOfTime;
    const int64_t end =
        timed ? LowerBound(edges.times, begin, run.end, exclusions_.before) : run.end;
    const bool exempt = exclusions_.bars_only_timeless && timed && edges.times[begin] != kTimeless;
    const int64_t barred = exempt ? 0 : exclusions_.count;
    const int64_t first_barred = LowerBound(exclusions_.destinations, 0, barred, edges.vertex);
    const int64_t end_barred =
        LowerBound(exclusions_.destinations, first_barred, barred, edges.vertex + 1);
    run.neighbors = {edges.vertex,
                     static_cast<int32_t>(end - begin),
                     edges.sources + begin,
                     edges.weights == nullptr ? nullptr : edges.weights + begin,
                     exclusions_.sources + first_barred,
                     static_cast<int32_t>(end_barred - first_barred)};
    Count(run);
    return true;
  }

  CLEAVE_HOST_DEVICE void Count(Run& run) const {
    const Neighborhood& neighbors = run.neighbors;
    int32_t choices = run.allowed = neighbors.degree;
    if (neighbors.barred_count > 0 || skips_weightless_) {
      for (int32_t edge = 0; edge < neighbors.degree; ++edge) {
        const bool allowed = neighbors.Allows(edge);
        if (!allowed) --run.allowed;
        if (!allowed || (skips_weightless_ && neighbors.weights[edge] <= 0)) --choices;
      }
    }
    const int32_t fanout = fanouts_ == nullptr ? kAllNeighbors : fanouts_[run.type];
    run.drawn = choices < fanout ? choices : fanout;
    if (fanout == kAllNeighbors) run.drawn = run.allowed;
  }

  CLEAVE_HOST_DEVICE float DegreeWithLoop(int32_t vertex) const {
    return 1 + (strengths_ != nullptr ? strengths_[vertex] : static_cast<float>(degrees_[vertex]));
  }

  // A sum is scaled up by the edges that it might have drawn, so later ones leave no trace in it.
  CLEAVE_HOST_DEVICE float Weight(const Run& run, int64_t edge, int32_t total) const {
    const Neighborhood& neighbors = run.neighbors;
    const float weight = model_.weighs_edges ? neighbors.weights[edge] : 1;
    if (degrees_ != nullptr) {
      const float share =
          static_cast<float>(degrees_[neighbors.vertex]) / static_cast<float>(total);
      return weight * share /
             sqrtf(DegreeWithLoop(neighbors.sources[edge]) * DegreeWithLoop(neighbors.vertex));
    }
    if (model_.aggregation == LayerSpec::Aggregation::kSum) {
      return weight * (static_cast<float>(run.allowed) / static_cast<float>(run.drawn));
    }
    return weight / static_cast<float>(model_.relational ? run.drawn : total);
  }

  const GraphPart::Row* rows_;
  const int32_t* positions_;
  const int32_t* degrees_;
  const float* strengths_;
  Column sources_;
  Column weights_;
  Column types_;
  Column times_;
  const int32_t* fanouts_;
  Exclusions exclusions_;
  LayerSpec model_;
  int loops_;
  bool skips_weightless_;
};

}  // namespace cleave
