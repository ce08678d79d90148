#include "worker/models/relation_attention.h"

namespace cleave {

RelationAttention::RelationAttention(const LayerSetup& setup, const ModelOptions& model,
                                     RelationWeights& weights)
    : device_(setup.device),
      parameters_(setup.parameters),
      weights_(weights),
      relations_(std::ssize(model.source_types)),
      heads_(model.heads),
      vectors_(parameters_.Add(2 * heads_, weights.columns())),
      in_buffer_(device_.stream()),
      folded_buffer_(device_.stream()),
      folded_gradient_(device_.stream()),
      scores_buffer_(device_.stream()),
      attention_buffer_(device_.stream()),
      edge_gradient_(device_.stream()),
      run_starts_(device_.stream()) {
  const double bound = GlorotBound(heads_, vectors_.columns);
  for (int64_t first = 0; const char* name : {"att_src", "att_dst"}) {
    parameters_.Name(vectors_.Rows(first, heads_), setup.prefix + name, {heads_, vectors_.columns},
                     bound);
    first += heads_;
  }
}

EdgeWeights RelationAttention::Forward(const Fragment& fragment, SourceRows in) {
  folded_ = Shape(folded_buffer_, 2 * heads_ * relations_, in.width);
  for (int64_t run = 0; run < relations_; ++run) {
    device_.Run(Multiply{parameters_.Weights(vectors_), Transposed(weights_.Of(run)),
                         RowsOf(folded_, run)});
  }
  Chain chain;
  in_ = Together(in, 0, fragment.source_count(), in_buffer_, chain);
  scores_ = Shape(scores_buffer_, in_.rows, folded_.rows);
  chain.emplace_back(Multiply{in_, Transposed(folded_), scores_});
  device_.RunChain(chain);

  attention_ = Shape(attention_buffer_, fragment.sources.size(), heads_);
  for (int64_t run = 0; run < relations_; ++run) {
    device_.Run(EdgeSoftmax{Edges::Of(fragment).From(fragment.run_starts[run]),
                            fragment.RunSize(run), ScoresOf(fragment, run), attention_});
  }
  device_.Run(
      Fill{1, attention_.Rows(attention_.rows - fragment.destinations, fragment.destinations)});
  return {attention_.data, heads_};
}

void RelationAttention::Backward(const Fragment& fragment, Matrix sums_gradient,
                                 const Matrix* message_gradient) {
  const Edges edges = Edges::Of(fragment);
  const int64_t lists = fragment.run_starts[relations_];
  const Matrix edge_gradient = Shape(edge_gradient_, attention_.rows, heads_);
  device_.Run(EdgeDot{edges, SourceRows::Of(in_), sums_gradient.Rows(0, lists), edge_gradient});
  for (int64_t run = 0; run < relations_; ++run) {
    device_.Run(EdgeSoftmaxBackward{edges.From(fragment.run_starts[run]), fragment.RunSize(run),
                                    ScoresOf(fragment, run), attention_, edge_gradient});
  }

  const Matrix& scores_gradient = scores_;
  const Matrix folded_gradient = Shape(folded_gradient_, folded_.rows, folded_.columns);
  run_starts_.Assign(fragment.run_starts);
  device_.Run(Fill{0, scores_gradient});
  device_.Run(Fill{0, folded_gradient});
  device_.Run(SumRelationEnds{edges, lists, run_starts_.data(), fragment.list_destinations.data(),
                              edge_gradient, scores_gradient});
  device_.Run(SumProducts{scores_gradient, in_, folded_gradient});
  if (message_gradient != nullptr) {
    device_.Run(Multiply{scores_gradient, folded_, *message_gradient, 1, /*add=*/true});
  }
  for (int64_t run = 0; run < relations_; ++run) {
    const Matrix own = RowsOf(folded_gradient, run);
    device_.Run(SumProducts{own, parameters_.Weights(vectors_), weights_.GradientOf(run)});
    device_.Run(Multiply{own, weights_.Of(run), parameters_.Gradient(vectors_), 1, /*add=*/true});
  }
}

}  // namespace cleave
