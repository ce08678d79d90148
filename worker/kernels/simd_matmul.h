#pragma once

// The CPU's GEMM, for a tile of rows times a small matrix of weights, both of which are in cache.
// That is a GNN's usual shape, on which a BLAS spends much of its time copying the operands.

#include <cstdint>

#include "worker/kernels/matmul.h"

namespace cleave {

// What a lane of an operand holds.
enum class Lane { kFloat, kBf16Pair };

// A packed operand is a series of panels, each of which has this many vectors of every row. With
// six rows of sums, they fill the registers: AVX-512 has 32, and the others 16.
constexpr int PanelVectors(int64_t lanes) { return lanes == 16 ? 4 : 2; }

// Copies a MatMul's right operand into the order in which it is read. That takes PackedSize floats.
int64_t PackedSize(MatMulOperand right);
void Pack(MatMulOperand right, float* packed);

// Each does the work of rows [begin, end), with the widest vectors that this CPU has.
void RunRows(const MatMul& matmul, const float* packed_right, int64_t begin, int64_t end);
void RunRows(const SumOuterProducts& sum, int64_t begin, int64_t end);
void RunRows(const SumRows& sum, int64_t begin, int64_t end);

// For simd_bf16.h: all rows of a GEMM whose operands have two bfloat16 in each word.
void MultiplyBf16Pairs(const MatMul& matmul, const float* packed_right);
void MultiplyBf16Pairs(const SumOuterProducts& sum);

}  // namespace cleave
