#pragma once

#include <cstdint>

#include "worker/models/layer.h"

namespace cleave {

// A relational layer's matrices, inputs by outputs, one for each run of a relational Fragment:
// first the edge types', and then a root matrix for each vertex type. With R-GCN's basis
// decomposition, the edge types' matrices are linear combinations of the bases, which are computed
// for each pass.
//
// It runs its operations at once, so the layer's recorder must have none pending.
class RelationWeights {
 public:
  explicit RelationWeights(const LayerSetup& setup)
      : device_(setup.device),
        parameters_(setup.parameters),
        relations_(std::ssize(setup.model.source_types)),
        weights_(setup.BlockOf("weight")),
        roots_(setup.BlockOf("root")),
        coefficients_(setup.model.bases > 0 ? setup.BlockOf("comp") : ParameterBlock()),
        rows_(setup.in_width()),
        columns_(roots_.columns / rows_) {}

  int64_t columns() const { return columns_; }

  // Call it before each forward pass.
  void CombineBases() {
    if (!has_bases()) return;
    device_.Run(
        MatMul{parameters_.Weights(coefficients_), parameters_.Weights(weights_), All(combined_)});
  }
  Matrix Of(int64_t run) {
    if (run >= relations_) return Unflatten(parameters_.Weights(roots_), run - relations_);
    return Unflatten(has_bases() ? All(combined_) : parameters_.Weights(weights_), run);
  }

  // A backward pass adds to GradientOf between BeginGradient and EndGradient.
  void BeginGradient() {
    if (has_bases()) device_.Run(Fill{0, All(combined_gradient_)});
  }
  Matrix GradientOf(int64_t run) {
    if (run >= relations_) return Unflatten(parameters_.Gradient(roots_), run - relations_);
    return Unflatten(has_bases() ? All(combined_gradient_) : parameters_.Gradient(weights_), run);
  }
  void EndGradient() {
    if (!has_bases()) return;
    const Matrix gradient = All(combined_gradient_);
    device_.Run(MatMul{gradient, Transposed(parameters_.Weights(weights_)),
                       parameters_.Gradient(coefficients_), 1, /*add=*/true});
    device_.Run(SumOuterProducts{parameters_.Weights(coefficients_), gradient,
                                 parameters_.Gradient(weights_)});
  }

 private:
  bool has_bases() const { return coefficients_.rows > 0; }
  // A flattened matrix in each row, as in `weights_` and `roots_`.
  Matrix All(Array<float>& buffer) const { return Shape(buffer, relations_, rows_ * columns_); }
  Matrix Unflatten(Matrix all, int64_t index) const {
    return {all[index], rows_, columns_, columns_};
  }

  Device& device_;
  Parameters& parameters_;
  const int64_t relations_;
  const ParameterBlock weights_;  // The edge types' matrices, or the bases.
  const ParameterBlock roots_;
  const ParameterBlock coefficients_;  // Edge types by bases.
  const int64_t rows_;
  const int64_t columns_;
  Array<float> combined_{device_.stream()};
  Array<float> combined_gradient_{device_.stream()};
};

}  // namespace cleave
