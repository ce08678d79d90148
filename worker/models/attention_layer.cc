// GAT. A head's score of a row x is a . (W x), which is (W^T a) . x. With the attention vectors
// folded through W like this, no source row is ever projected: each head sums the input rows under
// its attention, and only those sums are multiplied by W.

#include "worker/models/layer.h"

namespace cleave {
namespace {

class AttentionLayer final : public Layer {
 public:
  AttentionLayer(const LayerSetup& setup, int64_t heads, Heads combination)
      : device_(setup.device),
        parameters_(setup.parameters),
        in_width_(setup.in_width),
        heads_(heads),
        averaged_(combination == Heads::kAveraged),
        head_width_(averaged_ ? setup.out_width : setup.out_width / heads),
        weights_(parameters_.Add(heads * head_width_, in_width_)),
        vectors_(parameters_.Add(2 * heads, head_width_)),
        buffers_(device_.memory()) {
    bias_ = parameters_.Add(1, setup.out_width);
    const std::string& prefix = setup.prefix;
    parameters_.Name(weights_, prefix + "lin.weight", {weights_.rows, in_width_},
                     GlorotBound(weights_.rows, in_width_));
    const double bound = GlorotBound(heads, head_width_);
    parameters_.Name(vectors_.Rows(0, heads), prefix + "att_src", {1, heads, head_width_}, bound);
    parameters_.Name(vectors_.Rows(heads, heads), prefix + "att_dst", {1, heads, head_width_},
                     bound);
    parameters_.Name(bias_, prefix + "bias", {setup.out_width}, 0);
  }

  void Forward(const Fragment& fragment, SourceRows in, Pass pass, Matrix out) override {
    in_ = Contiguous(in, fragment.source_count());
    folded_ = Shape(buffers_.folded, 2 * heads_, in_width_);
    for (int64_t head = 0; head < heads_; ++head) {
      device_.Multiply(BothEnds(parameters_.Weights(vectors_), head), HeadWeights(head),
                       BothEnds(folded_, head));
    }
    scores_ = Shape(buffers_.scores, in_.rows, 2 * heads_);
    device_.Multiply(in_, Transposed(folded_), scores_);
    attention_ = Shape(buffers_.attention, fragment.sources.size(), heads_);
    const Edges edges = Edges::Of(fragment);
    device_.Run(EdgeSoftmax{edges, fragment.destinations, {scores_}, attention_});

    ForEachTile(fragment, pass, buffers_.sums, heads_ * in_width_, [&](int64_t first, Matrix sums) {
      device_.Run(
          Aggregate{edges.From(first), {attention_.data, heads_}, SourceRows::Of(in_), sums});
      for (int64_t head = 0; head < heads_; ++head) {
        const auto product = averaged_ && head > 0 ? &Device::MultiplyAdd : &Device::Multiply;
        (device_.*product)(HeadSums(sums, head), Transposed(HeadWeights(head)),
                           HeadOutput(out.Rows(first, sums.rows), head), HeadScale());
      }
    });
  }

  void Backward(const Fragment& fragment, Matrix out_gradient, const Matrix* in_gradient) override {
    const int64_t width = heads_ * in_width_;
    const Matrix sums{buffers_.sums.data(), fragment.destinations, width, width};
    const Matrix& sums_gradient = sums;
    for (int64_t head = 0; head < heads_; ++head) {
      const Matrix gradient = HeadOutput(out_gradient, head);
      device_.Multiply(Transposed(gradient), HeadSums(sums, head), HeadGradient(head), HeadScale());
      device_.Multiply(gradient, HeadWeights(head), HeadSums(sums_gradient, head), HeadScale());
    }

    const Edges edges = Edges::Of(fragment);
    const int64_t destinations = fragment.destinations;
    const Matrix edge_gradient = Shape(buffers_.edge_gradient, attention_.rows, heads_);
    device_.Run(EdgeDot{edges, SourceRows::Of(in_), sums_gradient, edge_gradient});
    device_.Run(EdgeSoftmaxBackward{edges, destinations, {scores_}, attention_, edge_gradient});
    const Matrix& scores_gradient = scores_;
    device_.Run(SumEdgeEnds{edges, destinations, edge_gradient, scores_gradient});

    if (in_gradient != nullptr) {
      device_.Run(AggregateBackward{edges, {attention_.data, heads_}, sums_gradient, *in_gradient});
      device_.MultiplyAdd(scores_gradient, folded_, *in_gradient);
    }
    const Matrix& folded_gradient = folded_;
    device_.Multiply(Transposed(scores_gradient), in_, folded_gradient);
    for (int64_t head = 0; head < heads_; ++head) {
      const Matrix gradient = BothEnds(folded_gradient, head);
      device_.MultiplyAdd(Transposed(BothEnds(parameters_.Weights(vectors_), head)), gradient,
                          HeadGradient(head));
      device_.Multiply(gradient, Transposed(HeadWeights(head)),
                       BothEnds(parameters_.Gradient(vectors_), head));
    }
  }

 private:
  struct Buffers {
    explicit Buffers(const std::shared_ptr<Memory>& memory)
        : in(memory),
          folded(memory),
          scores(memory),
          attention(memory),
          sums(memory),
          edge_gradient(memory) {}

    Array<float> in, folded, scores, attention, sums, edge_gradient;
  };

  // Scoring is a matrix product, which cannot read rows through an index.
  Matrix Contiguous(SourceRows in, int64_t count) {
    if (in.index == nullptr && in.local_count == count) {
      return {const_cast<float*>(in.local), count, in_width_, in_width_};
    }
    const Matrix copy = Shape(buffers_.in, count, in_width_);
    device_.Run(GatherRows{in, nullptr, 0, copy});
    return copy;
  }

  // A head's two rows of a matrix that has the heads as sources, then the heads as destinations.
  Matrix BothEnds(Matrix matrix, int64_t head) const {
    return {matrix[head], 2, matrix.columns, heads_ * matrix.stride};
  }
  Matrix HeadWeights(int64_t head) {
    return parameters_.Weights(weights_.Rows(head * head_width_, head_width_));
  }
  Matrix HeadGradient(int64_t head) {
    return parameters_.Gradient(weights_.Rows(head * head_width_, head_width_));
  }
  Matrix HeadSums(Matrix sums, int64_t head) const {
    return sums.Columns(head * in_width_, in_width_);
  }
  Matrix HeadOutput(Matrix out, int64_t head) const {
    return averaged_ ? out : out.Columns(head * head_width_, head_width_);
  }
  float HeadScale() const { return averaged_ ? 1 / static_cast<float>(heads_) : 1; }

  Device& device_;
  Parameters& parameters_;
  const int64_t in_width_;
  const int64_t heads_;
  const bool averaged_;
  const int64_t head_width_;
  const Parameters::Block weights_;
  const Parameters::Block vectors_;

  // Of the latest forward pass. Backward overwrites the sums, scores and folded vectors with their
  // gradients, each after its last use.
  Buffers buffers_;
  Matrix in_, folded_, scores_, attention_;
};

}  // namespace

std::unique_ptr<Layer> MakeGatLayer(const LayerSetup& setup, int64_t heads, Heads combination) {
  return std::make_unique<AttentionLayer>(setup, heads, combination);
}

}  // namespace cleave
