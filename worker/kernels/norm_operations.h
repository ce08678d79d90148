#pragma once

// Layer norm, in the form that graph_operations.h describes. Each direction has one kernel for the
// sums over a row, and one for its elements.

#include <cmath>
#include <cstdint>

#include "worker/kernels/matrix.h"

namespace cleave {

// The mean of `term(i)` for i below `count`, in separate sums that a compiler can vectorise.
template <typename Term>
CLEAVE_HOST_DEVICE float MeanOf(int64_t count, Term term) {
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

// What the kernels share.
struct NormState {
  // The columns of `statistics`.
  enum { kMean, kInverseDeviation, kMeanGradient, kMeanProduct, kStatistics };

  const float* gain;
  Matrix statistics;
  Matrix standardized;
};

struct MeasureRows {
  static constexpr float kEpsilon = 1e-5F;

  int64_t rows() const { return values.rows; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const {
    const float* in = values[row];
    const float mean = MeanOf(values.columns, [=](int64_t i) { return in[i]; });
    const float variance =
        MeanOf(values.columns, [=](int64_t i) { return (in[i] - mean) * (in[i] - mean); });
    norm.statistics[row][NormState::kMean] = mean;
    norm.statistics[row][NormState::kInverseDeviation] = 1 / sqrtf(variance + kEpsilon);
  }

  NormState norm;
  Matrix values;
};

// In place, after MeasureRows. The shift is left to Activate's bias.
struct Normalize {
  int64_t rows() const { return values.rows; }
  int64_t columns() const { return values.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float* own = norm.statistics[row];
    const float standard =
        (values[row][column] - own[NormState::kMean]) * own[NormState::kInverseDeviation];
    norm.standardized[row][column] = standard;
    values[row][column] = standard * norm.gain[column];
  }

  NormState norm;
  Matrix values;
};

struct MeasureRowGradients {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const {
    const float* in = gradient[row];
    const float* gain = norm.gain;
    const float* standard = norm.standardized[row];
    norm.statistics[row][NormState::kMeanGradient] =
        MeanOf(gradient.columns, [=](int64_t i) { return in[i] * gain[i]; });
    norm.statistics[row][NormState::kMeanProduct] =
        MeanOf(gradient.columns, [=](int64_t i) { return in[i] * gain[i] * standard[i]; });
  }

  NormState norm;
  Matrix gradient;
};

// After MeasureRowGradients, turns the gradient of Normalize's output into that of its input, and
// `standardized` into each row's share of the gain's gradient.
struct NormalizeBackward {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float* own = norm.statistics[row];
    const float upstream = gradient[row][column];
    const float standard = norm.standardized[row][column];
    gradient[row][column] = own[NormState::kInverseDeviation] *
                            (upstream * norm.gain[column] - own[NormState::kMeanGradient] -
                             standard * own[NormState::kMeanProduct]);
    norm.standardized[row][column] = upstream * standard;
  }

  NormState norm;
  Matrix gradient;
};

}  // namespace cleave
