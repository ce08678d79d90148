// R-GCN and RGAT. A relational Fragment has a list of edges for each destination and edge type, and
// a run of such lists for each type. Each run is aggregated, multiplied by its own matrix, and
// added to its destinations. So the work grows with the edge types that a vertex has, not with all
// that the graph has.

#include <algorithm>
#include <optional>
#include <vector>

#include "worker/models/convolution.h"
#include "worker/models/edge_messages.h"
#include "worker/models/relation_attention.h"
#include "worker/models/relation_weights.h"

namespace cleave {
namespace {

// For each run, how wide its sources' rows are without their padding. Only the input layer's rows
// differ by vertex type.
std::vector<int64_t> SourceWidthsByRun(const LayerSetup& setup) {
  const ModelOptions& model = setup.model;
  std::vector<int64_t> widths;
  widths.reserve(model.source_types.size() + model.input_widths.size());
  for (const int32_t type : model.source_types) widths.push_back(model.input_widths[type]);
  widths.insert(widths.end(), model.input_widths.begin(), model.input_widths.end());
  if (setup.index > 0 || model.input_layer) std::ranges::fill(widths, setup.in_width());
  return widths;
}

class Relational final : public Convolution {
 public:
  Relational(const LayerSetup& setup, const FusedStages& stages, OperationRecorder& recorder)
      : device_(setup.device),
        parameters_(setup.parameters),
        relations_(std::ssize(setup.model.source_types)),
        recorder_(recorder),
        in_width_(setup.in_width()),
        widths_(SourceWidthsByRun(setup)),
        bias_(setup.BlockOf("bias")),
        weights_(setup),
        heads_(setup, stages.attends() ? setup.model.heads : 1, weights_.columns()) {
    if (setup.model.edge_width > 0) {
      edges_.emplace(setup, stages.attends() ? heads_.count : 0, recorder);
      edge_matrices_ = setup.BlockOf("edge_weight");
    }
    if (stages.attends())
      attention_.emplace(setup, weights_, edges_ ? &*edges_ : nullptr, recorder);
  }

  // Any run may add to any destination, so no tile of the output is complete before all are.
  int64_t BeginForward(const Fragment& fragment, const LayerInput& in, Pass pass,
                       const DropoutMasks& /*masks*/, Matrix out) override {
    weights_.CombineBases();
    edge_weights_ =
        attention_ ? attention_->Forward(fragment, in) : EdgeWeights{fragment.weights.data()};
    const bool saves_sums = pass == Pass::kTraining;
    const int64_t lists = fragment.list_destinations.size();
    const int64_t width = heads_.count * in_width_;
    const int64_t tile_rows = std::min(lists, ScratchRows(device_, std::max(width, out.columns)));
    sums_ = Shape(sums_buffer_, saves_sums ? lists : tile_rows, width);
    list_outputs_ = Shape(list_outputs_buffer_, tile_rows, out.columns);
    if (edges_) edges_->Begin(in.edges, sums_.rows);
    recorder_.RunAlone(Fill{0, out});
    ForEachTile(fragment, [&](int64_t run, int64_t first, int64_t count) {
      const Matrix sums = sums_.Rows(saves_sums ? first : 0, count);
      const Matrix outputs = list_outputs_.Rows(0, count);
      recorder_.Add(Aggregate{Edges::Of(fragment).From(first), edge_weights_, in.messages, sums});
      for (int64_t head = 0; head < heads_.count; ++head) {
        recorder_.Add(MatMul{HeadSums(sums, run, head), HeadWeights(weights_.Of(run), run, head),
                             heads_.OutputOf(head, outputs), heads_.scale(), heads_.Adds(head)});
      }
      if (HasEdgeFeatures(run)) AddEdgeMessages(fragment, run, first, saves_sums, outputs);
      recorder_.Add(AddRows{outputs, fragment.list_destinations.data() + first, out});
      recorder_.Flush();
    });
    return out.rows;
  }

  void ForwardTile(const Fragment& /*fragment*/, const LayerInput& /*in*/, int64_t /*first*/,
                   Matrix /*tile*/) override {}

  void Backward(const Fragment& fragment, Matrix out_gradient,
                const Matrix* message_gradient) override {
    // From here on a row is a list's, not a destination's.
    recorder_.Flush();
    weights_.BeginGradient();
    const bool needs_sums_gradient = message_gradient != nullptr || attention_;
    ForEachTile(fragment, [&](int64_t run, int64_t first, int64_t count) {
      const Matrix gradient = list_outputs_.Rows(0, count);
      recorder_.Add(GatherRows{SourceRows::Of(out_gradient),
                               fragment.list_destinations.data() + first, 0, gradient});
      MatMulBackward(run, gradient, sums_.Rows(first, count), needs_sums_gradient);
      if (HasEdgeFeatures(run)) EdgeMessagesBackward(run, first, gradient);
      recorder_.Flush();
    });
    const Matrix& sums_gradient = sums_;
    if (message_gradient != nullptr) {
      recorder_.RunAlone(
          AggregateBackward{Edges::Of(fragment), edge_weights_, sums_gradient, *message_gradient});
    }
    if (attention_) attention_->Backward(fragment, sums_gradient, message_gradient);
    weights_.EndGradient();
  }

