#pragma once

// The busiest kernels, four neighbouring columns at a time. A GPU thread then moves 16 bytes with
// one instruction, and looks up each edge once for the four.
//
// RunFloat4(operation, row, column) does the work of the elements `column` to `column + 3`, where
// FitsFloat4(operation) holds: its rows are aligned, and their width is a multiple of four. An
// operation on lists has ReduceFloat4 instead, which is its Reduce for those four elements.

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
CLEAVE_HOST_DEVICE inline Float4 ReduceFloat4(const Aggregate& sum, int64_t destination,
                                              int64_t column, int64_t begin, int64_t end) {
  const int64_t head = sum.weights.heads == 1 ? 0 : column / sum.from.width;
  const int64_t feature = column - head * sum.from.width;
  Float4 total = {};
  ForEachEdge(
      begin, end,
      [&](int64_t edge) {
        return WeightedFloat4{Float4::At(sum.from[sum.edges.sources[edge]] + feature),
                              sum.weights.Of(sum.edges, destination, edge, head)};
      },
      [&](const WeightedFloat4& term) { total.Add(term.weight, term.vector); });
  return total;
}

inline bool FitsFloat4(const AggregateBackward& sum) {
  return FitsFloat4(sum.gradient) && FitsFloat4(sum.out);
}
CLEAVE_HOST_DEVICE inline Float4 ReduceFloat4(const AggregateBackward& sum, int64_t /*source*/,
                                              int64_t column, int64_t begin, int64_t end) {
  const Edges& edges = sum.edges;
  Float4 total = {};
  for (int64_t head = 0; head < sum.weights.heads; ++head) {
    ForEachEdge(
        begin, end,
        [&](int64_t i) {
          const int32_t destination = edges.out_destinations[i];
          return WeightedFloat4{
              Float4::At(sum.gradient[destination] + head * sum.out.columns + column),
              sum.weights.Of(edges, destination, edges.out_edges[i], head)};
        },
        [&](const WeightedFloat4& term) { total.Add(term.weight, term.vector); });
  }
  return total;
}

inline bool FitsFloat4(const GatherRows& gather) {
  return FitsFloat4(gather.from) && FitsFloat4(gather.out);
}
CLEAVE_HOST_DEVICE inline void RunFloat4(const GatherRows& gather, int64_t row, int64_t column) {
  Float4::At(gather.Input(row) + column).Store(gather.out[row] + column);
}

// Both tiers of a RowStore begin on a 16-byte boundary.
inline bool FitsFloat4(const LoadRows& load) { return FitsFloat4(load.out); }
CLEAVE_HOST_DEVICE inline void RunFloat4(const LoadRows& load, int64_t row, int64_t column) {
  const std::byte* stored = load.stored.At(load.Offset(row), load.row_bytes());
  if (load.precision == Precision::kFp32) {
    Float4::At(reinterpret_cast<const float*>(stored) + column).Store(load.out[row] + column);
    return;
  }
  struct alignas(kFloat4Columns * sizeof(uint16_t)) Half4 {
    uint16_t bits[kFloat4Columns];
  };
  const Half4 halves = reinterpret_cast<const Half4*>(stored)[column / kFloat4Columns];
  Float4 vector;
  for (int i = 0; i < kFloat4Columns; ++i) vector.values[i] = load.Widen(halves.bits[i]);
  vector.Store(load.out[row] + column);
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
concept HasFloat4 = requires(Elementwise operation) { FitsFloat4(operation); };

// An operation whose elements are another's float4s. Only the members that suit it are used.
template <typename Elementwise>
struct InFloat4s {
  int64_t rows() const { return operation.rows(); }
  int64_t columns() const { return operation.columns() / kFloat4Columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    RunFloat4(operation, row, column * kFloat4Columns);
  }

  CLEAVE_HOST_DEVICE const int64_t* lists() const { return operation.lists(); }
  CLEAVE_HOST_DEVICE Float4 Reduce(int64_t row, int64_t column, int64_t begin, int64_t end) const {
    return ReduceFloat4(operation, row, column * kFloat4Columns, begin, end);
  }
  CLEAVE_HOST_DEVICE void Store(int64_t row, int64_t column, Float4 sum) const {
    sum.Store(operation.out[row] + column * kFloat4Columns);
  }

  Elementwise operation;
};

}  // namespace cleave
