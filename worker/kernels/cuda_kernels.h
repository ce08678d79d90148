#pragma once

#include "common/device/stream.h"
#include "worker/kernels/operations.h"

namespace cleave {

// Launches one kernel on a CUDA stream, and returns without waiting for it. Defined only in a build
// with CLEAVE_CUDA.
void RunOnCuda(const ElementwiseOperation& operation, Stream& stream);

}  // namespace cleave
