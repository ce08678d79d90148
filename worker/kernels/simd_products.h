#pragma once

// Matrix products for a tile of rows and a small second matrix, both of which are in cache. That is
// a GNN's shape, and a BLAS call would spend much of it on copying its operands.

#include <cstdint>

#include "worker/kernels/products.h"

namespace cleave {

// Copies a factor into the order in which a product reads it, which takes PackedSize floats.
int64_t PackedSize(Factor right);
void Pack(Factor right, float* packed);

// Each does the work of rows [begin, end), with the widest vectors that this CPU has.
void RunRows(const Multiply& product, const float* packed_right, int64_t begin, int64_t end);
void RunRows(const SumProducts& sum, int64_t begin, int64_t end);
void RunRows(const SumRows& sum, int64_t begin, int64_t end);

}  // namespace cleave
