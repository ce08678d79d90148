// GAT. A head's score of a row x is a . (W x), which is (W^T a) . x. With the attention vectors
// folded through W like this, no source row is ever projected: each head sums the input rows under
// its attention, and only those sums are multiplied by W.

#include <optional>

#include "worker/models/convolution.h"
#include "worker/models/edge_messages.h"

namespace cleave {
namespace {

class Attention final : public Convolution {
 public:
  Attention(const LayerSetup& setup, OperationRecorder& recorder)
      : device_(setup.device),
        parameters_(setup.parameters),
        recorder_(recorder),
        in_width_(setup.in_width()),
        weights_(setup.BlockOf("lin.weight")),
        vectors_(AttentionVectors(setup)),
        bias_(setup.BlockOf("bias")),
        heads_(setup, setup.model.heads, weights_.rows) {
    if (setup.model.edge_width == 0) return;
    edges_.emplace(setup, heads_.count, recorder);
    edge_weights_ = setup.BlockOf("lin_edge.weight");
  }

  int64_t BeginForward(const Fragment& fragment, const LayerInput& in, Pass pass,
                       const DropoutMasks& /*masks*/, Matrix out) override {
    FoldVectors();
    in_ = Contiguous(in.messages, 0, fragment.source_count(), in_buffer_, recorder_);
    scores_ = Shape(scores_buffer_, in_.rows, folded_.rows);
    recorder_.Add(MatMul{in_, Transposed(folded_), scores_});
    recorder_.Flush();
    if (edges_) edge_scores_ = edges_->Score(fragment, in.edges);

    attention_ = Shape(attention_buffer_, fragment.sources.size(), heads_.count);
    recorder_.RunAlone(
        EdgeSoftmax{Edges::Of(fragment), fragment.destinations, Scores(), attention_});
    const int64_t width = heads_.count * in_width_;
    sums_ = Shape(sums_buffer_, RowsPerTile(device_, pass, out.rows, width), width);
    if (edges_) edges_->Begin(in.edges, sums_.rows);
    return sums_.rows;
  }

  void ForwardTile(const Fragment& fragment, const LayerInput& /*in*/, int64_t first,
                   Matrix tile) override {
    const Matrix sums = sums_.Rows(0, tile.rows);
    recorder_.Add(
        Aggregate{Edges::Of(fragment).From(first), AsEdgeWeights(), SourceRows::Of(in_), sums});
    for (int64_t head = 0; head < heads_.count; ++head) {
      recorder_.Add(MatMul{HeadSums(sums, head), Transposed(HeadWeights(head)),
                           heads_.OutputOf(head, tile), heads_.scale(), heads_.Adds(head)});
    }
    if (!edges_) return;
    const Matrix edge_sums = edges_->sums().Rows(0, tile.rows);
    edges_->Sum(fragment, first, AsEdgeWeights(), edge_sums);
    for (int64_t head = 0; head < heads_.count; ++head) {
      recorder_.Add(MatMul{edges_->OfHead(edge_sums, head),
                           Transposed(parameters_.Weights(OfHead(edge_weights_, head))),
                           heads_.OutputOf(head, tile), heads_.scale(), /*add=*/true});
    }
  }

  void Backward(const Fragment& fragment, Matrix out_gradient,
                const Matrix* message_gradient) override {
    const Matrix edge_gradient = BackwardByDestination(fragment, out_gradient);
    const Matrix folded_gradient = BackwardBySource(fragment, edge_gradient, message_gradient);
    FoldVectorsBackward(folded_gradient);
  }

  ParameterBlock bias() const override { return bias_; }

 private:
  // Sets `folded_` to W^T a, for each head and each end of an edge.
  void FoldVectors() {
    folded_ = Shape(folded_buffer_, vectors_.rows, in_width_);
    for (int64_t head = 0; head < heads_.count; ++head) {
      recorder_.RunAlone(MatMul{BothEnds(parameters_.Weights(vectors_), head), HeadWeights(head),
                                BothEnds(folded_, head)});
    }
  }

  // Through the GEMM and the softmax. Returns the gradient of each edge's score for each head.
  Matrix BackwardByDestination(const Fragment& fragment, Matrix out_gradient) {
    const Matrix& sums_gradient = sums_;
    for (int64_t head = 0; head < heads_.count; ++head) {
      const Matrix gradient = heads_.OutputOf(head, out_gradient);
      recorder_.Add(
          SumOuterProducts{gradient, HeadSums(sums_, head), HeadGradient(head), heads_.scale()});
      recorder_.Add(
          MatMul{gradient, HeadWeights(head), HeadSums(sums_gradient, head), heads_.scale()});
    }
    const Edges edges = Edges::Of(fragment);
    const Matrix edge_gradient = Shape(edge_gradient_, attention_.rows, heads_.count);
    recorder_.Add(EdgeDot{edges, SourceRows::Of(in_), sums_gradient, edge_gradient});
    if (edges_) EdgeMessagesBackward(fragment, out_gradient, edge_gradient);
    recorder_.Add(
        EdgeSoftmaxBackward{edges, fragment.destinations, Scores(), attention_, edge_gradient});
    recorder_.Flush();
    if (edges_) edges_->ScoreBackward(edge_gradient);
    return edge_gradient;
  }

