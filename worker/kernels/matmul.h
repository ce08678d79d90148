#pragma once

// Dense linear algebra. A GPU leaves it to its BLAS and the CPU to simd_matmul.h, so unlike the
// elementwise operations these have no logic of their own to share.

#include <cstdint>

#include "worker/kernels/matrix.h"

namespace cleave {

// A matrix, as it is or transposed.
struct MatMulOperand {
  // NOLINTNEXTLINE(google-explicit-constructor)
  MatMulOperand(Matrix untransposed) : matrix(untransposed) {}

  Matrix matrix;
  bool transposed = false;
};

inline MatMulOperand Transposed(Matrix matrix) {
  MatMulOperand operand(matrix);
  operand.transposed = true;
  return operand;
}

// A GEMM: out = scale * left * right, or with `add`, out plus that.
struct MatMul {
  int64_t rows() const { return out.rows; }

  Matrix left;
  MatMulOperand right;
  Matrix out;
  float scale = 1;
  bool add = false;
  bool exact = false;  // Keeps the operands in float32, whatever the job's train.precision.
};

// The GEMM of a weight's gradient: out += scale * transpose(left) * right. That is the sum of the
// outer products of their rows, so it can be fused with operations that produce those rows.
struct SumOuterProducts {
  int64_t rows() const { return left.rows; }

  Matrix left;
  Matrix right;
  Matrix out;
  float scale = 1;
};

// Adds every row of `in` to the one row of `out`, as for a bias's gradient.
struct SumRows {
  int64_t rows() const { return in.rows; }

  Matrix in;
  Matrix out;
};

}  // namespace cleave
