#pragma once

#include <span>

#include "common/device/array.h"
#include "worker/kernels/operations.h"

namespace cleave {

// Runs FusedOperations with threads and SIMD, and returns when they are done. The same operations
// on as many threads give the same bits. Pass the same `scratch` each time, so that it stops
// growing. `in_bf16` rounds the operands of GEMMs, and needs HasFastBf16.
void RunOnCpu(std::span<const Operation> operations, int threads, Array<float>& scratch,
              bool in_bf16 = false);

}  // namespace cleave
