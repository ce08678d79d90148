#pragma once

// Aggregating messages over a fragment's edges, and the gradients of that, in the form that
// operations.h describes. No message is ever stored: each is read from its source's row.

#include <cmath>
#include <cstdint>

#include "worker/kernels/edges.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// An SpMM: out[v] has, for each head in turn, the weighted sum of the rows of v's sources.
struct Aggregate {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t destination, int64_t column) const {
    const int64_t head = column / from.width;
    const int64_t feature = column - head * from.width;
    float sum = 0;
    for (int64_t edge = edges.offsets[destination]; edge < edges.offsets[destination + 1]; ++edge) {
      sum += weights.Of(edges, destination, edge, head) * from[edges.sources[edge]][feature];
    }
    out[destination][column] = sum;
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
  CLEAVE_HOST_DEVICE void operator()(int64_t source, int64_t column) const {
    float sum = 0;
    for (int64_t i = edges.out_offsets[source]; i < edges.out_offsets[source + 1]; ++i) {
      const int32_t destination = edges.out_destinations[i];
      for (int64_t head = 0; head < weights.heads; ++head) {
        sum += weights.Of(edges, destination, edges.out_edges[i], head) *
               gradient[destination][head * out.columns + column];
      }
    }
    out[source][column] = sum;
  }

  Edges edges;
  EdgeWeights weights;
  Matrix gradient;
  Matrix out;
};

// out[v] has the greatest of v's sources' values in each column, or 0 without sources. A NaN wins,
// so that it reaches the loss.
struct AggregateMax {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t destination, int64_t column) const {
    const int64_t begin = edges.offsets[destination];
    float greatest = 0;
    int32_t winner = 0;
    for (int64_t edge = begin; edge < edges.offsets[destination + 1]; ++edge) {
      const float value = from[edges.sources[edge]][column];
      if (edge > begin && value <= greatest) continue;
      if (std::isnan(greatest)) break;
      greatest = value;
      winner = static_cast<int32_t>(edge - begin);
    }
    out[destination][column] = greatest;
    argmax[destination * out.columns + column] = winner;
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
  CLEAVE_HOST_DEVICE void operator()(int64_t source, int64_t column) const {
    float sum = 0;
    for (int64_t i = edges.out_offsets[source]; i < edges.out_offsets[source + 1]; ++i) {
      const int64_t destination = edges.out_destinations[i];
      const int64_t place = edges.out_edges[i] - edges.offsets[destination];
      if (argmax[destination * out.columns + column] == place) sum += gradient[destination][column];
    }
    out[source][column] = sum;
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
  // The terms of one edge's dot product from `first` on, `step` apart.
  CLEAVE_HOST_DEVICE float PartialDot(int64_t destination, int64_t edge, int64_t head, int first,
                                      int step) const {
    const float* source = from[edges.sources[edge]];
    const float* summed = gradient[destination] + head * from.width;
    float sum = 0;
    for (int64_t i = first; i < from.width; i += step) sum += source[i] * summed[i];
    return sum;
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t destination, int64_t head) const {
    for (int64_t edge = edges.offsets[destination]; edge < edges.offsets[destination + 1]; ++edge) {
      out[edge][head] = PartialDot(destination, edge, head, 0, 1);
    }
  }

  Edges edges;
  SourceRows from;
  Matrix gradient;
  Matrix out;
};

}  // namespace cleave
