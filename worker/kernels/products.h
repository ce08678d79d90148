#pragma once

// Dense algebra. A GPU leaves these to cuBLAS, so they have no logic of their own to share.

#include <cstdint>

#include "worker/kernels/matrix.h"

namespace cleave {

struct Factor {
  Factor(Matrix untransposed) : matrix(untransposed) {}  // NOLINT(google-explicit-constructor)

  Matrix matrix;
  bool transposed = false;
};

inline Factor Transposed(Matrix matrix) {
  Factor factor(matrix);
  factor.transposed = true;
  return factor;
}

// out = scale * left * right, or with `add`, out plus that.
struct Multiply {
  int64_t rows() const { return out.rows; }

  Matrix left;
  Factor right;
  Matrix out;
  float scale = 1;
  bool add = false;
  bool exact = false;  // Whatever the job's precision, no factor is rounded.
};

// out += scale * transpose(left) * right: the sum of the outer products of their rows.
struct SumProducts {
  int64_t rows() const { return left.rows; }

  Matrix left;
  Matrix right;
  Matrix out;
  float scale = 1;
};

// Adds every row of `in` to the one row of `out`.
struct SumRows {
  int64_t rows() const { return in.rows; }

  Matrix in;
  Matrix out;
};

}  // namespace cleave
