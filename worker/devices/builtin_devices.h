#pragma once

// The Devices of the two kinds that samplers have too. Others get them through MakeDevice.

#include <memory>

#include "worker/devices/device.h"

namespace cleave {

// It rounds only to bfloat16, and only where that is faster.
std::unique_ptr<Device> MakeCpuDevice(const Processor& processor, Rounding rounding);
// Defined only in a CUDA build.
std::unique_ptr<Device> MakeCudaDevice(const Processor& processor, Rounding rounding);

}  // namespace cleave
