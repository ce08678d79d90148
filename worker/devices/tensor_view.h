#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "worker/kernels/operations.h"

namespace cleave {

// A tensor over the matrix's own memory, which lies on `device` and must outlive the tensor.
inline at::Tensor TensorView(Matrix matrix, c10::Device device) {
  const auto options = at::TensorOptions(at::kFloat).device(device);
  // libtorch would ask CUDA which device a null pointer is on.
  if (matrix.rows == 0) return at::empty({0, matrix.columns}, options);
  return at::from_blob(matrix.data, {matrix.rows, matrix.columns}, {matrix.stride, 1}, options);
}

}  // namespace cleave
