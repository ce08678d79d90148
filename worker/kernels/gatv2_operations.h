#pragma once

// GATv2, in the form that operations.h describes. For an edge from j to i, and in each head:
//
//   message = left[j] + by_edge[edge]
//   score   = att . leaky_relu(message + right[i])
//
// Unlike GAT's, this score is not a sum of one for each end, so these kernels visit every column of
// every edge. They work that out again where they need it, and store no such row.

#include <cstdint>

#include "common/device/warp.h"
#include "worker/kernels/attention_operations.h"
#include "worker/kernels/edges.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// What all the operations read. Every row has the heads side by side.
struct DynamicAttention {
  CLEAVE_HOST_DEVICE int64_t heads() const { return attention.columns; }
  CLEAVE_HOST_DEVICE float Message(const float* source, int64_t edge, int64_t column) const {
    return by_edge.data == nullptr ? source[column] : source[column] + by_edge[edge][column];
  }
  // Calls `body(edge, source's row, head, first column, end column)` for a destination's edges.
  template <typename Body>
  CLEAVE_HOST_DEVICE void ForEachEdgeAndHead(int64_t destination, const Body& body) const {
    for (int64_t edge = edges.offsets[destination]; edge < edges.offsets[destination + 1]; ++edge) {
      for (int64_t head = 0; head < heads(); ++head) {
        body(edge, left[edges.sources[edge]], head, head * head_width, (head + 1) * head_width);
      }
    }
  }

  Edges edges;
  Matrix left;
  Matrix right;
  Matrix by_edge;  // Empty without edge features.
  const float* vector;
  int64_t head_width;
  Matrix attention;  // By edge and head, after the softmax.
};

// Writes each edge's score for each head.
struct DynamicScores {
  int64_t rows() const { return in.right.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t destination) const {
    const float* own = in.right[destination];
    in.ForEachEdgeAndHead(destination, [&](int64_t edge, const float* source, int64_t head,
                                           int64_t begin, int64_t end) {
      const float score = SumOver<float>(warp, begin, end, [&](int64_t i) {
        const float sum = in.Message(source, edge, i) + own[i];
        return in.vector[i] * sum * AttentionScores::Slope(sum);
      });
      Once(warp, [&] { out[edge][head] = score; });
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  DynamicAttention in;
  Matrix out;
};

// Adds each destination's messages, under their attention, to its row of `out`.
struct DynamicAggregate {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t destination) const {
    float* sums = out[destination];
    in.ForEachEdgeAndHead(destination, [&](int64_t edge, const float* source, int64_t head,
                                           int64_t begin, int64_t end) {
      const float weight = in.attention[edge][head];
      ForEachIn(warp, begin, end,
                [&](int64_t i) { sums[i] += weight * in.Message(source, edge, i); });
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  DynamicAttention in;
  Matrix out;
};

// Writes the gradient of each edge's attention, given that of DynamicAggregate's output.
struct DynamicAttentionGradient {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t destination) const {
    const float* own = gradient[destination];
    in.ForEachEdgeAndHead(destination, [&](int64_t edge, const float* source, int64_t head,
                                           int64_t begin, int64_t end) {
      const float dot = SumOver<float>(
          warp, begin, end, [&](int64_t i) { return own[i] * in.Message(source, edge, i); });
      Once(warp, [&] { out[edge][head] = dot; });
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  DynamicAttention in;
  Matrix gradient;
  Matrix out;
};

// The gradients that belong to a destination and its edges. It adds to a row of `right_gradient`,
// and to one of `vector_shares`, whose sum is the attention vector's gradient. It also writes the
// gradient of `by_edge`, if there is one.
struct DynamicDestinationGradient {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t destination) const {
    in.ForEachEdgeAndHead(destination, [&](int64_t edge, const float* source, int64_t head,
                                           int64_t begin, int64_t end) {
      const float of_score = score_gradient[edge][head];
      ForEachIn(warp, begin, end, [&](int64_t i) {
        const float sum = in.Message(source, edge, i) + in.right[destination][i];
        const float sloped = of_score * AttentionScores::Slope(sum);
        right_gradient[destination][i] += sloped * in.vector[i];
        vector_shares[destination][i] += sloped * sum;
        if (edge_gradient.data == nullptr) return;
        edge_gradient[edge][i] =
            sloped * in.vector[i] + in.attention[edge][head] * gradient[destination][i];
      });
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  DynamicAttention in;
  Matrix gradient;  // Of DynamicAggregate's output.
  Matrix score_gradient;
  Matrix right_gradient;
  Matrix vector_shares;
  Matrix edge_gradient;
};

// Adds the gradient of each source's row of `left` to `out`, as a message and through its scores.
struct DynamicSourceGradient {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t source) const {
    const Edges& edges = in.edges;
    for (int64_t place = edges.out_offsets[source]; place < edges.out_offsets[source + 1];
         ++place) {
      const int64_t edge = edges.out_edges[place];
      const int64_t destination = edges.out_destinations[place];
      for (int64_t head = 0; head < in.heads(); ++head) {
        const float of_score = score_gradient[edge][head];
        const float weight = in.attention[edge][head];
        ForEachIn(warp, head * in.head_width, (head + 1) * in.head_width, [&](int64_t i) {
          const float sum = in.Message(in.left[source], edge, i) + in.right[destination][i];
          out[source][i] += of_score * AttentionScores::Slope(sum) * in.vector[i] +
                            weight * gradient[destination][i];
        });
      }
    }
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  DynamicAttention in;
  Matrix gradient;
  Matrix score_gradient;
  Matrix out;
};

}  // namespace cleave
