#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace cleave {

// Throws std::runtime_error unless a CUDA call succeeded.
inline void CheckCuda(cudaError_t error) {
  if (error == cudaSuccess) return;
  // Otherwise a failed allocation would be reported again by the next job's first launch.
  cudaGetLastError();
  throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

}  // namespace cleave
