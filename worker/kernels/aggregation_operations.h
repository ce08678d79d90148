#pragma once

// Aggregating messages over a fragment's edges, and the gradients of that, in the form that
// operations.h describes. No message is ever stored: each is read from its source's row.
//
// An element of the first four reduces its row's list of edges, which `lists()` delimits. `Reduce`
// takes any range of that list and `Store` the result, so that a GPU can split a hub's list.

#include <cmath>
#include <cstdint>

#include "common/device/warp.h"
#include "worker/kernels/edges.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// What such an operation does for one element, on one thread.
template <typename ListOperation>
CLEAVE_HOST_DEVICE void ReduceWholeList(const ListOperation& operation, int64_t row,
                                        int64_t column) {
  const int64_t* lists = operation.lists();
  operation.Store(row, column, operation.Reduce(row, column, lists[row], lists[row + 1]));
}

// An SpMM: out[v] has, for each head in turn, the weighted sum of the rows of v's sources.
struct Aggregate {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE const int64_t* lists() const { return edges.offsets; }
  CLEAVE_HOST_DEVICE float Reduce(int64_t destination, int64_t column, int64_t begin,
                                  int64_t end) const {
    const int64_t head = column / from.width;
    const int64_t feature = column - head * from.width;
    float sum = 0;
    for (int64_t edge = begin; edge < end; ++edge) {
      sum += weights.Of(edges, destination, edge, head) * from[edges.sources[edge]][feature];
    }
    return sum;
  }
  CLEAVE_HOST_DEVICE void Store(int64_t row, int64_t column, float sum) const {
    out[row][column] = sum;
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    ReduceWholeList(*this, row, column);
  }

  Edges edges;
  EdgeWeights weights;
  SourceRows from;
  Matrix out;
};

// The gradient of Aggregate's source rows, given that of its output.
struct AggregateBackward {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE const int64_t* lists() const { return edges.out_offsets; }
  CLEAVE_HOST_DEVICE float Reduce(int64_t /*source*/, int64_t column, int64_t begin,
                                  int64_t end) const {
    float sum = 0;
    for (int64_t i = begin; i < end; ++i) {
      const int32_t destination = edges.out_destinations[i];
      for (int64_t head = 0; head < weights.heads; ++head) {
        sum += weights.Of(edges, destination, edges.out_edges[i], head) *
               gradient[destination][head * out.columns + column];
      }
    }
    return sum;
  }
  CLEAVE_HOST_DEVICE void Store(int64_t row, int64_t column, float sum) const {
    out[row][column] = sum;
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    ReduceWholeList(*this, row, column);
  }

  Edges edges;
  EdgeWeights weights;
  Matrix gradient;
  Matrix out;
};

// out[v] has the greatest of v's sources' values in each column, or 0 without sources. A NaN wins,
// so that it reaches the loss.
struct AggregateMax {
  struct Greatest {
    // Whether the value of a later edge displaces this one.
    CLEAVE_HOST_DEVICE bool LosesTo(float later) const {
      return !(later <= value) && !std::isnan(value);
    }

    float value;
    int32_t place;  // As in `argmax`.
  };

  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE const int64_t* lists() const { return edges.offsets; }
  CLEAVE_HOST_DEVICE Greatest Reduce(int64_t destination, int64_t column, int64_t begin,
                                     int64_t end) const {
    const int64_t first = edges.offsets[destination];
    Greatest greatest = {0, 0};
    for (int64_t edge = begin; edge < end; ++edge) {
      const float value = from[edges.sources[edge]][column];
      if (edge == begin || greatest.LosesTo(value)) {
        greatest = {value, static_cast<int32_t>(edge - first)};
      }
    }
    return greatest;
  }
  CLEAVE_HOST_DEVICE void Store(int64_t row, int64_t column, Greatest greatest) const {
    out[row][column] = greatest.value;
    argmax[row * out.columns + column] = greatest.place;
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    ReduceWholeList(*this, row, column);
  }

  Edges edges;
  SourceRows from;
  Matrix out;
  // For each value of `out`, the first of v's edges that had it, counted from v's first edge. The
  // order of those edges does not depend on how the graph is partitioned.
  int32_t* argmax;
};

// The gradient of AggregateMax's source rows, given that of its output.
struct AggregateMaxBackward {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE const int64_t* lists() const { return edges.out_offsets; }
  CLEAVE_HOST_DEVICE float Reduce(int64_t /*source*/, int64_t column, int64_t begin,
                                  int64_t end) const {
    float sum = 0;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t destination = edges.out_destinations[i];
      const int64_t place = edges.out_edges[i] - edges.offsets[destination];
      if (argmax[destination * out.columns + column] == place) sum += gradient[destination][column];
    }
    return sum;
  }
  CLEAVE_HOST_DEVICE void Store(int64_t row, int64_t column, float sum) const {
    out[row][column] = sum;
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    ReduceWholeList(*this, row, column);
  }

  Edges edges;
  const int32_t* argmax;
  Matrix gradient;
  Matrix out;
};

// An SDDMM: out[edge][head] is the dot product of the source's row with that head's share of the
// destination's row of `gradient`. That is the gradient of Aggregate's edge weights.
struct EdgeDot {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return out.columns; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void RunEdge(const Warp& warp, int64_t destination, int64_t edge,
                                  int64_t head) const {
    const float* source = from[edges.sources[edge]];
    const float* summed = gradient[destination] + head * from.width;
    const float dot =
        SumOver<float>(warp, 0, from.width, [&](int64_t i) { return source[i] * summed[i]; });
    Once(warp, [&] { out[edge][head] = dot; });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t destination, int64_t head) const {
    for (int64_t edge = edges.offsets[destination]; edge < edges.offsets[destination + 1]; ++edge) {
      RunEdge(OneLane(), destination, edge, head);
    }
  }

  Edges edges;
  SourceRows from;
  Matrix gradient;
  Matrix out;
};

}  // namespace cleave
