// GATv2 (Brody et al. 2022), as PyG's GATv2Conv. Its score is not linear in the rows, so unlike GAT
// it must project every source before it can aggregate. gatv2_operations.h has the formulas.

#include <vector>

#include "worker/models/convolution.h"

namespace cleave {
namespace {

// The matrix that takes heads side by side to their mean.
std::vector<float> AveragingMatrix(const AttentionHeads& heads) {
  std::vector<float> matrix(heads.averaged ? heads.count * heads.width * heads.width : 0);
  for (int64_t row = 0; row < std::ssize(matrix) / heads.width; ++row) {
    matrix[row * heads.width + row % heads.width] = heads.scale();
  }
  return matrix;
}

class Gatv2 final : public Convolution {
 public:
  Gatv2(const LayerSetup& setup, OperationRecorder& recorder)
      : device_(setup.device),
        parameters_(setup.parameters),
        recorder_(recorder),
        left_{setup.BlockOf("lin_l.weight"), setup.BlockOf("lin_l.bias")},
        right_{setup.BlockOf("lin_r.weight"), setup.BlockOf("lin_r.bias")},
        vector_(setup.BlockOf("att")),
        bias_(setup.BlockOf("bias")),
        edge_weights_(setup.model.edge_width > 0 ? setup.BlockOf("lin_edge.weight")
                                                 : ParameterBlock()),
        width_(vector_.columns),
        heads_(setup, setup.model.heads, width_),
        averaging_(device_.stream(), AveragingMatrix(heads_)) {}

  int64_t BeginForward(const Fragment& fragment, const LayerInput& in, Pass /*pass*/,
                       const DropoutMasks& /*masks*/, Matrix out) override {
    in_ = Contiguous(in.messages, 0, fragment.source_count(), in_buffer_, recorder_);
    const int64_t edges = fragment.sources.size();
    state_ = {.edges = Edges::Of(fragment),
              .left = Project(left_, in_, left_buffer_),
              .right = Project(right_, in_.Rows(0, out.rows), right_buffer_),
              .by_edge = edge_weights_.rows > 0 ? ProjectEdges(in.edges, edges) : Matrix(),
              .vector = parameters_.Weights(vector_).data,
              .head_width = heads_.width,
              .attention = Shape(attention_, edges, heads_.count)};
    scores_ = {.values = {}, .by_edge = Shape(scores_buffer_, edges, heads_.count)};
    const Matrix sums = heads_.averaged ? Shape(sums_, out.rows, width_) : out;
    recorder_.Add(DynamicScores{state_, scores_.by_edge});
    recorder_.Add(EdgeSoftmax{state_.edges, out.rows, scores_, state_.attention});
    recorder_.Add(Fill{0, sums});
    recorder_.Add(DynamicAggregate{state_, sums});
    if (heads_.averaged) {
      recorder_.Add(MatMul{.left = sums, .right = Averaging(), .out = out, .exact = true});
    }
    recorder_.Flush();
    return out.rows;
  }

  void ForwardTile(const Fragment& /*fragment*/, const LayerInput& /*in*/, int64_t /*first*/,
                   Matrix /*tile*/) override {}

  void Backward(const Fragment& /*fragment*/, Matrix out_gradient,
                const Matrix* message_gradient) override {
    Matrix gradient = out_gradient;
    if (heads_.averaged) {
      gradient = Shape(sums_, out_gradient.rows, width_);
      recorder_.Add(MatMul{
          .left = out_gradient, .right = Transposed(Averaging()), .out = gradient, .exact = true});
    }
    const Matrix score_gradient = BackwardByDestination(gradient);
    const Matrix left_gradient = Shape(left_gradient_, in_.rows, width_);
    recorder_.Add(Fill{0, left_gradient});
    recorder_.Add(DynamicSourceGradient{state_, gradient, score_gradient, left_gradient});
    ProjectBackward(left_, left_gradient);
    if (message_gradient == nullptr) return;
    recorder_.Add(MatMul{left_gradient, parameters_.Weights(left_.weight), *message_gradient});
  }

  void AddOwnGradient(Matrix destinations) override {
    recorder_.Add(MatMul{right_gradient_, parameters_.Weights(right_.weight), destinations, 1,
                         /*add=*/true});
  }

