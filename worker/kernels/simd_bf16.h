#pragma once

// The GEMMs of simd_matmul.h with their operands rounded to bfloat16, and their sums in float32.
//
// AVX-512's VDPBF16PS multiplies two pairs of bfloat16 in each lane and adds both products. So each
// operand is first made half as deep: a word holds the terms k and k + half. The float kernel then
// runs on those words, with that instruction in place of its multiply-add.

#include <cstdint>

#include "worker/kernels/matmul.h"

namespace cleave {

// Whether this CPU has that instruction, at a rate that beats float32. Call the rest only if so.
bool HasFastBf16();

// As Pack and RunRows.
void PackInBf16(MatMulOperand right, float* packed);
void RunRowsInBf16(const MatMul& matmul, const float* packed_right, int64_t begin, int64_t end);
void RunRowsInBf16(const SumOuterProducts& sum, int64_t begin, int64_t end);

}  // namespace cleave
