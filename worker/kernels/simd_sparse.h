#pragma once

// The GEMMs of simd_matmul.h, for a left operand that is mostly zero. ReLU and a dropout of 0.5
// leave a quarter of a layer's outputs and of its gradient, and one-hot inputs leave fewer still.
//
// They add the same terms in the same order as the dense kernels, less the zeros. So with a finite
// right operand the results are equal bit for bit, and each tile may take whichever is faster.

#include <cstdint>

#include "worker/kernels/matmul.h"

namespace cleave {

// Whether listing the nonzeros of `left` saves time in a product with that many columns. It judges
// by a few rows.
bool PaysToSkipZeros(Matrix left, int64_t out_columns);

// A right operand, or some of its rows, as Pack has laid it out.
struct PackedPanels {
  const float* data;
  int64_t stride;  // From one panel to the next.
};

// Computes all rows of `matmul`, with `right` in place of its right operand.
void MultiplySparse(const MatMul& matmul, PackedPanels right);
void MultiplySparse(const SumOuterProducts& sum);

}  // namespace cleave