  ParameterBlock bias() const override { return bias_; }

 private:
  struct Projection {
    ParameterBlock weight;
    ParameterBlock bias;
  };

  Matrix Project(const Projection& projection, Matrix rows, Array<float>& buffer) {
    const Matrix out = Shape(buffer, rows.rows, width_);
    recorder_.Add(MatMul{rows, Transposed(parameters_.Weights(projection.weight)), out});
    recorder_.Add(AddBias{parameters_.Weights(projection.bias).data, out});
    recorder_.Flush();
    return out;
  }

  void ProjectBackward(const Projection& projection, Matrix gradient) {
    recorder_.Add(SumRows{gradient, parameters_.Gradient(projection.bias)});
    recorder_.Add(SumOuterProducts{gradient, in_.Rows(0, gradient.rows),
                                   parameters_.Gradient(projection.weight)});
  }

  Matrix ProjectEdges(const EdgeInputs& edges, int64_t count) {
    edge_features_ = Shape(edge_features_buffer_, count, edge_weights_.columns);
    const Matrix out = Shape(by_edge_, count, width_);
    recorder_.Add(GatherRows{edges.Inputs(), edges.rows, 0, edge_features_});
    recorder_.Add(MatMul{edge_features_, Transposed(parameters_.Weights(edge_weights_)), out});
    recorder_.Flush();
    return out;
  }

  // Returns the gradient of each edge's scores.
  Matrix BackwardByDestination(Matrix gradient) {
    const Matrix score_gradient = Shape(score_gradient_, state_.attention.rows, heads_.count);
    const Matrix shares = Shape(vector_shares_, gradient.rows, width_);
    const Matrix edge_gradient = Shape(edge_gradient_, state_.by_edge.rows, width_);
    right_gradient_ = Shape(right_gradient_buffer_, gradient.rows, width_);
    recorder_.Add(DynamicAttentionGradient{state_, gradient, score_gradient});
    recorder_.Add(EdgeSoftmaxBackward{state_.edges, gradient.rows, scores_, state_.attention,
                                      score_gradient});
    recorder_.Add(Fill{0, right_gradient_});
    recorder_.Add(Fill{0, shares});
    recorder_.Add(DynamicDestinationGradient{state_, gradient, score_gradient, right_gradient_,
                                             shares, edge_gradient});
    recorder_.Add(SumRows{shares, parameters_.Gradient(vector_)});
    ProjectBackward(right_, right_gradient_);
    recorder_.Flush();
    if (edge_gradient.rows > 0) {
      recorder_.RunAlone(
          SumOuterProducts{edge_gradient, edge_features_, parameters_.Gradient(edge_weights_)});
    }
    return score_gradient;
  }

  Matrix Averaging() { return Shape(averaging_, width_, heads_.width); }

  Device& device_;
  Parameters& parameters_;
  OperationRecorder& recorder_;
  const Projection left_, right_;  // Of sources, and of destinations.
  const ParameterBlock vector_, bias_, edge_weights_;
  const int64_t width_;  // Of all heads together.
  const AttentionHeads heads_;
  Array<float> averaging_;

  // Of the latest pass.
  Matrix in_, edge_features_, right_gradient_;
  DynamicAttention state_ = {};
  AttentionScores scores_ = {};

  Array<float> in_buffer_{device_.stream()};
  Array<float> left_buffer_{device_.stream()};
  Array<float> right_buffer_{device_.stream()};
  Array<float> edge_features_buffer_{device_.stream()};
  Array<float> by_edge_{device_.stream()};
  Array<float> scores_buffer_{device_.stream()};
  Array<float> attention_{device_.stream()};
  Array<float> sums_{device_.stream()};
  Array<float> score_gradient_{device_.stream()};
  Array<float> left_gradient_{device_.stream()};
  Array<float> right_gradient_buffer_{device_.stream()};
  Array<float> vector_shares_{device_.stream()};
  Array<float> edge_gradient_{device_.stream()};
};

}  // namespace

std::unique_ptr<Convolution> MakeGatv2(const LayerSetup& setup, OperationRecorder& recorder) {
  return std::make_unique<Gatv2>(setup, recorder);
}

}  // namespace cleave
