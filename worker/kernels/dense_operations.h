#pragma once

// Activations and other operations on single values, in the form that operations.h describes.

#include <cmath>
#include <cstdint>

#include "common/graph/keyed_random.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// Sets every element to `value`.
struct Fill {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[row][column] = value;
  }

  float value;
  Matrix out;
};

// Keeps a value if its 32 random bits are at least `threshold`, and multiplies it by `scale`.
struct Dropout {
  static Dropout Of(double probability) {
    return {static_cast<uint32_t>(std::ldexp(probability, 32)),
            static_cast<float>(1 / (1 - probability))};
  }

  uint32_t threshold;
  float scale;
};

// Bias, ReLU and dropout, in place. A row's mask is keyed by its vertex's id, so it is the same on
// whichever worker has the row. A NaN stays a NaN, so that divergence shows in the loss.
struct Activate {
  int64_t rows() const { return values.rows; }
  int64_t columns() const { return values.columns; }
  CLEAVE_HOST_DEVICE KeyedRandom MaskOf(int64_t row) const {
    return dropout.threshold == 0 ? random : random.With(vertex_ids[row]);
  }
  CLEAVE_HOST_DEVICE float Of(float biased, KeyedRandom mask, int64_t column) const {
    const bool kept = mask.Bits(static_cast<uint32_t>(column)) >= dropout.threshold;
    return (biased < 0 ? 0 : biased) * (kept ? dropout.scale : 0);
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    values[row][column] = Of(values[row][column] + bias[column], MaskOf(row), column);
  }

  const float* bias;
  Dropout dropout;
  KeyedRandom random;
  const int64_t* vertex_ids;  // Read only with dropout.
  Matrix values;
};

// Turns the gradient of Activate's output into that of its input. No mask is saved: an output is
// positive exactly where both ReLU and dropout let it through.
struct ActivateBackward {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE float Slope(float out) const { return out > 0 ? dropout.scale : 0; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    gradient[row][column] *= Slope(output[row][column]);
  }

  Dropout dropout;
  Matrix output;
  Matrix gradient;
};

// As Activate, with the exact GELU. Its output does not tell its slope, so that is saved, and the
// backward pass is a MultiplyElements.
struct Gelu {
  int64_t rows() const { return as.rows(); }
  int64_t columns() const { return as.columns(); }
  CLEAVE_HOST_DEVICE void Apply(int64_t row, int64_t column, KeyedRandom mask) const {
    constexpr float kInverseRootTwo = 0.70710678F;
    constexpr float kInverseRootTwoPi = 0.39894228F;
    const float x = as.values[row][column] + as.bias[column];
    const float scale = as.Of(1, mask, column);
    const float below = (1 + erff(x * kInverseRootTwo)) / 2;
    as.values[row][column] = scale * x * below;
    if (slopes.data == nullptr) return;
    slopes[row][column] = scale * (below + x * kInverseRootTwoPi * expf(-x * x / 2));
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    Apply(row, column, as.MaskOf(row));
  }

  Activate as;
  Matrix slopes;  // Empty in an evaluation.
};

// Adds `bias` to every row, in place.
struct AddBias {
  int64_t rows() const { return values.rows; }
  int64_t columns() const { return values.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    values[row][column] += bias[column];
  }

  const float* bias;
  Matrix values;
};

// out = left * right, element by element. `out` may be either of them.
struct MultiplyElements {
  int64_t rows() const { return out.rows; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    out[row][column] = left[row][column] * right[row][column];
  }

  Matrix left;
  Matrix right;
  Matrix out;
};

}  // namespace cleave
