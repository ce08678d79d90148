#pragma once

// GAT's softmax over edges and its gradient, in the form that operations.h describes. A column of
// these operations is an attention head. On a GPU, an element whose `ListLength` is long gets a
// warp.

#include <cmath>
#include <cstdint>

#include "common/device/warp.h"
#include "common/graph/lower_bound.h"
#include "worker/kernels/edges.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// GAT's scores: for each vertex, one for each head as a source, then one for each as a destination.
// Edges may add scores of their own. GATv2 has only those, and they need no leaky ReLU.
struct AttentionScores {
  static constexpr float kNegativeSlope = 0.2F;

  CLEAVE_HOST_DEVICE bool are_final() const { return values.columns == 0; }
  CLEAVE_HOST_DEVICE int64_t heads() const {
    return are_final() ? by_edge.columns : values.columns / 2;
  }
  CLEAVE_HOST_DEVICE float Sum(const Edges& edges, int64_t edge, int64_t destination,
                               int64_t head) const {
    if (are_final()) return by_edge[edge][head];
    if (list_destinations != nullptr) destination = list_destinations[destination];
    const float ends = values[edges.sources[edge]][head] + values[destination][heads() + head];
    return by_edge.data == nullptr ? ends : ends + by_edge[edge][head];
  }
  CLEAVE_HOST_DEVICE static float Slope(float sum) { return sum > 0 ? 1 : kNegativeSlope; }
  CLEAVE_HOST_DEVICE float SlopeAt(float sum) const { return are_final() ? 1 : Slope(sum); }

  Matrix values;
  const int32_t* list_destinations = nullptr;  // Null unless the fragment is relational.
  Matrix by_edge = {};
};

// attention[edge][head]: the softmax, over a destination's edges, of the leaky ReLU of its scores.
struct EdgeSoftmax {
  int64_t rows() const { return destinations; }
  int64_t columns() const { return scores.heads(); }
  CLEAVE_HOST_DEVICE int64_t ListLength(int64_t destination) const {
    return edges.InDegree(destination);
  }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t destination, int64_t head) const {
    const int64_t begin = edges.offsets[destination];
    const int64_t end = edges.offsets[destination + 1];
    const float largest = LargestOver(warp, begin, end, [&](int64_t edge) {
      const float sum = scores.Sum(edges, edge, destination, head);
      return attention[edge][head] = sum * scores.SlopeAt(sum);
    });
    // A hub's many like terms would round the same way in a float.
    const double total = SumOver<double>(warp, begin, end, [&](int64_t edge) {
      return attention[edge][head] = expf(attention[edge][head] - largest);
    });
    const auto scale = static_cast<float>(1 / total);
    ForEachIn(warp, begin, end, [&](int64_t edge) { attention[edge][head] *= scale; });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t head) const { Run(OneLane(), row, head); }

  Edges edges;
  int64_t destinations;
  AttentionScores scores;
  Matrix attention;
};

// Turns `gradient` from that of each edge's attention into that of the sum of its two scores.
struct EdgeSoftmaxBackward {
  int64_t rows() const { return destinations; }
  int64_t columns() const { return scores.heads(); }
  CLEAVE_HOST_DEVICE int64_t ListLength(int64_t destination) const {
    return edges.InDegree(destination);
  }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t destination, int64_t head) const {
    const int64_t begin = edges.offsets[destination];
    const int64_t end = edges.offsets[destination + 1];
    const float mean = SumOver<float>(warp, begin, end, [&](int64_t edge) {
      return attention[edge][head] * gradient[edge][head];
    });
    ForEachIn(warp, begin, end, [&](int64_t edge) {
      const float slope = scores.SlopeAt(scores.Sum(edges, edge, destination, head));
      gradient[edge][head] = slope * attention[edge][head] * (gradient[edge][head] - mean);
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t head) const { Run(OneLane(), row, head); }

  Edges edges;
  int64_t destinations;
  AttentionScores scores;
  Matrix attention;
  Matrix gradient;
};

// These two sum one head's `values`: over a destination's edges, and over a range of the edges by
// source.
template <typename Warp>
CLEAVE_HOST_DEVICE float SumInEdges(const Warp& warp, const Edges& edges, const Matrix& values,
                                    int64_t destination, int64_t head) {
  return SumOver<float>(warp, edges.offsets[destination], edges.offsets[destination + 1],
                        [&](int64_t edge) { return values[edge][head]; });
}
template <typename Warp>
CLEAVE_HOST_DEVICE float SumOutEdges(const Warp& warp, const Edges& edges, const Matrix& values,
                                     int64_t begin, int64_t end, int64_t head) {
  return SumOver<float>(warp, begin, end,
                        [&](int64_t i) { return values[edges.out_edges[i]][head]; });
}

// Sums EdgeSoftmaxBackward's result at both ends of each edge, into the gradient of the scores.
struct SumEdgeEnds {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE int64_t ListLength(int64_t vertex) const {
    return edges.OutDegree(vertex) + (vertex < destinations ? edges.InDegree(vertex) : 0);
  }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t vertex, int64_t head) const {
    const float as_source = SumOutEdges(warp, edges, gradient, edges.out_offsets[vertex],
                                        edges.out_offsets[vertex + 1], head);
    const float as_destination =
        vertex < destinations ? SumInEdges(warp, edges, gradient, vertex, head) : 0;
    Once(warp, [&] {
      out[vertex][head] = as_source;
      out[vertex][gradient.columns + head] = as_destination;
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t head) const { Run(OneLane(), row, head); }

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
  CLEAVE_HOST_DEVICE int64_t RelationOf(int64_t list) const {
    const int64_t relations = out.columns / (2 * gradient.columns);
    return LowerBound(run_starts, 0, relations, list + 1) - 1;
  }
  // These two take `index` both as a source and as a list.
  CLEAVE_HOST_DEVICE int64_t ListLength(int64_t index) const {
    return (index < out.rows ? edges.OutDegree(index) : 0) +
           (index < lists ? edges.InDegree(index) : 0);
  }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t index, int64_t head) const {
    if (index < out.rows) RunSource(warp, index, head);
    if (index >= lists) return;
    const int64_t column = (2 * RelationOf(index) + 1) * gradient.columns + head;
    const float sum = SumInEdges(warp, edges, gradient, index, head);
    Once(warp, [&] { out[list_destinations[index]][column] += sum; });
  }
  // A source's edges of one type are consecutive, since its lists ascend.
  template <typename Warp>
  CLEAVE_HOST_DEVICE void RunSource(const Warp& warp, int64_t source, int64_t head) const {
    const int64_t end = edges.out_offsets[source + 1];
    for (int64_t begin = edges.out_offsets[source];
         begin < end && edges.out_destinations[begin] < lists;) {
      const int64_t relation = RelationOf(edges.out_destinations[begin]);
      const auto next_run = static_cast<int32_t>(run_starts[relation + 1]);
      const int64_t next = LowerBound(edges.out_destinations, begin, end, next_run);
      const float sum = SumOutEdges(warp, edges, gradient, begin, next, head);
      Once(warp, [&] { out[source][2 * relation * gradient.columns + head] += sum; });
      begin = next;
    }
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t head) const { Run(OneLane(), row, head); }

  Edges edges;
  int64_t lists;  // How many belong to edge types. The lists of self-connections follow them.
  const int64_t* run_starts;
  const int32_t* list_destinations;
  Matrix gradient;
  Matrix out;
};

}  // namespace cleave
