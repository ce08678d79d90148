#pragma once

#include "worker/devices/device.h"
#include "worker/models/parameters.h"

namespace cleave {

// Scales a step's gradients down to a largest norm, as torch.nn.utils.clip_grad_norm_ does. That is
// one norm over the dense parameters and every worker's learned embeddings. With a limit of 0 it
// does nothing.
class GradientClipping {
 public:
  // The references must outlive it.
  GradientClipping(double largest_norm, Device& device, Parameters& parameters)
      : largest_norm_(static_cast<float>(largest_norm)), device_(device), parameters_(parameters) {}

  // Before the step's all-reduce, which sums the workers' shares of the norm.
  void Measure(const SparseGradient& embeddings) {
    if (largest_norm_ == 0 || embeddings.values.rows == 0) return;
    const Matrix sums = Shape(sums_, embeddings.values.rows, 1);
    device_.RunFused(FusedOperations{SumSquares{embeddings, sums.data},
                                     SumRows{sums, parameters_.SquaredNorm()}});
  }

  // After it. `embeddings` is the gradient that was measured, if any.
  void Clip(Matrix embeddings) {
    if (largest_norm_ == 0) return;
    constexpr int64_t kWidth = ParameterLayout::kAlignment;
    const Matrix dense =
        parameters_.Gradient({0, parameters_.trained_size() / kWidth, kWidth, kWidth});
    Measure({dense, nullptr, nullptr});
    for (const Matrix& gradient : {dense, embeddings}) {
      if (gradient.rows == 0) continue;
      device_.Run(ClipGradient{parameters_.SquaredNorm().data, largest_norm_, gradient});
    }
  }

 private:
  const float largest_norm_;
  Device& device_;
  Parameters& parameters_;
  Array<float> sums_{device_.stream()};
};

}  // namespace cleave
