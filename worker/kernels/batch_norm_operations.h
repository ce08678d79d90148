#pragma once

// Batch norm, in the form that operations.h describes. The sums over rows are SumRows's, and
// models/normalization.cc puts the steps together.

#include <cmath>
#include <cstdint>

#include "worker/kernels/matrix.h"

namespace cleave {

// The rows of a matrix that has a column for each feature.
enum BatchStatistic { kBatchMean, kBatchInverseDeviation, kBatchInverseCount, kBatchStatistics };
// The same for what one worker has measured of its own rows.
enum WorkerMoment { kMomentCount, kMomentSum, kMomentSquares, kWorkerMoments };

// Squares each value's distance from its column's mean, given the columns' `sums`.
struct SquareDeviations {
  int64_t rows() const { return values.rows; }
  int64_t columns() const { return values.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float deviation = values[row][column] - sums[column] * inverse_count;
    out[row][column] = deviation * deviation;
  }

  Matrix values;
  const float* sums;
  float inverse_count;
  Matrix out;
};

// Merges the workers' moments by Chan's formula, which unlike a sum of raw squares stays exact far
// from zero, and updates the running statistics as PyTorch does. An evaluation has no `moments`,
// and gets the running statistics.
struct BatchNormStatistics {
  static constexpr float kEpsilon = 1e-5F;
  static constexpr float kMomentum = 0.1F;

  int64_t rows() const { return 1; }
  int64_t columns() const { return out.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t /*row*/, int64_t column) const {
    float count = 0;
    float mean = 0;
    float squares = 0;
    for (int64_t first = 0; first < moments.rows; first += kWorkerMoments) {
      const float own = moments[first + kMomentCount][column];
      if (own == 0) continue;
      const float step = moments[first + kMomentSum][column] / own - mean;
      const float share = own / (count + own);
      mean += step * share;
      squares += moments[first + kMomentSquares][column] + step * step * count * share;
      count += own;
    }
    if (count > 1) {
      running_mean[column] += kMomentum * (mean - running_mean[column]);
      running_variance[column] += kMomentum * (squares / (count - 1) - running_variance[column]);
    }
    const float variance = count > 0 ? squares / count : running_variance[column];
    out[kBatchMean][column] = count > 0 ? mean : running_mean[column];
    out[kBatchInverseDeviation][column] = 1 / sqrtf(variance + kEpsilon);
    out[kBatchInverseCount][column] = count > 0 ? 1 / count : 0;
  }

  Matrix moments;  // kWorkerMoments rows for each worker.
  float* running_mean;
  float* running_variance;
  Matrix out;
};

// In place. The shift is left to the activation's bias.
struct BatchNorm {
  int64_t rows() const { return values.rows; }
  int64_t columns() const { return values.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float standard = (values[row][column] - statistics[kBatchMean][column]) *
                           statistics[kBatchInverseDeviation][column];
    standardized[row][column] = standard;
    values[row][column] = standard * gain[column];
  }

  Matrix statistics;
  const float* gain;
  Matrix standardized;
  Matrix values;
};

// Turns the gradient of BatchNorm's output into that of its input. Over all workers' rows, `sums`
// has the sum of that gradient, and then the sum of its products with `standardized`.
struct BatchNormBackward {
  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float shared = (sums[0][column] + standardized[row][column] * sums[1][column]) *
                         statistics[kBatchInverseCount][column];
    gradient[row][column] = gain[column] * statistics[kBatchInverseDeviation][column] *
                            (gradient[row][column] - shared);
  }

  Matrix statistics;
  const float* gain;
  Matrix standardized;
  Matrix sums;
  Matrix gradient;
};

}  // namespace cleave
