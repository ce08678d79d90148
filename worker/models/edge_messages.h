#pragma once

#include <cstdint>

#include "worker/models/convolution.h"

namespace cleave {

// The edges' share of a convolution's messages, which is a linear map of their features. As with
// sources' rows, the features are aggregated first and multiplied afterwards, so no row as wide as
// the layer exists for any edge. The convolution multiplies, since it has the weights.
class EdgeMessages {
 public:
  // `recorder` must outlive it. `heads` is 0 without attention.
  EdgeMessages(const LayerSetup& setup, int64_t heads, OperationRecorder& recorder)
      : device_(setup.device),
        parameters_(setup.parameters),
        recorder_(recorder),
        width_(setup.model.edge_width),
        heads_(std::max<int64_t>(heads, 1)),
        vectors_(heads > 0 ? setup.BlockOf("att_edge") : ParameterBlock()) {}

  // Starts a forward pass that keeps the sums of so many lists at a time.
  void Begin(const EdgeInputs& in, int64_t lists) {
    in_ = in;
    sums_ = Shape(sums_buffer_, lists, heads_ * width_);
  }
  // These two record the aggregation of as many lists as `out` has rows, from `first` on.
  void Sum(const Fragment& fragment, int64_t first, EdgeWeights weights, Matrix out) {
    recorder_.Add(
        Aggregate{in_.AsSources(Edges::Of(fragment).From(first)), weights, in_.Inputs(), out});
  }
  void TakeMaximum(const Fragment& fragment, int64_t first, Matrix out) {
    recorder_.Add(AggregateMax{in_.AsSources(Edges::Of(fragment).From(first)), in_.Inputs(), out,
                               argmax_.Resize(out.rows * out.columns)});
  }
  Matrix sums() const { return sums_; }
  Matrix OfHead(Matrix sums, int64_t head) const { return sums.Columns(head * width_, width_); }

  // The rest is for attention, and leaves nothing pending. This gives each edge's own scores.
  Matrix Score(const Fragment& fragment, const EdgeInputs& in) {
    gathered_ = Shape(gathered_buffer_, fragment.sources.size(), width_);
    const Matrix scores = Shape(scores_, gathered_.rows, heads_);
    recorder_.Flush();
    recorder_.Add(GatherRows{in.Inputs(), in.rows, 0, gathered_});
    recorder_.Add(MatMul{gathered_, Transposed(parameters_.Weights(vectors_)), scores});
    recorder_.Flush();
    return scores;
  }

  // Once the first `lists` of sums() hold their gradient, adds what that gives to the gradient of
  // their edges' attention.
  void AddAttentionGradient(const Fragment& fragment, int64_t lists, Matrix attention_gradient) {
    const Matrix own = Shape(attention_gradient_, attention_gradient.rows, heads_);
    recorder_.RunAlone(
        EdgeDot{in_.AsSources(Edges::Of(fragment)), in_.Inputs(), sums_.Rows(0, lists), own});
    recorder_.RunAlone(AddRows{own, nullptr, attention_gradient});
  }

  // Takes the gradient of the first edges' scores.
  void ScoreBackward(Matrix gradient) {
    recorder_.RunAlone(SumOuterProducts{gradient, gathered_.Rows(0, gradient.rows),
                                        parameters_.Gradient(vectors_)});
  }

 private:
  Device& device_;
  Parameters& parameters_;
  OperationRecorder& recorder_;
  const int64_t width_;
  const int64_t heads_;
  const ParameterBlock vectors_;

  // Of the latest forward pass.
  EdgeInputs in_;
  Matrix sums_, gathered_;
  Array<float> sums_buffer_{device_.stream()};
  Array<float> gathered_buffer_{device_.stream()};
  Array<float> scores_{device_.stream()};
  Array<float> attention_gradient_{device_.stream()};
  Array<int32_t> argmax_{device_.stream()};
};

}  // namespace cleave
