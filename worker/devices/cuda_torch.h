#pragma once

// Points libtorch at one of Cleave's CUDA streams.

#include <c10/cuda/CUDAStream.h>

#include "worker/devices/device.h"

namespace cleave {

inline c10::Device TorchGpu(const Processor& processor) {
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(processor.index)};
}

// Has libtorch queue the calling thread's work on the device's stream.
inline void UseTorchStream(const Device& device) {
  c10::cuda::setCurrentCUDAStream(
      c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(device.stream()->Activate()),
                                       TorchGpu(device.processor()).index()));
}

}  // namespace cleave
