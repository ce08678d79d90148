// GraphSAGE and GCN: a sum of neighbours under fixed weights, then one matrix product. GraphSAGE
// puts a vertex's own row beside its neighbours' mean, so that both its matrices are one.

#include "worker/models/layer.h"

namespace cleave {
namespace {

enum class Kind { kSage, kGcn };

class ConvolutionLayer final : public Layer {
 public:
  ConvolutionLayer(const LayerSetup& setup, Kind kind)
      : device_(setup.device),
        parameters_(setup.parameters),
        in_width_(setup.in_width),
        has_root_(kind == Kind::kSage),
        weights_(parameters_.Add(setup.out_width, has_root_ ? 2 * in_width_ : in_width_)),
        sums_(device_.memory()) {
    const int64_t in = in_width_;
    const int64_t out = setup.out_width;
    bias_ = parameters_.Add(1, out);
    if (kind == Kind::kSage) {
      const double bound = 1 / std::sqrt(static_cast<double>(in));
      parameters_.Name(weights_.Columns(0, in), setup.prefix + "lin_l.weight", {out, in}, bound);
      parameters_.Name(bias_, setup.prefix + "lin_l.bias", {out}, bound);
      parameters_.Name(weights_.Columns(in, in), setup.prefix + "lin_r.weight", {out, in}, bound);
    } else {
      parameters_.Name(weights_, setup.prefix + "lin.weight", {out, in}, GlorotBound(out, in));
      parameters_.Name(bias_, setup.prefix + "bias", {out}, 0);
    }
  }

  void Forward(const Fragment& fragment, SourceRows in, Pass pass, Matrix out,
               const Epilogue& epilogue) override {
    ForEachTile(fragment, pass, sums_, weights_.columns, [&](int64_t first, Matrix sums) {
      const Matrix tile = out.Rows(first, sums.rows);
      Chain chain = {Aggregate{Edges::Of(fragment).From(first),
                               {fragment.weights.data()},
                               in,
                               sums.Columns(0, in_width_)}};
      if (has_root_) chain.emplace_back(GatherRows{in, nullptr, first, RootColumns(sums)});
      chain.emplace_back(Multiply{sums, Transposed(parameters_.Weights(weights_)), tile});
      chain.emplace_back(epilogue(first, tile));
      device_.RunChain(chain);
    });
  }

  void Backward(const Fragment& fragment, Chain chain, Matrix out_gradient,
                const Matrix* in_gradient) override {
    const Matrix sums{sums_.data(), fragment.destinations, weights_.columns, weights_.columns};
    const Matrix& sums_gradient = sums;
    chain.emplace_back(SumProducts{out_gradient, sums, parameters_.Gradient(weights_)});
    if (in_gradient != nullptr) {
      chain.emplace_back(Multiply{out_gradient, parameters_.Weights(weights_), sums_gradient});
    }
    device_.RunChain(chain);
    if (in_gradient == nullptr) return;

    chain = {AggregateBackward{Edges::Of(fragment),
                               {fragment.weights.data()},
                               sums_gradient.Columns(0, in_width_),
                               *in_gradient}};
    if (has_root_) chain.emplace_back(AddRows{RootColumns(sums_gradient), nullptr, *in_gradient});
    device_.RunChain(chain);
  }

 private:
  Matrix RootColumns(Matrix sums) const { return sums.Columns(in_width_, in_width_); }

  Device& device_;
  Parameters& parameters_;
  const int64_t in_width_;
  const bool has_root_;
  const Parameters::Block weights_;
  Array<float> sums_;  // Backward overwrites them with their gradient.
};

}  // namespace

std::unique_ptr<Layer> MakeSageLayer(const LayerSetup& setup) {
  return std::make_unique<ConvolutionLayer>(setup, Kind::kSage);
}

std::unique_ptr<Layer> MakeGcnLayer(const LayerSetup& setup) {
  return std::make_unique<ConvolutionLayer>(setup, Kind::kGcn);
}

}  // namespace cleave
