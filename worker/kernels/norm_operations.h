#pragma once

// Layer norm, in the form that operations.h describes. Each direction has one kernel for the
// sums over a row, and one for its elements.

#include <cmath>
#include <cstdint>

#include "common/device/warp.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// The mean of `term(i)` for i below `count`.
template <typename Warp, typename Term>
CLEAVE_HOST_DEVICE float MeanOf(const Warp& warp, int64_t count, Term term) {
  return SumOver<float>(warp, 0, count, term) / static_cast<float>(count);
}

// One thread keeps separate sums, which a compiler can vectorise.
template <typename Term>
CLEAVE_HOST_DEVICE float MeanOf(const OneLane& /*alone*/, int64_t count, Term term) {
  constexpr int kSums = 8;
  float sums[kSums] = {};
  int64_t i = 0;
  for (; i + kSums <= count; i += kSums) {
    for (int lane = 0; lane < kSums; ++lane) sums[lane] += term(i + lane);
  }
  float total = 0;
  for (; i < count; ++i) total += term(i);
  for (const float sum : sums) total += sum;
  return total / static_cast<float>(count);
}

// What the four operations share. The forward pass writes the matrices for the backward pass.
struct LayerNormState {
  // The columns of `statistics`.
  enum { kMean, kInverseDeviation, kMeanGradient, kMeanProduct, kStatistics };

  const float* gain;
  Matrix statistics;
  Matrix standardized;
};

// Measures each row's mean and standard deviation.
struct LayerNormStatistics {
  static constexpr float kEpsilon = 1e-5F;

  int64_t rows() const { return values.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t row) const {
    const float* in = values[row];
    const float mean = MeanOf(warp, values.columns, [=](int64_t i) { return in[i]; });
    const float variance =
        MeanOf(warp, values.columns, [=](int64_t i) { return (in[i] - mean) * (in[i] - mean); });
    Once(warp, [&] {
      norm.statistics[row][LayerNormState::kMean] = mean;
      norm.statistics[row][LayerNormState::kInverseDeviation] = 1 / sqrtf(variance + kEpsilon);
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  LayerNormState norm;
  Matrix values;
};

// In place, after LayerNormStatistics. The shift is left to Activate's bias.
struct LayerNorm {
  int64_t rows() const { return values.rows; }
  int64_t columns() const { return values.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float* own = norm.statistics[row];
    const float standard =
        (values[row][column] - own[LayerNormState::kMean]) * own[LayerNormState::kInverseDeviation];
    norm.standardized[row][column] = standard;
    values[row][column] = standard * norm.gain[column];
  }

  LayerNormState norm;
  Matrix values;
};

// Measures the two means over each row that LayerNormBackward subtracts.
struct LayerNormGradientStatistics {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t row) const {
    const float* in = gradient[row];
    const float* gain = norm.gain;
    const float* standard = norm.standardized[row];
    const float mean = MeanOf(warp, gradient.columns, [=](int64_t i) { return in[i] * gain[i]; });
    const float mean_product =
        MeanOf(warp, gradient.columns, [=](int64_t i) { return in[i] * gain[i] * standard[i]; });
    Once(warp, [&] {
      norm.statistics[row][LayerNormState::kMeanGradient] = mean;
      norm.statistics[row][LayerNormState::kMeanProduct] = mean_product;
    });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  LayerNormState norm;
  Matrix gradient;
};

// After LayerNormGradientStatistics, turns the gradient of LayerNorm's output into that of its
// input, and `standardized` into each row's share of the gain's gradient.
struct LayerNormBackward {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float* own = norm.statistics[row];
    const float upstream = gradient[row][column];
    const float standard = norm.standardized[row][column];
    gradient[row][column] = own[LayerNormState::kInverseDeviation] *
                            (upstream * norm.gain[column] - own[LayerNormState::kMeanGradient] -
                             standard * own[LayerNormState::kMeanProduct]);
    norm.standardized[row][column] = upstream * standard;
  }

  LayerNormState norm;
  Matrix gradient;
};

}  // namespace cleave
