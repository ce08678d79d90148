#pragma once

#include "worker/devices/device.h"

namespace cleave {

// Either kind of matrix multiplication, as a BLAS takes it: out = scale * left * right, plus what
// `out` holds if `add`. Without `add`, `out` may hold anything, NaNs included.
struct Gemm {
  static Gemm Of(const MatMul& matmul, Rounding rounding) {
    return {matmul.left,  matmul.right, matmul.out,
            matmul.scale, matmul.add,   matmul.exact ? Rounding::kFp32 : rounding};
  }
  static Gemm Of(const SumOuterProducts& sum, Rounding rounding) {
    return {Transposed(sum.left), sum.right, sum.out, sum.scale, /*add=*/true, rounding};
  }

  // How many terms each value of `out` sums.
  int64_t depth() const { return left.transposed ? left.matrix.rows : left.matrix.columns; }

  MatMulOperand left;
  MatMulOperand right;
  Matrix out;
  float scale;
  bool add;
  Rounding rounding;  // The most that the operands may be rounded. A device may keep more bits.
};

}  // namespace cleave
