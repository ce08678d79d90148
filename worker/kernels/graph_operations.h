#pragma once

// The kernels that follow edges or row lists. Each is its arguments and the logic of one element,
// for `rows()` by `columns()` elements that may run in any order or at once. CUDA runs this very
// logic; the CPU replaces the busiest with SIMD loops.

#include <cmath>
#include <cstdint>

#include "common/graph/batch.h"
#include "common/graph/lower_bound.h"
#include "common/graph/precision.h"
#include "common/device/tiered_bytes.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// A fragment's edges, as a kernel takes them.
struct Edges {
  static Edges Of(const Fragment& fragment) {
    return {fragment.offsets.data(), fragment.sources.data(), fragment.out_offsets.data(),
            fragment.out_edges.data(), fragment.out_destinations.data()};
  }

  // The same edges, with destination `first` as destination 0.
  Edges From(int64_t first) const { return {offsets + first, sources, nullptr, nullptr, nullptr}; }

  const int64_t* offsets;
  const int32_t* sources;
  const int64_t* out_offsets;
  const int64_t* out_edges;
  const int32_t* out_destinations;
};

// A weight for each edge and head. Without any, a destination takes its edges' mean or sum.
struct EdgeWeights {
  CLEAVE_HOST_DEVICE float Of(const Edges& edges, int64_t destination, int64_t edge,
                              int64_t head) const {
    if (values != nullptr) return values[edge * heads + head];
    if (sums) return 1;
    return 1 / static_cast<float>(edges.offsets[destination + 1] - edges.offsets[destination]);
  }

  const float* values = nullptr;
  int64_t heads = 1;
  bool sums = false;
};

// out[i] is the stored row list[i], as float32. Only the CPU's loop can read from a file.
struct LoadRows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE int64_t row_bytes() const { return out.columns * BytesOf(precision); }
  CLEAVE_HOST_DEVICE int64_t Offset(int64_t row) const {
    return (slots != nullptr ? slots[list[row]] : list[row]) * row_bytes();
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const std::byte* values = stored.At(Offset(row), row_bytes());
    if (precision == Precision::kFp32) {
      out[row][column] = reinterpret_cast<const float*>(values)[column];
      return;
    }
    const uint16_t bits = reinterpret_cast<const uint16_t*>(values)[column];
    out[row][column] = precision == Precision::kFp16 ? WidenFp16(bits) : WidenBf16(bits);
  }

  TieredView stored;
  Precision precision;
  const int32_t* slots;  // Where each row is stored. Null if in its own place.
  const int32_t* list;
  Matrix out;
};

// out[i] = from[list[i]], or from[first + i] without a list.
struct GatherRows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE const float* Input(int64_t row) const {
    return from[list != nullptr ? list[row] : static_cast<int32_t>(first + row)];
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[row][column] = Input(row)[column];
  }

  SourceRows from;
  const int32_t* list;
  int64_t first;
  Matrix out;
};

// out[list[i]] += from[i], or out[i] without a list. A list has no repeats.
struct AddRows {
  int64_t rows() const { return from.rows; }
  int64_t columns() const { return from.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[list != nullptr ? list[row] : row][column] += from[row][column];
  }

  Matrix from;
  const int32_t* list;
  Matrix out;
};

// out[i] += (1 + *extra) * from[first + i]. A null `extra` is 0.
struct AddOwnRows {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[row][column] +=
        (extra != nullptr ? 1 + *extra : 1) * from[static_cast<int32_t>(first + row)][column];
  }

  SourceRows from;
  int64_t first;
  const float* extra;
  Matrix out;
};

// Gathers and sums: out[v] has, for each head in turn, the weighted sum of v's sources' rows.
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
    winners[destination * out.columns + column] = winner;
  }

  Edges edges;
  SourceRows from;
  Matrix out;
  // For each value of `out`, the place among v's edges of the first that had it. No layout changes
  // that order.
  int32_t* winners;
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
      if (winners[destination * out.columns + column] == place)
        sum += gradient[destination][column];
    }
    out[source][column] = sum;
  }

  Edges edges;
  const int32_t* winners;
  Matrix gradient;
  Matrix out;
};

// The gradient of Aggregate's weights, edges by heads, given that of its output.
struct EdgeDot {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return out.columns; }
  // The terms of one edge's product from `first` on, `step` apart.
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
  const int32_t* list_destinations = nullptr;  // If a destination may have several lists of edges.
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

// The same for a relational fragment, whose scores have two columns for each head and edge type.
// It adds to `out`.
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
  int64_t lists;  // Those of the edge types.
  const int64_t* run_starts;
  const int32_t* list_destinations;
  Matrix gradient;
  Matrix out;
};

}  // namespace cleave