  void EdgeMessagesBackward(const Fragment& fragment, Matrix out_gradient, Matrix edge_gradient) {
    for (int64_t head = 0; head < heads_.count; ++head) {
      const Matrix gradient = heads_.OutputOf(head, out_gradient);
      const Matrix sums = edges_->OfHead(edges_->sums(), head);
      const ParameterBlock weights = OfHead(edge_weights_, head);
      recorder_.Add(
          SumOuterProducts{gradient, sums, parameters_.Gradient(weights), heads_.scale()});
      recorder_.Add(MatMul{gradient, parameters_.Weights(weights), sums, heads_.scale()});
    }
    edges_->AddAttentionGradient(fragment, fragment.destinations, edge_gradient);
  }

  // A source's row has a gradient both as a message and through its scores. Returns that of
  // `folded_`.
  Matrix BackwardBySource(const Fragment& fragment, Matrix edge_gradient,
                          const Matrix* message_gradient) {
    const Edges edges = Edges::Of(fragment);
    const Matrix& sums_gradient = sums_;
    const Matrix& scores_gradient = scores_;
    const Matrix folded_gradient = Shape(folded_gradient_, folded_.rows, in_width_);
    recorder_.RunAlone(Fill{0, folded_gradient});
    recorder_.Add(SumEdgeEnds{edges, fragment.destinations, edge_gradient, scores_gradient});
    recorder_.Add(SumOuterProducts{scores_gradient, in_, folded_gradient});
    if (message_gradient != nullptr) {
      recorder_.Add(AggregateBackward{edges, AsEdgeWeights(), sums_gradient, *message_gradient});
      recorder_.Add(MatMul{scores_gradient, folded_, *message_gradient, 1, /*add=*/true});
    }
    recorder_.Flush();
    return folded_gradient;
  }

  void FoldVectorsBackward(Matrix folded_gradient) {
    for (int64_t head = 0; head < heads_.count; ++head) {
      const Matrix gradient = BothEnds(folded_gradient, head);
      recorder_.RunAlone(SumOuterProducts{BothEnds(parameters_.Weights(vectors_), head), gradient,
                                          HeadGradient(head)});
      recorder_.RunAlone(MatMul{gradient, Transposed(HeadWeights(head)),
                                BothEnds(parameters_.Gradient(vectors_), head), 1, /*add=*/true});
    }
  }

  // A head's two rows of a matrix that has the heads as sources, then the heads as destinations.
  Matrix BothEnds(Matrix matrix, int64_t head) const {
    return {matrix[head], 2, matrix.columns, heads_.count * matrix.stride};
  }
  ParameterBlock OfHead(ParameterBlock weights, int64_t head) const {
    return weights.Rows(head * heads_.width, heads_.width);
  }
  Matrix HeadWeights(int64_t head) { return parameters_.Weights(OfHead(weights_, head)); }
  Matrix HeadGradient(int64_t head) { return parameters_.Gradient(OfHead(weights_, head)); }
  AttentionScores Scores() const { return {scores_, nullptr, edge_scores_}; }
  Matrix HeadSums(Matrix sums, int64_t head) const {
    return sums.Columns(head * in_width_, in_width_);
  }
  EdgeWeights AsEdgeWeights() const { return {attention_.data, heads_.count}; }

  Device& device_;
  Parameters& parameters_;
  OperationRecorder& recorder_;
  const int64_t in_width_;
  const ParameterBlock weights_, vectors_, bias_;
  const AttentionHeads heads_;
  ParameterBlock edge_weights_;
  std::optional<EdgeMessages> edges_;

  // Of the latest forward pass. Backward overwrites the sums and scores with their gradients,
  // each after its last use.
  Matrix in_, folded_, scores_, edge_scores_, attention_, sums_;

  Array<float> in_buffer_{device_.stream()};
  Array<float> folded_buffer_{device_.stream()};
  Array<float> folded_gradient_{device_.stream()};
  Array<float> scores_buffer_{device_.stream()};
  Array<float> attention_buffer_{device_.stream()};
  Array<float> sums_buffer_{device_.stream()};
  Array<float> edge_gradient_{device_.stream()};
};

}  // namespace

std::unique_ptr<Convolution> MakeAttention(const LayerSetup& setup, OperationRecorder& recorder) {
  return std::make_unique<Attention>(setup, recorder);
}

}  // namespace cleave
