#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "common/graph/processor.h"
#include "worker/kernels/matrix.h"

namespace cleave {

inline at::Device TorchDevice(const Processor& processor) {
  return processor.is_gpu() ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(processor.gpu))
                            : at::Device(at::kCPU);
}

// A tensor over the matrix's own memory.
inline at::Tensor TensorView(Matrix matrix, const Processor& processor) {
  const auto options = at::TensorOptions(at::kFloat).device(TorchDevice(processor));
  // libtorch would ask CUDA which device a null pointer is on.
  if (matrix.rows == 0) return at::empty({0, matrix.columns}, options);
  return at::from_blob(matrix.data, {matrix.rows, matrix.columns}, {matrix.stride, 1}, options);
}

}  // namespace cleave
