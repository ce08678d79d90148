#pragma once

// One step of any optimiser of common/optimizers, in the form that operations.h describes. In both
// operations, `state` has a row for each of the optimiser's state tensors.

#include <cmath>
#include <cstdint>

#include "common/device/warp.h"
#include "common/optimizers/update_rule.h"
#include "worker/kernels/matrix.h"

namespace cleave {

// Updates every weight of a flat array.
template <typename Optimizer>
struct DenseUpdate {
  int64_t rows() const { return state.columns; }
  int64_t columns() const { return 1; }
  CLEAVE_HOST_DEVICE void operator()(int64_t i, int64_t /*column*/) const {
    rule.Update(gradients[i], WeightState{state.data + i, state.stride}, weights[i]);
  }

  typename Optimizer::Rule rule;
  Matrix state;
  const float* gradients;
  float* weights;
};

// The gradient of some rows of an embedding table.
struct SparseGradient {
  Matrix values;        // It covers the table's first columns.
  const int32_t* rows;  // For each row of `values`, that of the table. None repeats.
  // For each row of the table, its place in the optimiser's state, or -1 if it is not learned.
  const int32_t* slots;
};

// Updates only the rows that have a gradient, like torch.optim.SparseAdam. The other rows and their
// state stay as they are.
template <typename Optimizer>
struct SparseUpdate {
  int64_t rows() const { return gradient.values.rows; }
  int64_t columns() const { return gradient.values.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t i, int64_t column) const {
    const int32_t row = gradient.rows[i];
    const int32_t slot = gradient.slots[row];
    if (slot < 0) return;
    const WeightState own{state.data + slot * gradient.values.columns + column, state.stride};
    rule.Update(gradient.values[i][column], own, table[row][column]);
  }

  typename Optimizer::Rule rule;
  Matrix state;
  SparseGradient gradient;
  Matrix table;
};

// Writes the sum of the squares of each row of a gradient, or 0 for a row that is not learned.
// `gradient.rows` is null if all are.
struct SumSquares {
  int64_t rows() const { return gradient.values.rows; }
  int64_t columns() const { return 1; }
  template <typename Warp>
  CLEAVE_HOST_DEVICE void Run(const Warp& warp, int64_t row) const {
    const bool learned = gradient.rows == nullptr || gradient.slots[gradient.rows[row]] >= 0;
    const float* values = gradient.values[row];
    const float sum = SumOver<float>(warp, 0, learned ? gradient.values.columns : 0,
                                     [&](int64_t i) { return values[i] * values[i]; });
    Once(warp, [&] { out[row] = sum; });
  }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t /*column*/) const { Run(OneLane(), row); }

  SparseGradient gradient;
  float* out;
};

// torch.nn.utils.clip_grad_norm_, given the squared norm of all gradients together.
struct ClipGradient {
  static constexpr float kEpsilon = 1e-6F;

  int64_t rows() const { return gradient.rows; }
  int64_t columns() const { return gradient.columns; }
  CLEAVE_HOST_DEVICE void operator()(int64_t row, int64_t column) const {
    const float scale = largest_norm / (sqrtf(*squared_norm) + kEpsilon);
    if (scale < 1) gradient[row][column] *= scale;
  }

  const float* squared_norm;
  float largest_norm;
  Matrix gradient;
};

}  // namespace cleave
