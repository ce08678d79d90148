#pragma once

// The busiest kernels, four neighbouring columns at a time. A GPU thread then moves 16 bytes with
// one instruction, and looks up each edge once for the four.
//
// RunFloat4(operation, row, column) does the work of the elements `column` to `column + 3`, where
// FitsFloat4(operation) holds: its rows are aligned, and their width is a multiple of four.

#include <cstdint>

#include "worker/kernels/aggregation_operations.h"
#include "worker/kernels/dense_operations.h"
#include "worker/kernels/row_operations.h"

namespace cleave {

inline constexpr int kFloat4Columns = 4;

struct alignas(kFloat4Columns * sizeof(float)) Float4 {
  CLEAVE_HOST_DEVICE static Float4 At(const float* first) {
    return *reinterpret_cast<const Float4*>(first);
  }
  CLEAVE_HOST_DEVICE void Store(float* first) const { *reinterpret_cast<Float4*>(first) = *this; }
  CLEAVE_HOST_DEVICE void Add(float weight, Float4 other) {
    for (int i = 0; i < kFloat4Columns; ++i) values[i] += weight * other.values[i];
  }

  float values[kFloat4Columns];
};

inline bool FitsFloat4(const float* first) {
  return reinterpret_cast<uintptr_t>(first) % alignof(Float4) == 0;
}
inline bool FitsFloat4(Matrix matrix) {
  return FitsFloat4(matrix.data) && matrix.columns % kFloat4Columns == 0 &&
         matrix.stride % kFloat4Columns == 0;
}
inline bool FitsFloat4(SourceRows rows) {
  return FitsFloat4(rows.local) && FitsFloat4(rows.remote) && rows.width % kFloat4Columns == 0;
}

// Calls `add(load(i))` for each i from `begin` up to `end`, in order. A row is several lookups
// away, so the lookups of a few edges are started before any is waited for.
template <typename Load, typename Add>
CLEAVE_HOST_DEVICE void ForEachEdge(int64_t begin, int64_t end, Load load, Add add) {
  constexpr int kAtOnce = 4;
  for (; begin < end; begin += kAtOnce) {
    decltype(load(begin)) loaded[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i) loaded[i] = load(begin + i < end ? begin + i : begin);
    for (int i = 0; i < kAtOnce; ++i) {
      if (begin + i < end) add(loaded[i]);
    }
  }
}

struct WeightedFloat4 {
  Float4 vector;
  float weight;
};

inline bool FitsFloat4(const Aggregate& sum) { return FitsFloat4(sum.from) && FitsFloat4(sum.out); }
CLEAVE_HOST_DEVICE inline void RunFloat4(const Aggregate& sum, int64_t destination,
                                         int64_t column) {
  const int64_t head = sum.weights.heads == 1 ? 0 : column / sum.from.width;
  const int64_t feature = column - head * sum.from.width;
  Float4 total = {};
  ForEachEdge(
      sum.edges.offsets[destination], sum.edges.offsets[destination + 1],
      [&](int64_t edge) {
        return WeightedFloat4{Float4::At(sum.from[sum.edges.sources[edge]] + feature),
                              sum.weights.Of(sum.edges, destination, edge, head)};
      },
      [&](const WeightedFloat4& term) { total.Add(term.weight, term.vector); });
  total.Store(sum.out[destination] + column);
}

inline bool FitsFloat4(const AggregateBackward& sum) {
  return FitsFloat4(sum.gradient) && FitsFloat4(sum.out);
}
CLEAVE_HOST_DEVICE inline void RunFloat4(const AggregateBackward& sum, int64_t source,
                                         int64_t column) {
  const Edges& edges = sum.edges;
  Float4 total = {};
  for (int64_t head = 0; head < sum.weights.heads; ++head) {
    ForEachEdge(
        edges.out_offsets[source], edges.out_offsets[source + 1],
        [&](int64_t i) {
          const int32_t destination = edges.out_destinations[i];
          return WeightedFloat4{
              Float4::At(sum.gradient[destination] + head * sum.out.columns + column),
              sum.weights.Of(edges, destination, edges.out_edges[i], head)};
        },
        [&](const WeightedFloat4& term) { total.Add(term.weight, term.vector); });
  }
  total.Store(sum.out[source] + column);
}

inline bool FitsFloat4(const GatherRows& gather) {
  return FitsFloat4(gather.from) && FitsFloat4(gather.out);
}
CLEAVE_HOST_DEVICE inline void RunFloat4(const GatherRows& gather, int64_t row, int64_t column) {
  Float4::At(gather.Input(row) + column).Store(gather.out[row] + column);
}

inline bool FitsFloat4(const Activate& activate) {
  return FitsFloat4(activate.bias) && FitsFloat4(activate.values);
}
CLEAVE_HOST_DEVICE inline void RunFloat4(const Activate& activate, int64_t row, int64_t column) {
  Float4 vector = Float4::At(activate.values[row] + column);
  vector.Add(1, Float4::At(activate.bias + column));
  const KeyedRandom mask = activate.MaskOf(row);
  for (int i = 0; i < kFloat4Columns; ++i) {
    vector.values[i] = activate.Of(vector.values[i], mask, column + i);
  }
  vector.Store(activate.values[row] + column);
}

inline bool FitsFloat4(const ActivateBackward& backward) {
  return FitsFloat4(backward.output) && FitsFloat4(backward.gradient);
}
CLEAVE_HOST_DEVICE inline void RunFloat4(const ActivateBackward& backward, int64_t row,
                                         int64_t column) {
  const Float4 output = Float4::At(backward.output[row] + column);
  Float4 gradient = Float4::At(backward.gradient[row] + column);
  for (int i = 0; i < kFloat4Columns; ++i) gradient.values[i] *= backward.Slope(output.values[i]);
  gradient.Store(backward.gradient[row] + column);
}

template <typename Elementwise>
concept HasFloat4 = requires(Elementwise operation) { RunFloat4(operation, 0, 0); };

}  // namespace cleave
