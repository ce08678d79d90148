// A mean, sum or maximum of the messages, then one GEMM. With the update "concat", a vertex's own
// row lies beside that aggregate and lin_r beside lin_l, so that one GEMM serves both.

#include <optional>

#include "worker/models/convolution.h"
#include "worker/models/edge_messages.h"

namespace cleave {
namespace {

class Aggregation final : public Convolution {
 public:
  Aggregation(const LayerSetup& setup, const FusedStages& stages, OperationRecorder& recorder)
      : device_(setup.device),
        parameters_(setup.parameters),
        recorder_(recorder),
        stages_(stages),
        in_width_(setup.in_width()) {
    const bool linear = stages.update == FusedStages::Update::kLinear;
    const std::string name = stages.linear_name();
    weights_ = setup.BlockOf(linear ? "lin.weight" : name + "weight");
    bias_ = setup.BlockOf(linear ? "bias" : name + "bias");
    if (concatenates()) weights_.columns += setup.BlockOf("lin_r.weight").columns;
    if (adds_own_row()) epsilon_ = setup.BlockOf("eps");
    if (setup.model.edge_width == 0) return;
    edges_.emplace(setup, /*heads=*/0, recorder);
    edge_weights_ = setup.BlockOf("lin_edge.weight");
  }

  int64_t BeginForward(const Fragment& /*fragment*/, const LayerInput& in, Pass pass,
                       const DropoutMasks& /*masks*/, Matrix out) override {
    const int64_t tile_rows = RowsPerTile(device_, pass, out.rows, weights_.columns);
    aggregated_ = Shape(aggregated_buffer_, tile_rows, weights_.columns);
    if (edges_) edges_->Begin(in.edges, tile_rows);
    return tile_rows;
  }

  void ForwardTile(const Fragment& fragment, const LayerInput& in, int64_t first,
                   Matrix tile) override {
    const Matrix weights = parameters_.Weights(weights_);
    const Matrix both = aggregated_.Rows(0, tile.rows);
    // Transformed messages have been through the GEMM, so they go straight into the output.
    const Matrix neighbors = in.transformed ? tile : NeighborColumns(both);
    AggregateMessages(fragment, first, in.messages, neighbors);
    if (adds_own_row()) {
      recorder_.Add(AddOwnRows{in.transformed ? in.messages : in.own, first, Epsilon(), neighbors});
    } else if (concatenates()) {
      recorder_.Add(GatherRows{in.own, nullptr, first, OwnColumns(both)});
    }
    if (!in.transformed) {
      recorder_.Add(MatMul{both, Transposed(weights), tile});
    } else if (concatenates()) {
      recorder_.Add(
          MatMul{OwnColumns(both), Transposed(OwnColumns(weights)), tile, 1, /*add=*/true});
    }
    if (edges_) AddEdgeMessages(fragment, first, tile);
  }

  void Backward(const Fragment& fragment, Matrix out_gradient,
                const Matrix* message_gradient) override {
    const Matrix& aggregated_gradient = aggregated_;
    recorder_.Add(SumOuterProducts{out_gradient, aggregated_, parameters_.Gradient(weights_)});
    if (edges_) {
      recorder_.Add(
          SumOuterProducts{out_gradient, edges_->sums(), parameters_.Gradient(edge_weights_)});
    }
    if (message_gradient != nullptr) {
      recorder_.Add(MatMul{out_gradient, parameters_.Weights(weights_), aggregated_gradient});
    }
    // From here on a row is a source's, and reads the rows of all its destinations.
    recorder_.Flush();
    if (message_gradient == nullptr) return;

    const Edges edges = Edges::Of(fragment);
    const Matrix neighbors = NeighborColumns(aggregated_gradient);
    if (stages_.takes_maximum()) {
      recorder_.Add(AggregateMaxBackward{edges, argmax_.data(), neighbors, *message_gradient});
    } else {
      recorder_.Add(AggregateBackward{edges, WeightsOf(fragment), neighbors, *message_gradient});
    }
  }

  void AddOwnGradient(Matrix destinations) override {
    const Matrix& aggregated_gradient = aggregated_;
    if (concatenates()) {
      recorder_.Add(AddRows{OwnColumns(aggregated_gradient), nullptr, destinations});
    } else if (adds_own_row()) {
      recorder_.Add(AddOwnRows{SourceRows::Of(aggregated_gradient), 0, Epsilon(), destinations});
    }
  }

  ParameterBlock bias() const override { return bias_; }
  ParameterBlock message_weights() const override {
    // A maximum does not commute with a linear map.
    return stages_.takes_maximum() ? ParameterBlock() : weights_.Columns(0, in_width_);
  }

 private:
  bool concatenates() const { return stages_.update == FusedStages::Update::kConcat; }
  bool adds_own_row() const { return stages_.update == FusedStages::Update::kMlp; }

  void AggregateMessages(const Fragment& fragment, int64_t first, SourceRows messages, Matrix out) {
    const Edges edges = Edges::Of(fragment).From(first);
    if (stages_.takes_maximum()) {
      recorder_.Add(AggregateMax{edges, messages, out, argmax_.Resize(out.rows * out.columns)});
    } else {
      recorder_.Add(Aggregate{edges, WeightsOf(fragment), messages, out});
    }
  }

  void AddEdgeMessages(const Fragment& fragment, int64_t first, Matrix tile) {
    const Matrix sums = edges_->sums().Rows(0, tile.rows);
    if (stages_.takes_maximum()) {
      edges_->TakeMaximum(fragment, first, sums);
    } else {
      edges_->Sum(fragment, first, WeightsOf(fragment), sums);
    }
    recorder_.Add(
        MatMul{sums, Transposed(parameters_.Weights(edge_weights_)), tile, 1, /*add=*/true});
  }

  EdgeWeights WeightsOf(const Fragment& fragment) const {
    return {fragment.weights.data(), 1, stages_.aggregation == FusedStages::Aggregation::kSum};
  }
  Matrix NeighborColumns(Matrix both) const { return both.Columns(0, in_width_); }
  Matrix OwnColumns(Matrix both) const { return both.Columns(in_width_, in_width_); }
  const float* Epsilon() { return parameters_.Weights(epsilon_).data; }

  Device& device_;
  Parameters& parameters_;
  OperationRecorder& recorder_;
  const FusedStages stages_;
  const int64_t in_width_;
  ParameterBlock weights_, bias_, epsilon_, edge_weights_;
  std::optional<EdgeMessages> edges_;

  // The GEMM's input in the latest forward pass. Backward overwrites it with its gradient.
  Matrix aggregated_;
  Array<float> aggregated_buffer_{device_.stream()};
  Array<int32_t> argmax_{device_.stream()};
};

}  // namespace

std::unique_ptr<Convolution> MakeAggregation(const LayerSetup& setup, const FusedStages& stages,
                                             OperationRecorder& recorder) {
  return std::make_unique<Aggregation>(setup, stages, recorder);
}

}  // namespace cleave
