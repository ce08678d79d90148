#pragma once

#include <cstdint>

#include "worker/models/convolution.h"
#include "worker/models/edge_messages.h"
#include "worker/models/relation_weights.h"

namespace cleave {

// RGAT's attention, which is a softmax over a destination's edges of one type. As attention.cc
// derives for GAT, the attention vectors are folded through each type's matrix, so that one GEMM
// scores every row for all types. A run is an edge type, as in Fragment.
//
// The recorder must have no operations pending before a call, and has none after.
class RelationAttention {
 public:
  // All but `setup` must outlive it. `edges` is null without edge features.
  RelationAttention(const LayerSetup& setup, RelationWeights& weights, EdgeMessages* edges,
                    OperationRecorder& recorder);

  // Returns the weight of each edge and head, which is 1 for a destination's connection to itself.
  // What `given` refers to must last until Backward.
  EdgeWeights Forward(const Fragment& fragment, const LayerInput& given);

  // Takes the gradient of the lists' sums. Adds to the weights' gradients, and to that of the
  // messages unless it is null.
  void Backward(const Fragment& fragment, Matrix sums_gradient, const Matrix* message_gradient);

 private:
  // One edge type's rows or columns, of those for every type, end and head.
  Matrix RowsOf(Matrix all, int64_t run) const { return all.Rows(2 * heads_ * run, 2 * heads_); }
  AttentionScores ScoresOf(const Fragment& fragment, int64_t run) const {
    return {scores_.Columns(2 * heads_ * run, 2 * heads_),
            fragment.list_destinations.data() + fragment.run_starts[run], edge_scores_};
  }

  Device& device_;
  Parameters& parameters_;
  RelationWeights& weights_;
  EdgeMessages* const edges_;
  OperationRecorder& recorder_;
  const int64_t relations_;
  const int64_t heads_;
  const ParameterBlock vectors_;  // For each head as a source, and then as a destination.

  // Of the latest forward pass.
  Matrix in_, folded_, scores_, edge_scores_, attention_;

  Array<float> in_buffer_{device_.stream()};
  Array<float> folded_buffer_{device_.stream()};
  Array<float> folded_gradient_{device_.stream()};
  Array<float> scores_buffer_{device_.stream()};
  Array<float> attention_buffer_{device_.stream()};
  Array<float> edge_gradient_{device_.stream()};
  Array<int64_t> run_starts_{device_.stream()};
};

}  // namespace cleave
