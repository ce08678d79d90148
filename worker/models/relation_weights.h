#pragma once

#include <cstdint>

#include "worker/models/convolution.h"

namespace cleave {

// A relational layer's matrices, inputs by outputs: one for each edge type, and then a root's for
// each vertex type. With bases, the edge types' are mixtures of those.
class RelationWeights {
 public:
  RelationWeights(const LayerSetup& setup, const ModelOptions& model, int64_t columns)
      : device_(setup.device),
        parameters_(setup.parameters),
        relations_(std::ssize(model.source_types)),
        rows_(setup.in_width),
        columns_(columns),
        mixed_(device_.stream()),
        mixed_gradient_(device_.stream()) {
    const int64_t count = model.bases > 0 ? model.bases : relations_;
    const int64_t types = std::ssize(model.input_widths);
    const double bound = GlorotBound(rows_, columns);
    own_ = parameters_.Add(count, rows_ * columns);
    roots_ = parameters_.Add(types, rows_ * columns);
    parameters_.Name(own_, setup.prefix + "weight", {count, rows_, columns}, bound);
    std::vector<int64_t> root_shape = {rows_, columns};
    if (types > 1) root_shape.insert(root_shape.begin(), types);
    parameters_.Name(roots_, setup.prefix + "root", root_shape, bound);
    if (model.bases == 0) return;
    mixture_ = parameters_.Add(relations_, count);
    parameters_.Name(mixture_, setup.prefix + "comp", {relations_, count},
                     GlorotBound(relations_, count));
  }

  int64_t columns() const { return columns_; }

  // Before a pass.
  void Mix() {
    if (mixture_.rows == 0) return;
    device_.Run(Multiply{parameters_.Weights(mixture_), parameters_.Weights(own_), All(mixed_)});
  }
  Matrix Of(int64_t run) {
    if (run >= relations_) return Unfold(parameters_.Weights(roots_), run - relations_);
    return Unfold(mixture_.rows > 0 ? All(mixed_) : parameters_.Weights(own_), run);
  }

  // Gradients are added between these two.
  void BeginGradient() {
    if (mixture_.rows > 0) device_.Run(Fill{0, All(mixed_gradient_)});
  }
  Matrix GradientOf(int64_t run) {
    if (run >= relations_) return Unfold(parameters_.Gradient(roots_), run - relations_);
    return Unfold(mixture_.rows > 0 ? All(mixed_gradient_) : parameters_.Gradient(own_), run);
  }
  void EndGradient() {
    if (mixture_.rows == 0) return;
    const Matrix gradient = All(mixed_gradient_);
    device_.Run(Multiply{gradient, Transposed(parameters_.Weights(own_)),
                         parameters_.Gradient(mixture_), 1, /*add=*/true});
    device_.Run(SumProducts{parameters_.Weights(mixture_), gradient, parameters_.Gradient(own_)});
  }

 private:
  Matrix All(Array<float>& buffer) const { return Shape(buffer, relations_, rows_ * columns_); }
  Matrix Unfold(Matrix all, int64_t index) const { return {all[index], rows_, columns_, columns_}; }

  Device& device_;
  Parameters& parameters_;
  const int64_t relations_;
  const int64_t rows_;
  const int64_t columns_;
  Parameters::Block own_, roots_, mixture_;
  Array<float> mixed_, mixed_gradient_;
};

}  // namespace cleave
