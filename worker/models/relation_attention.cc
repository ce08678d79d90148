#include "worker/models/relation_attention.h"

namespace cleave {

RelationAttention::RelationAttention(const LayerSetup& setup, RelationWeights& weights,
                                     EdgeMessages* edges, OperationRecorder& recorder)
    : device_(setup.device),
      parameters_(setup.parameters),
      weights_(weights),
      edges_(edges),
      recorder_(recorder),
      relations_(std::ssize(setup.model.source_types)),
      heads_(setup.model.heads),
      vectors_(AttentionVectors(setup)) {}

EdgeWeights RelationAttention::Forward(const Fragment& fragment, const LayerInput& given) {
  const SourceRows in = given.messages;
  folded_ = Shape(folded_buffer_, 2 * heads_ * relations_, in.width);
  for (int64_t run = 0; run < relations_; ++run) {
    recorder_.RunAlone(
        MatMul{parameters_.Weights(vectors_), Transposed(weights_.Of(run)), RowsOf(folded_, run)});
  }
  in_ = Contiguous(in, 0, fragment.source_count(), in_buffer_, recorder_);
  scores_ = Shape(scores_buffer_, in_.rows, folded_.rows);
  recorder_.Add(MatMul{in_, Transposed(folded_), scores_});
  recorder_.Flush();
  if (edges_ != nullptr) edge_scores_ = edges_->Score(fragment, given.edges);

  attention_ = Shape(attention_buffer_, fragment.sources.size(), heads_);
  for (int64_t run = 0; run < relations_; ++run) {
    recorder_.RunAlone(EdgeSoftmax{Edges::Of(fragment).From(fragment.run_starts[run]),
                                   fragment.RunSize(run), ScoresOf(fragment, run), attention_});
  }
  recorder_.RunAlone(
      Fill{1, attention_.Rows(attention_.rows - fragment.destinations, fragment.destinations)});
  return {attention_.data, heads_};
}

void RelationAttention::Backward(const Fragment& fragment, Matrix sums_gradient,
                                 const Matrix* message_gradient) {
  const Edges edges = Edges::Of(fragment);
  const int64_t lists = fragment.run_starts[relations_];
  const Matrix edge_gradient = Shape(edge_gradient_, attention_.rows, heads_);
  recorder_.RunAlone(
      EdgeDot{edges, SourceRows::Of(in_), sums_gradient.Rows(0, lists), edge_gradient});
  // The last of the fragment's edges are the destinations' connections to themselves.
  const Matrix of_stored = edge_gradient.Rows(0, edge_gradient.rows - fragment.destinations);
  if (edges_ != nullptr) edges_->AddAttentionGradient(fragment, lists, of_stored);
  for (int64_t run = 0; run < relations_; ++run) {
    recorder_.RunAlone(EdgeSoftmaxBackward{edges.From(fragment.run_starts[run]),
                                           fragment.RunSize(run), ScoresOf(fragment, run),
                                           attention_, edge_gradient});
  }
  if (edges_ != nullptr) edges_->ScoreBackward(of_stored);

  const Matrix& scores_gradient = scores_;
  const Matrix folded_gradient = Shape(folded_gradient_, folded_.rows, folded_.columns);
  const std::span starts(fragment.run_starts);
  device_.stream()->QueueCopyIn(run_starts_.Resize(std::ssize(starts)), starts.data(),
                                starts.size_bytes());
  recorder_.RunAlone(Fill{0, scores_gradient});
  recorder_.RunAlone(Fill{0, folded_gradient});
  recorder_.RunAlone(SumRelationEnds{edges, lists, run_starts_.data(),
                                     fragment.list_destinations.data(), edge_gradient,
                                     scores_gradient});
  recorder_.RunAlone(SumOuterProducts{scores_gradient, in_, folded_gradient});
  if (message_gradient != nullptr) {
    recorder_.RunAlone(MatMul{scores_gradient, folded_, *message_gradient, 1, /*add=*/true});
  }
  for (int64_t run = 0; run < relations_; ++run) {
    const Matrix own = RowsOf(folded_gradient, run);
    recorder_.RunAlone(
        SumOuterProducts{own, parameters_.Weights(vectors_), weights_.GradientOf(run)});
    recorder_.RunAlone(
        MatMul{own, weights_.Of(run), parameters_.Gradient(vectors_), 1, /*add=*/true});
  }
}

}  // namespace cleave
