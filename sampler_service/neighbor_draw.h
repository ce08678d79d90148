#pragma once

#include <cmath>
#include <cstdint>

#include "common/graph/host_device.h"
#include "common/graph/keyed_random.h"
#include "common/graph/limits.h"
#include "sampler_service/graph_part.h"

namespace cleave {

// Uniform neighbour sampling for one layer of one step, as logic for a single destination or edge.
// The CPU and CUDA builders only decide how to loop over it.
class NeighborDraw {
 public:
  NeighborDraw(const GraphPart& graph, ModelType model, KeyedRandom random, int fanout)
      : offsets_(graph.offsets.data()),
        neighbors_(graph.neighbors.data()),
        vertex_ids_(graph.vertex_ids.data()),
        degrees_(graph.degrees.data()),
        first_position_(graph.first_position()),
        random_(random),
        fanout_(fanout),
        adds_loop_(ReplacesLoops(model)),
        weighted_(WeighsByDegree(model)) {}

  bool weighted() const { return weighted_; }

  CLEAVE_HOST_DEVICE int64_t EdgeCount(int32_t row) const {
    return DrawnCount(row) + (adds_loop_ ? 1 : 0);
  }

  // Writes EdgeCount(row) picks. Looking them up is a pass of its own, where cache misses overlap.
  CLEAVE_HOST_DEVICE void Pick(int32_t row, int64_t* picks) const {
    if (adds_loop_) *picks++ = ~(first_position_ + row);
    const int64_t first = offsets_[row];
    const int64_t degree = offsets_[row + 1] - first;
    const int64_t count = DrawnCount(row);
    if (count == degree) {
      for (int64_t i = 0; i < count; ++i) picks[i] = first + i;
      return;
    }
    // Floyd's algorithm: every subset is equally likely, in `count` draws whatever the degree.
    const KeyedRandom random = random_.With(vertex_ids_[row]);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t last = degree - count + i;
      const int64_t candidate = first + random.Below(last + 1, i);
      bool taken = false;
      for (int64_t earlier = 0; earlier < i; ++earlier) taken |= picks[earlier] == candidate;
      picks[i] = taken ? first + last : candidate;
    }
  }

  CLEAVE_HOST_DEVICE int64_t SourcePosition(int64_t pick) const {
    return pick < 0 ? ~pick : neighbors_[pick];
  }

  // GCN's normalisation, scaled so that a sample estimates the sum over every neighbour.
  CLEAVE_HOST_DEVICE float Weight(int32_t row, int64_t source_position) const {
    const int64_t position = first_position_ + row;
    const auto own_degree = static_cast<float>(degrees_[position] + 1);
    if (source_position == position) return 1 / own_degree;
    const float share =
        static_cast<float>(degrees_[position]) / static_cast<float>(DrawnCount(row));
    return share / sqrtf(static_cast<float>(degrees_[source_position] + 1) * own_degree);
  }

 private:
  CLEAVE_HOST_DEVICE int64_t DrawnCount(int32_t row) const {
    const int64_t degree = offsets_[row + 1] - offsets_[row];
    return fanout_ == kAllNeighbors || degree < fanout_ ? degree : fanout_;
  }

  const int64_t* offsets_;
  const int64_t* neighbors_;
  const int64_t* vertex_ids_;
  const int64_t* degrees_;
  int64_t first_position_;
  KeyedRandom random_;
  int fanout_;
  bool adds_loop_;
  bool weighted_;
};

}  // namespace cleave
