#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#ifdef CLEAVE_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

#include "worker/devices/device.h"

namespace cleave {

inline at::Device TorchDevice(const Processor& processor) {
  return processor.is_gpu() ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(processor.gpu))
                            : at::Device(at::kCPU);
}

// Has libtorch queue this thread's work on the device's stream.
inline void UseTorchStream([[maybe_unused]] const Device& device) {
#ifdef CLEAVE_WITH_CUDA
  if (!device.processor().is_gpu()) return;
  c10::cuda::setCurrentCUDAStream(
      c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(device.stream()->Activate()),
                                       TorchDevice(device.processor()).index()));
#endif
}

// A tensor over the matrix's own memory.
inline at::Tensor TensorView(Matrix matrix, const Processor& processor) {
  const auto options = at::TensorOptions(at::kFloat).device(TorchDevice(processor));
  // libtorch would ask CUDA which device a null pointer is on.
  if (matrix.rows == 0) return at::empty({0, matrix.columns}, options);
  return at::from_blob(matrix.data, {matrix.rows, matrix.columns}, {matrix.stride, 1}, options);
}

}  // namespace cleave
