#pragma once

// The SYCL back end. A SYCL compiler builds this folder into a shared library (cmake/Sycl.cmake),
// and this is its only header that other code may include.

#include "worker/devices/device.h"

namespace cleave {

// Its devices are GPUs or other accelerators if there are any, and then it is massively_parallel.
// Otherwise they are whatever a driver offers in their place, which is the CPU.
[[gnu::visibility("default")]] const WorkerDeviceKind& SyclKind();

}  // namespace cleave
