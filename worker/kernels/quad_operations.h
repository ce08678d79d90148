#pragma once

// The busiest kernels, four neighbouring columns at a time. A GPU thread then moves 16 bytes with
// one instruction, and looks up each edge once for the four.
//
// RunQuad(operation, row, column) does the work of the elements `column` to `column + 3`, where
// FitsQuads(operation) holds.

#include <cstdint>

#include "worker/kernels/dense_operations.h"
#include "worker/kernels/graph_operations.h"

namespace cleave {

inline constexpr int kQuadColumns = 4;

struct alignas(kQuadColumns * sizeof(float)) Quad {
  CLEAVE_HOST_DEVICE static Quad At(const float* first) {
    return *reinterpret_cast<const Quad*>(first);
  }
  CLEAVE_HOST_DEVICE void Store(float* first) const { *reinterpret_cast<Quad*>(first) = *this; }
  CLEAVE_HOST_DEVICE void Add(float weight, Quad other) {
    for (int i = 0; i < kQuadColumns; ++i) values[i] += weight * other.values[i];
  }

  float values[kQuadColumns];
};

inline bool FitsQuads(const float* first) {
  return reinterpret_cast<uintptr_t>(first) % alignof(Quad) == 0;
}
inline bool FitsQuads(Matrix matrix) {
  return FitsQuads(matrix.data) && matrix.columns % kQuadColumns == 0 &&
         matrix.stride % kQuadColumns == 0;
}
inline bool FitsQuads(SourceRows rows) {
  return FitsQuads(rows.local) && FitsQuads(rows.remote) && rows.width % kQuadColumns == 0;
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

struct WeightedQuad {
  Quad quad;
  float weight;
};

inline bool FitsQuads(const Aggregate& sum) { return FitsQuads(sum.from) && FitsQuads(sum.out); }
CLEAVE_HOST_DEVICE inline void RunQuad(const Aggregate& sum, int64_t destination, int64_t column) {
  const int64_t head = sum.weights.heads == 1 ? 0 : column / sum.from.width;
  const int64_t feature = column - head * sum.from.width;
  Quad total = {};
  ForEachEdge(
      sum.edges.offsets[destination], sum.edges.offsets[destination + 1],
      [&](int64_t edge) {
        return WeightedQuad{Quad::At(sum.from[sum.edges.sources[edge]] + feature),
                            sum.weights.Of(sum.edges, destination, edge, head)};
      },
      [&](const WeightedQuad& term) { total.Add(term.weight, term.quad); });
  total.Store(sum.out[destination] + column);
}

inline bool FitsQuads(const AggregateBackward& sum) {
  return FitsQuads(sum.gradient) && FitsQuads(sum.out);
}
CLEAVE_HOST_DEVICE inline void RunQuad(const AggregateBackward& sum, int64_t source,
                                       int64_t column) {
  const Edges& edges = sum.edges;
  Quad total = {};
  for (int64_t head = 0; head < sum.weights.heads; ++head) {
    ForEachEdge(
        edges.out_offsets[source], edges.out_offsets[source + 1],
        [&](int64_t i) {
          const int32_t destination = edges.out_destinations[i];
          return WeightedQuad{Quad::At(sum.gradient[destination] + head * sum.out.columns + column),
                              sum.weights.Of(edges, destination, edges.out_edges[i], head)};
        },
        [&](const WeightedQuad& term) { total.Add(term.weight, term.quad); });
  }
  total.Store(sum.out[source] + column);
}

inline bool FitsQuads(const GatherRows& gather) {
  return FitsQuads(gather.from) && FitsQuads(gather.out);
}
CLEAVE_HOST_DEVICE inline void RunQuad(const GatherRows& gather, int64_t row, int64_t column) {
  Quad::At(gather.Input(row) + column).Store(gather.out[row] + column);
}

inline bool FitsQuads(const Activate& activate) {
  return FitsQuads(activate.bias) && FitsQuads(activate.values);
}
CLEAVE_HOST_DEVICE inline void RunQuad(const Activate& activate, int64_t row, int64_t column) {
  Quad quad = Quad::At(activate.values[row] + column);
  quad.Add(1, Quad::At(activate.bias + column));
  const KeyedRandom mask = activate.MaskOf(row);
  for (int i = 0; i < kQuadColumns; ++i) {
    quad.values[i] = activate.Of(quad.values[i], mask, column + i);
  }
  quad.Store(activate.values[row] + column);
}

inline bool FitsQuads(const ActivateBackward& backward) {
  return FitsQuads(backward.output) && FitsQuads(backward.gradient);
}
CLEAVE_HOST_DEVICE inline void RunQuad(const ActivateBackward& backward, int64_t row,
                                       int64_t column) {
  const Quad output = Quad::At(backward.output[row] + column);
  Quad gradient = Quad::At(backward.gradient[row] + column);
  for (int i = 0; i < kQuadColumns; ++i) gradient.values[i] *= backward.Slope(output.values[i]);
  gradient.Store(backward.gradient[row] + column);
}

template <typename Operation>
concept HasQuads = requires(Operation operation) { RunQuad(operation, 0, 0); };

}  // namespace cleave
