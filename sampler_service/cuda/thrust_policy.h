#pragma once

// Where Thrust runs: on a Stream under nvcc, and on the calling thread otherwise.

#include <thrust/execution_policy.h>

#include "common/device/stream.h"

#ifdef __CUDACC__
#include "common/device/cuda_check.h"
#endif

namespace cleave {

#ifdef __CUDACC__

// Thrust's own scratch space comes from cudaMalloc, and freeing that stalls the whole GPU, which
// the sampler shares with its worker.
struct StreamAllocator {
  using value_type = char;

  char* allocate(size_t bytes) {
    void* data = nullptr;
    CheckCuda(cudaMallocAsync(&data, bytes, stream));
    return static_cast<char*>(data);
  }
  void deallocate(char* data, size_t /*bytes*/) { cudaFreeAsync(data, stream); }

  cudaStream_t stream;
};

// Algorithms may return before they have finished. `stream` must outlive the policy.
inline auto ThrustPolicy(Stream& stream) {
  const auto handle = static_cast<cudaStream_t>(stream.Activate());
  return thrust::cuda::par_nosync(StreamAllocator{handle}).on(handle);
}

#else

inline auto ThrustPolicy(Stream& /*stream*/) { return thrust::host; }

#endif

}  // namespace cleave
