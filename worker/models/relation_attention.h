#pragma once

#include <cstdint>

#include "worker/models/relation_weights.h"

namespace cleave {

// RGAT's attention, which is a softmax over a destination's edges of one type. As in GAT, the
// vectors are folded through each type's matrix, so that one product scores every row for all
// types.
class RelationAttention {
 public:
  // `weights` must outlive it.
  RelationAttention(const LayerSetup& setup, const ModelOptions& model, RelationWeights& weights);

  // Returns the weight of each edge and head, which is 1 for a root's. Both it and `in` must last
  // until Backward.
  EdgeWeights Forward(const Fragment& fragment, SourceRows in);

  // Takes the gradient of the lists' sums. Adds to the weights' gradients, and to that of the
  // messages unless it is null.
  void Backward(const Fragment& fragment, Matrix sums_gradient, const Matrix* message_gradient);

 private:
  // One edge type's rows or columns, of those for every type, end and head.
  Matrix RowsOf(Matrix all, int64_t run) const { return all.Rows(2 * heads_ * run, 2 * heads_); }
  AttentionScores ScoresOf(const Fragment& fragment, int64_t run) const {
    return {scores_.Columns(2 * heads_ * run, 2 * heads_),
            fragment.list_destinations.data() + fragment.run_starts[run]};
  }

  Device& device_;
  Parameters& parameters_;
  RelationWeights& weights_;
  const int64_t relations_;
  const int64_t heads_;
  const Parameters::Block vectors_;  // For each head as a source, and then as a destination.

  // Of the latest forward pass.
  Array<float> in_buffer_, folded_buffer_, folded_gradient_, scores_buffer_, attention_buffer_,
      edge_gradient_;
  Array<int64_t> run_starts_;
  Matrix in_, folded_, scores_, attention_;
};

}  // namespace cleave
