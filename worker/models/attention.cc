// GAT. A head's score of a row x is a . (W x), which is (W^T a) . x. With the attention vectors
// folded through W like this, no source row is ever projected: each head sums the input rows under
// its attention, and only those sums are multiplied by W.

#include "worker/models/convolution.h"

namespace cleave {
namespace {

class Attention final : public Convolution {
 public:
  Attention(const LayerSetup& setup, int64_t heads, Heads combination)
      : device_(setup.device),
        parameters_(setup.parameters),
        in_width_(setup.in_width),
        heads_(heads),
        averaged_(combination == Heads::kAveraged),
        head_width_(averaged_ ? setup.out_width : setup.out_width / heads),
        weights_(parameters_.Add(heads * head_width_, in_width_)),
        vectors_(parameters_.Add(2 * heads, head_width_)),
        buffers_(device_.stream()) {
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

  void Forward(const Fragment& fragment, const LayerInput& in, Pass pass, Matrix out,
               const Epilogue& epilogue) override {
    Score(in.messages, fragment.source_count());
    attention_ = Shape(buffers_.attention, fragment.sources.size(), heads_);
    const Edges edges = Edges::Of(fragment);
    device_.Run(EdgeSoftmax{edges, fragment.destinations, {scores_}, attention_});

    ForEachTile(device_, fragment.destinations, pass, buffers_.sums, heads_ * in_width_,
                [&](int64_t first, Matrix sums) {
                  const Matrix tile = out.Rows(first, sums.rows);
                  Chain chain = {Aggregate{
                      edges.From(first), {attention_.data, heads_}, SourceRows::Of(in_), sums}};
                  for (int64_t head = 0; head < heads_; ++head) {
                    chain.emplace_back(Multiply{HeadSums(sums, head), Transposed(HeadWeights(head)),
                                                HeadOutput(tile, head), HeadScale(),
                                                averaged_ && head > 0});
                  }
                  epilogue(first, tile, chain);
                  device_.RunChain(chain);
                });
  }

  Chain Backward(const Fragment& fragment, Chain chain, Matrix out_gradient,
                 const Matrix* message_gradient) override {
    const int64_t destinations = fragment.destinations;
    const Matrix sums{buffers_.sums.data(), destinations, heads_ * in_width_, heads_ * in_width_};
    const Matrix& sums_gradient = sums;
    for (int64_t head = 0; head < heads_; ++head) {
      const Matrix gradient = HeadOutput(out_gradient, head);
      chain.emplace_back(
          SumProducts{gradient, HeadSums(sums, head), HeadGradient(head), HeadScale()});
      chain.emplace_back(
          Multiply{gradient, HeadWeights(head), HeadSums(sums_gradient, head), HeadScale()});
    }
    const Edges edges = Edges::Of(fragment);
    const Matrix edge_gradient = Shape(buffers_.edge_gradient, attention_.rows, heads_);
    chain.emplace_back(EdgeDot{edges, SourceRows::Of(in_), sums_gradient, edge_gradient});
    chain.emplace_back(
        EdgeSoftmaxBackward{edges, destinations, {scores_}, attention_, edge_gradient});
    device_.RunChain(chain);

    const Matrix& scores_gradient = scores_;
    const Matrix folded_gradient = Shape(buffers_.folded_gradient, folded_.rows, in_width_);
    device_.Run(Fill{0, folded_gradient});
    chain = {SumEdgeEnds{edges, destinations, edge_gradient, scores_gradient},
             SumProducts{scores_gradient, in_, folded_gradient}};
    if (message_gradient != nullptr) {
      chain.emplace_back(
          AggregateBackward{edges, {attention_.data, heads_}, sums_gradient, *message_gradient});
      chain.emplace_back(Multiply{scores_gradient, folded_, *message_gradient, 1, /*add=*/true});
    }
    device_.RunChain(chain);
    for (int64_t head = 0; head < heads_; ++head) {
      const Matrix gradient = BothEnds(folded_gradient, head);
      device_.Run(
          SumProducts{BothEnds(parameters_.Weights(vectors_), head), gradient, HeadGradient(head)});
      device_.Run(Multiply{gradient, Transposed(HeadWeights(head)),
                           BothEnds(parameters_.Gradient(vectors_), head), 1, /*add=*/true});
    }
    return {};
  }

 private:
  struct Buffers {
    explicit Buffers(const std::shared_ptr<Stream>& stream)
        : in(stream),
          folded(stream),
          folded_gradient(stream),
          scores(stream),
          attention(stream),
          sums(stream),
          edge_gradient(stream) {}

    Array<float> in, folded, folded_gradient, scores, attention, sums, edge_gradient;
  };

  // Sets `in_`, `folded_` and `scores_`.
  void Score(SourceRows in, int64_t count) {
    folded_ = Shape(buffers_.folded, 2 * heads_, in_width_);
    for (int64_t head = 0; head < heads_; ++head) {
      device_.Run(Multiply{BothEnds(parameters_.Weights(vectors_), head), HeadWeights(head),
                           BothEnds(folded_, head)});
    }
    Chain chain;
    in_ = Together(in, 0, count, buffers_.in, chain);
    scores_ = Shape(buffers_.scores, count, 2 * heads_);
    chain.emplace_back(Multiply{in_, Transposed(folded_), scores_});
    device_.RunChain(chain);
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

  // Of the latest forward pass. Backward overwrites the sums and scores with their gradients,
  // each after its last use.
  Buffers buffers_;
  Matrix in_, folded_, scores_, attention_;
};

}  // namespace

std::unique_ptr<Convolution> MakeAttention(const LayerSetup& setup, int64_t heads,
                                           Heads combination) {
  return std::make_unique<Attention>(setup, heads, combination);
}

}  // namespace cleave
