// A mean, sum or maximum of the messages, then one matrix product. With the update "concat", a
// vertex's own row lies beside that aggregate, so that both its matrices are one.

#include "worker/models/convolution.h"

namespace cleave {
namespace {

using Aggregation = LayerSpec::Aggregation;
using Update = LayerSpec::Update;

class Pooling final : public Convolution {
 public:
  explicit Pooling(const LayerSetup& setup)
      : device_(setup.device),
        parameters_(setup.parameters),
        spec_(setup.spec),
        in_width_(setup.in_width),
        weights_(parameters_.Add(setup.out_width,
                                 spec_.update == Update::kConcat ? 2 * in_width_ : in_width_)),
        sums_(device_.stream()),
        winners_(device_.stream()) {
    const int64_t in = in_width_;
    const int64_t out = setup.out_width;
    const std::string& prefix = setup.prefix;
    bias_ = parameters_.Add(1, out);
    if (spec_.update == Update::kLinear) {
      parameters_.Name(weights_, prefix + "lin.weight", {out, in}, GlorotBound(out, in));
      parameters_.Name(bias_, prefix + "bias", {out}, 0);
      return;
    }
    const std::string name = prefix + (spec_.update == Update::kConcat ? "lin_l." : "nn.lins.0.");
    parameters_.Name(weights_.Columns(0, in), name + "weight", {out, in}, LinearBound(in));
    parameters_.Name(bias_, name + "bias", {out}, LinearBound(in));
    if (spec_.update == Update::kConcat) {
      parameters_.Name(weights_.Columns(in, in), prefix + "lin_r.weight", {out, in},
                       LinearBound(in));
    } else {
      // GIN's extra weight on a vertex's own row. It is loaded, but has no gradient.
      epsilon_ = parameters_.Add(1, 1);
      parameters_.Name(epsilon_, prefix + "eps", {1}, 0);
    }
  }

  void Forward(const Fragment& fragment, const LayerInput& in, Pass pass, Matrix out,
               const Epilogue& epilogue) override {
    const Matrix weights = parameters_.Weights(weights_);
    ForEachTile(device_, fragment.destinations, pass, sums_, weights.columns,
                [&](int64_t first, Matrix sums) {
                  const Matrix tile = out.Rows(first, sums.rows);
                  const Matrix pooled = in.narrowed ? tile : sums.Columns(0, in_width_);
                  Chain chain = {Pool(fragment, first, in.messages, pooled)};
                  if (spec_.update == Update::kMlp) {
                    chain.emplace_back(
                        AddOwnRows{in.narrowed ? in.messages : in.own, first, Epsilon(), pooled});
                  } else if (spec_.update == Update::kConcat) {
                    chain.emplace_back(GatherRows{in.own, nullptr, first, OwnColumns(sums)});
                  }
                  if (!in.narrowed) {
                    chain.emplace_back(Multiply{sums, Transposed(weights), tile});
                  } else if (spec_.update == Update::kConcat) {
                    chain.emplace_back(Multiply{OwnColumns(sums), Transposed(OwnColumns(weights)),
                                                tile, 1, /*add=*/true});
                  }
                  epilogue(first, tile, chain);
                  device_.RunChain(chain);
                });
  }

  Chain Backward(const Fragment& fragment, Chain chain, Matrix out_gradient,
                 const Matrix* message_gradient) override {
    const Matrix sums = Sums(fragment.destinations);
    const Matrix& sums_gradient = sums;
    chain.emplace_back(SumProducts{out_gradient, sums, parameters_.Gradient(weights_)});
    if (message_gradient != nullptr) {
      chain.emplace_back(Multiply{out_gradient, parameters_.Weights(weights_), sums_gradient});
    }
    device_.RunChain(chain);
    if (message_gradient == nullptr) return {};

    const Matrix pooled = sums_gradient.Columns(0, in_width_);
    if (spec_.aggregation == Aggregation::kMax) {
      return {
          AggregateMaxBackward{Edges::Of(fragment), winners_.data(), pooled, *message_gradient}};
    }
    return {AggregateBackward{Edges::Of(fragment), WeightsOf(fragment), pooled, *message_gradient}};
  }

  void AddOwnGradient(Matrix destinations, Chain& chain) override {
    const Matrix gradient = Sums(destinations.rows);
    if (spec_.update == Update::kConcat) {
      chain.emplace_back(AddRows{OwnColumns(gradient), nullptr, destinations});
    } else if (spec_.update == Update::kMlp) {
      chain.emplace_back(AddOwnRows{SourceRows::Of(gradient), 0, Epsilon(), destinations});
    }
  }

  Matrix MessageWeights() override {
    if (spec_.aggregation == Aggregation::kMax) return {};
    return parameters_.Weights(weights_.Columns(0, in_width_));
  }

 private:
  Operation Pool(const Fragment& fragment, int64_t first, SourceRows messages, Matrix out) {
    const Edges edges = Edges::Of(fragment).From(first);
    if (spec_.aggregation == Aggregation::kMax) {
      return AggregateMax{edges, messages, out, winners_.Resize(out.rows * out.columns)};
    }
    return Aggregate{edges, WeightsOf(fragment), messages, out};
  }

  EdgeWeights WeightsOf(const Fragment& fragment) const {
    return {fragment.weights.data(), 1, spec_.aggregation == Aggregation::kSum};
  }
  Matrix Sums(int64_t rows) { return {sums_.data(), rows, weights_.columns, weights_.columns}; }
  Matrix OwnColumns(Matrix both) const { return both.Columns(in_width_, in_width_); }
  const float* Epsilon() { return parameters_.Weights(epsilon_).data; }

  Device& device_;
  Parameters& parameters_;
  const LayerSpec spec_;
  const int64_t in_width_;
  const Parameters::Block weights_;
  Parameters::Block epsilon_;
  Array<float> sums_;  // Backward overwrites them with their gradient.
  Array<int32_t> winners_;
};

}  // namespace

std::unique_ptr<Convolution> MakePooling(const LayerSetup& setup) {
  return std::make_unique<Pooling>(setup);
}

}  // namespace cleave
