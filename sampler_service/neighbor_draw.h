#pragma once

#include <cmath>
#include <cstdint>

#include "common/device/host_device.h"
#include "common/graph/limits.h"
#include "common/samplers/samplers.h"
#include "sampler_service/graph_part.h"

namespace cleave {

// What surrounds a sampler's picks in one layer, as logic for a single destination or edge. The CPU
// and CUDA builders only decide how to loop over it.
class NeighborDraw {
 public:
  NeighborDraw(const GraphPart& graph, LayerSpec model, int fanout)
      : rows_(graph.rows.data()),
        drawable_(graph.drawable.data()),
        positions_(graph.positions.data()),
        degrees_(graph.degrees.data()),
        sources_(graph.sources.view()),
        weights_(graph.weights.view()),
        fanout_(fanout),
        loops_(model.replaces_loops() ? 1 : 0),
        normalizes_(model.weighs_by_degree() ||
                    (model.aggregation == LayerSpec::Aggregation::kSum && !takes_all())) {}

  bool normalizes() const { return normalizes_; }
  bool takes_all() const { return fanout_ == kAllNeighbors; }
  // How many of a destination's edges, the first ones, are added self-loops.
  CLEAVE_HOST_DEVICE int loops() const { return loops_; }
  CLEAVE_HOST_DEVICE const GraphPart::Row& Of(int32_t row) const { return rows_[row]; }

  CLEAVE_HOST_DEVICE int32_t DrawnCount(int32_t row) const {
    if (fanout_ == kAllNeighbors) return rows_[row].degree;
    const int32_t choices = drawable_ != nullptr ? drawable_[row] : rows_[row].degree;
    return choices < fanout_ ? choices : fanout_;
  }

  // Only for a row that is not paged.
  CLEAVE_HOST_DEVICE Neighborhood NeighborsOf(int32_t row) const {
    const auto [first, degree, vertex] = rows_[row];
    const int64_t bytes = degree * kValueBytes;
    return {vertex, degree,
            reinterpret_cast<const int32_t*>(sources_.At(first * kValueBytes, bytes)),
            drawable_ == nullptr
                ? nullptr
                : reinterpret_cast<const float*>(weights_.At(first * kValueBytes, bytes))};
  }

  bool IsPaged(int32_t row) const {
    return sources_.IsInFile(rows_[row].first_edge * kValueBytes, rows_[row].degree * kValueBytes);
  }

  // Reads a paged row's edges into the buffers, each of which has room for its degree.
  Neighborhood PageIn(int32_t row, int32_t* sources, float* weights) const {
    const auto [first, degree, vertex] = rows_[row];
    sources_.Read(first * kValueBytes, degree * kValueBytes, sources);
    if (drawable_ != nullptr) weights_.Read(first * kValueBytes, degree * kValueBytes, weights);
    return {vertex, degree, sources, weights};
  }

  CLEAVE_HOST_DEVICE int32_t PositionOf(int32_t vertex) const {
    return positions_ != nullptr ? positions_[vertex] : vertex;
  }

  // Scaled so that a sample estimates the sum over every neighbour, and for GCN normalised.
  CLEAVE_HOST_DEVICE float Weight(int32_t row, int32_t source) const {
    const int32_t vertex = rows_[row].vertex;
    if (degrees_ == nullptr) {
      return static_cast<float>(rows_[row].degree) / static_cast<float>(DrawnCount(row));
    }
    const auto own_degree = static_cast<float>(degrees_[vertex] + 1);
    if (source == vertex) return 1 / own_degree;
    const float share = static_cast<float>(degrees_[vertex]) / static_cast<float>(DrawnCount(row));
    return share / sqrtf(static_cast<float>(degrees_[source] + 1) * own_degree);
  }

 private:
  static constexpr int64_t kValueBytes = 4;

  const GraphPart::Row* rows_;
  const int32_t* drawable_;
  const int32_t* positions_;
  const int32_t* degrees_;
  TieredView sources_;
  TieredView weights_;
  int fanout_;
  int loops_;
  bool normalizes_;
};

}  // namespace cleave
