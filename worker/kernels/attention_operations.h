#pragma once

// GAT's softmax over edges and its gradient, in the form that operations.h describes. A column of
// these operations is an attention head.

#include <cmath>
#include <cstdint>

#include "common/graph/lower_bound.h"
#include "worker/kernels/edges.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// GAT's scores: for each vertex, one for each head as a source, then one for each as a destination.
struct AttentionScores {
  static constexpr float kNegativeSlope = 0.2F;

  CLEAVE_HOST_DEVICE int64_t heads() const { return values.columns / 2; }
  CLEAVE_HOST_DEVICE float Sum(int32_t source, int64_t destination, int64_t head) const {
    if (list_destinations != nullptr) destination = list_destinations[destination];
    return values[source][head] + values[destination][heads() + head];
  }
  CLEAVE_HOST_DEVICE static float Slope(float sum) { return sum > 0 ? 1 : kNegativeSlope; }

  Matrix values;
  const int32_t* list_destinations = nullptr;  // Null unless the fragment is relational.
};

// attention[edge][head]: the softmax, over a destination's edges, of the leaky ReLU of its scores.
struct EdgeSoftmax {
  int64_t rows() const { return destinations; }
  int64_t columns() const { return scores.heads(); }
  CLEAVE_HOST_DEVICE void operator()(int64_t destination, int64_t head) const {
    const int64_t begin = edges.offsets[destination];
    const int64_t end = edges.offsets[destination + 1];
    float largest = -INFINITY;
    for (int64_t edge = begin; edge < end; ++edge) {
      const float sum = scores.Sum(edges.sources[edge], destination, head);
      const float logit = attention[edge][head] = sum * AttentionScores::Slope(sum);
      largest = logit > largest ? logit : largest;
    }
    // A hub's many like terms would round the same way in a float.
    double total = 0;
    for (int64_t edge = begin; edge < end; ++edge) {
      total += attention[edge][head] = expf(attention[edge][head] - largest);
    }
    const auto scale = static_cast<float>(1 / total);
    for (int64_t edge = begin; edge < end; ++edge) attention[edge][head] *= scale;
  }

  Edges edges;
  int64_t destinations;
  AttentionScores scores;
  Matrix attention;
};

// Turns `gradient` from that of each edge's attention into that of the sum of its two scores.
struct EdgeSoftmaxBackward {
  int64_t rows() const { return destinations; }
  int64_t columns() const { return scores.heads(); }
  CLEAVE_HOST_DEVICE void operator()(int64_t destination, int64_t head) const {
    const int64_t begin = edges.offsets[destination];
    const int64_t end = edges.offsets[destination + 1];
    float mean = 0;
    for (int64_t edge = begin; edge < end; ++edge) {
      mean += attention[edge][head] * gradient[edge][head];
    }
    for (int64_t edge = begin; edge < end; ++edge) {
      const float slope =
          AttentionScores::Slope(scores.Sum(edges.sources[edge], destination, head));
      gradient[edge][head] = slope * attention[edge][head] * (gradient[edge][head] - mean);
    }
  }

  Edges edges;
  int64_t destinations;
  AttentionScores scores;
  Matrix attention;
  Matrix gradient;
};

// Sums EdgeSoftmaxBackward's result at both ends of each edge, into the gradient of the scores.
struct SumEdgeEnds {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t vertex, int64_t head) const {
    float as_source = 0;
    for (int64_t i = edges.out_offsets[vertex]; i < edges.out_offsets[vertex + 1]; ++i) {
      as_source += gradient[edges.out_edges[i]][head];
    }
    float as_destination = 0;
    if (vertex < destinations) {
      for (int64_t edge = edges.offsets[vertex]; edge < edges.offsets[vertex + 1]; ++edge) {
        as_destination += gradient[edge][head];
      }
    }
    out[vertex][head] = as_source;
    out[vertex][gradient.columns + head] = as_destination;
  }

  Edges edges;
  int64_t destinations;
  Matrix gradient;
  Matrix out;
};

// The same for a relational fragment, which has a list of edges for each destination and edge type.
// Its scores have two columns for each head and edge type. It adds to `out`.
struct SumRelationEnds {
  int64_t rows() const { return out.rows > lists ? out.rows : lists; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE int64_t FirstColumnOf(int64_t list) const {
    const int64_t relations = out.columns / (2 * gradient.columns);
    return (LowerBound(run_starts, 0, relations, list + 1) - 1) * 2 * gradient.columns;
  }
  // Takes `index` both as a source and as a list.
  CLEAVE_HOST_DEVICE void operator()(int64_t index, int64_t head) const {
    if (index < out.rows) {
      for (int64_t i = edges.out_offsets[index]; i < edges.out_offsets[index + 1]; ++i) {
        const int32_t list = edges.out_destinations[i];
        if (list >= lists) continue;
        out[index][FirstColumnOf(list) + head] += gradient[edges.out_edges[i]][head];
      }
    }
    if (index >= lists) return;
    float& sum = out[list_destinations[index]][FirstColumnOf(index) + gradient.columns + head];
    for (int64_t edge = edges.offsets[index]; edge < edges.offsets[index + 1]; ++edge) {
      sum += gradient[edge][head];
    }
  }

  Edges edges;
  int64_t lists;  // How many belong to edge types. The lists of self-connections follow them.
  const int64_t* run_starts;
  const int32_t* list_destinations;
  Matrix gradient;
  Matrix out;
};

}  // namespace cleave