  ParameterBlock bias() const override { return bias_; }

 private:
  // Calls `body(run, first, count)` for as many lists of one run as `list_outputs_` holds.
  template <typename Body>
  void ForEachTile(const Fragment& fragment, Body body) const {
    const int64_t most = list_outputs_.rows;
    for (int64_t run = 0; run < std::ssize(widths_); ++run) {
      const int64_t end = fragment.run_starts[run + 1];
      for (int64_t first = fragment.run_starts[run]; first < end; first += most) {
        body(run, first, std::min(most, end - first));
      }
    }
  }

  // Adds to the gradient of a run's matrix, and may overwrite `sums` with their gradient. Their
  // padding is zero, which is its gradient too.
  void MatMulBackward(int64_t run, Matrix gradient, Matrix sums, bool needs_sums_gradient) {
    for (int64_t head = 0; head < heads_.count; ++head) {
      const Matrix head_sums = HeadSums(sums, run, head);
      const Matrix head_gradient = heads_.OutputOf(head, gradient);
      recorder_.Add(SumOuterProducts{head_sums, head_gradient,
                                     HeadWeights(weights_.GradientOf(run), run, head),
                                     heads_.scale()});
      if (!needs_sums_gradient) continue;
      recorder_.Add(MatMul{head_gradient, Transposed(HeadWeights(weights_.Of(run), run, head)),
                           head_sums, heads_.scale()});
    }
  }

  // The runs after the edge types' are the roots'.
  bool HasEdgeFeatures(int64_t run) const { return edges_ && run < relations_; }
  ParameterBlock EdgeMatrix(int64_t run, int64_t head) const {
    const int64_t width = edge_matrices_.rows / relations_;
    return edge_matrices_.Rows(run * width, width).Columns(head * heads_.width, heads_.width);
  }

  void AddEdgeMessages(const Fragment& fragment, int64_t run, int64_t first, bool saves_sums,
                       Matrix outputs) {
    const Matrix sums = edges_->sums().Rows(saves_sums ? first : 0, outputs.rows);
    edges_->Sum(fragment, first, edge_weights_, sums);
    for (int64_t head = 0; head < heads_.count; ++head) {
      recorder_.Add(MatMul{edges_->OfHead(sums, head), parameters_.Weights(EdgeMatrix(run, head)),
                           heads_.OutputOf(head, outputs), heads_.scale(), /*add=*/true});
    }
  }

  void EdgeMessagesBackward(int64_t run, int64_t first, Matrix gradient) {
    for (int64_t head = 0; head < heads_.count; ++head) {
      const Matrix sums = edges_->OfHead(edges_->sums().Rows(first, gradient.rows), head);
      const Matrix head_gradient = heads_.OutputOf(head, gradient);
      const ParameterBlock matrix = EdgeMatrix(run, head);
      recorder_.Add(
          SumOuterProducts{sums, head_gradient, parameters_.Gradient(matrix), heads_.scale()});
      if (!attention_) continue;
      recorder_.Add(
          MatMul{head_gradient, Transposed(parameters_.Weights(matrix)), sums, heads_.scale()});
    }
  }

  Matrix HeadSums(Matrix sums, int64_t run, int64_t head) const {
    return sums.Columns(head * in_width_, widths_[run]);
  }
  Matrix HeadWeights(Matrix weights, int64_t run, int64_t head) const {
    return weights.Rows(0, widths_[run]).Columns(head * heads_.width, heads_.width);
  }

  Device& device_;
  Parameters& parameters_;
  const int64_t relations_;
  OperationRecorder& recorder_;
  const int64_t in_width_;
  const std::vector<int64_t> widths_;
  const ParameterBlock bias_;
  RelationWeights weights_;
  const AttentionHeads heads_;    // R-GCN counts as one head.
  ParameterBlock edge_matrices_;  // Features by outputs, one below another by edge type.
  std::optional<EdgeMessages> edges_;
  std::optional<RelationAttention> attention_;

  // Of the latest forward pass.
  EdgeWeights edge_weights_;
  Matrix sums_;          // Each list's aggregated row. Backward overwrites it with its gradient.
  Matrix list_outputs_;  // Scratch for one tile.
  Array<float> sums_buffer_{device_.stream()};
  Array<float> list_outputs_buffer_{device_.stream()};
};

}  // namespace

std::unique_ptr<Convolution> MakeRelational(const LayerSetup& setup, const FusedStages& stages,
                                            OperationRecorder& recorder) {
  return std::make_unique<Relational>(setup, stages, recorder);
}

}  // namespace cleave
