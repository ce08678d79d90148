#pragma once

// The kernels that need no graph, in the form that graph_operations.h describes.

#include <cmath>
#include <cstdint>

#include "common/graph/keyed_random.h"
#include "worker/kernels/matrix.h"

namespace cleave {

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

// Bias, ReLU and dropout, in place. A row's mask depends on its vertex, not on its place. A NaN
// stays one, so that it reaches the loss.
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

// Turns the gradient of Activate's output into that of its input. The output is its own mask.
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

struct AddBias {
  int64_t rows() const { return values.rows; }
  int64_t columns() const { return values.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    values[row][column] += bias[column];
  }

  const float* bias;
  Matrix values;
};

// out = left * right, element by element. It may be either of them.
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

// One step of Adam, with PyTorch's defaults and its L2 form of weight decay.
struct AdamUpdate {
  static constexpr double kMeanDecay = 0.9;
  static constexpr double kSquareDecay = 0.999;
  static constexpr float kEpsilon = 1e-8F;

  int64_t rows() const { return count; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void Apply(float gradient, int64_t i, float& weight) const {
    gradient += weight_decay * weight;
    means[i] += static_cast<float>(1 - kMeanDecay) * (gradient - means[i]);
    squares[i] += static_cast<float>(1 - kSquareDecay) * (gradient * gradient - squares[i]);
    weight -= step_size * (means[i] / (sqrtf(squares[i]) * square_correction + kEpsilon));
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t i, int64_t /*column*/) const {
    Apply(gradients[i], i, weights[i]);
  }

  int64_t count;
  float step_size;          // The learning rate over 1 - kMeanDecay^step.
  float square_correction;  // 1 / sqrt(1 - kSquareDecay^step).
  float weight_decay;
  const float* gradients;
  float* means;
  float* squares;
  float* weights;
};

// That step for a batch's input rows alone. The other rows and their moments stay as they are.
struct SparseAdamUpdate {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t input, int64_t column) const {
    const int32_t row = input_rows[input];
    if (slots[row] < 0) return;
    adam.Apply(gradient[input][column], slots[row] * gradient.columns + column, table[row][column]);
  }

  AdamUpdate adam;  // With moments by slot, and no gradients or weights.
  const int32_t* input_rows;
  const int32_t* slots;  // By row; -1 where it is not learned.
  Matrix gradient;
  Matrix table;
};

}  // namespace cleave
