#pragma once

// SumRows on a GPU. A first kernel sums each column of each chunk of rows, and a second sums the
// chunks. Nothing is atomic, so every run gives the same bits.

#include <algorithm>
#include <cstdint>

#include "common/device/array.h"
#include "common/device/warp.h"
#include "worker/kernels/dense_operations.h"
#include "worker/kernels/matmul.h"

namespace cleave {

// These two give the values to sum. Each is asked for once.
struct StoredValues {
  CLEAVE_HOST_DEVICE float operator()(int64_t row, int64_t column) const {
    return values[row][column];
  }

  Matrix values;
};

// Runs an ActivateBackward on the way.
struct ActivationGradients {
  CLEAVE_HOST_DEVICE float operator()(int64_t row, int64_t column) const {
    backward(row, column);
    return backward.gradient[row][column];
  }

  ActivateBackward backward;
};

// A thread for each chunk and column.
template <typename Values>
struct SumChunks {
  CLEAVE_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t first = i / sums.columns * chunk_rows;
    const int64_t column = i % sums.columns;
    const int64_t end = first + chunk_rows < rows ? first + chunk_rows : rows;
    float sum = 0;
    for (int64_t row = first; row < end; ++row) sum += values(row, column);
    sums.data[i] = sum;
  }

  Values values;
  int64_t rows;
  int64_t chunk_rows;
  Matrix sums;
};

// A warp for each column.
struct AddChunkSums {
  template <typename Warp>
  CLEAVE_HOST_DEVICE void operator()(const Warp& warp, int64_t column) const {
    const float total =
        SumOver<float>(warp, 0, sums.rows, [&](int64_t chunk) { return sums[chunk][column]; });
    Once(warp, [&] { out[column] += total; });
  }

  Matrix sums;
  float* out;
};

// `values` stands for `sum.in`.
template <typename Grid, typename Values>
void LaunchColumnSums(const Grid& grid, const SumRows& sum, const Values& values,
                      Array<float>& scratch) {
  constexpr int64_t kLeastChunkRows = 16;
  constexpr int64_t kMostChunks = 1024;
  const int64_t rows = sum.in.rows;
  if (rows == 0) return;
  const int64_t chunk_rows = std::max(kLeastChunkRows, (rows - 1) / kMostChunks + 1);
  const Matrix sums = Shape(scratch, (rows - 1) / chunk_rows + 1, sum.in.columns);
  grid.ForEachThread(sums.rows * sums.columns, SumChunks<Values>{values, rows, chunk_rows, sums});
  grid.ForEachWarp(sums.columns, AddChunkSums{sums, sum.out.data});
}

}  // namespace cleave
