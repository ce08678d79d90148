#pragma once

#include "common/device/device_kind.h"

namespace cleave {

// NVIDIA's GPUs. Defined only in a build with CLEAVE_CUDA.
const DeviceKind& CudaKind();

}  // namespace cleave
