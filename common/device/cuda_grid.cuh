#pragma once

// The Grid of grid.h for CUDA. Its two kernels are the only ones that Cleave launches itself.

#include <algorithm>

#include "common/device/cuda_check.h"
#include "common/device/grid.h"
#include "common/device/stream.h"

namespace cleave {

// Its members compile for the host too, since their callers do, but are never called there.
struct CudaWarp {
  static constexpr int kLanes = kWarpLanes;
  template <typename T>
  using PerLane = OwnLane<T>;

  template <typename Body>
  CLEAVE_HOST_DEVICE void Each(const Body& body) const {
    Barrier();
    body(lane);
    Barrier();
  }

  template <typename Value, typename Combine>
  CLEAVE_HOST_DEVICE auto Reduce(const Value& value, const Combine& combine) const {
    Barrier();
    auto own = value(lane);
    Barrier();
#ifdef __CUDA_ARCH__
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      own = combine(own, __shfl_down_sync(kAllLanes, own, distance));
    }
    own = __shfl_sync(kAllLanes, own, 0);
#endif
    return own;
  }

  CLEAVE_HOST_DEVICE static void Barrier() {
#ifdef __CUDA_ARCH__
    __syncwarp();
#endif
  }

  static constexpr unsigned kAllLanes = 0xffffffffU;
  int lane;
};

inline constexpr int kCudaBlockThreads = 256;

// Without __grid_constant__, a thread that indexes an array in `body` first copies all of it to
// local memory.
template <typename Body>
__global__ void __launch_bounds__(kCudaBlockThreads)
    ThreadKernel(const __grid_constant__ Body body, int64_t count) {
  const int64_t threads = int64_t{gridDim.x} * kCudaBlockThreads;
  for (int64_t i = int64_t{blockIdx.x} * kCudaBlockThreads + threadIdx.x; i < count; i += threads) {
    body(i);
  }
}

// Asking for just one resident block keeps ptxas from spilling registers to fit more.
template <typename Body>
__global__ void __launch_bounds__(kCudaBlockThreads, 1)
    WarpKernel(const __grid_constant__ Body body, int64_t count) {
  constexpr int kBlockWarps = kCudaBlockThreads / kWarpLanes;
  const CudaWarp warp{static_cast<int>(threadIdx.x % kWarpLanes)};
  const int64_t warps = int64_t{gridDim.x} * kBlockWarps;
  for (int64_t i = int64_t{blockIdx.x} * kBlockWarps + threadIdx.x / kWarpLanes; i < count;
       i += warps) {
    body(warp, i);
  }
}

class CudaGrid {
 public:
  using Warp = CudaWarp;

  explicit CudaGrid(Stream& stream) : stream_(stream) {}

  template <typename Body>
  void ForEachThread(int64_t count, const Body& body, int64_t most_threads = kAllThreads) const {
    if (count == 0) return;
    const cudaStream_t stream = handle();
    ThreadKernel<<<BlocksFor(std::min(count, most_threads)), kCudaBlockThreads, 0, stream>>>(body,
                                                                                             count);
    CheckCuda(cudaGetLastError());
  }

  template <typename Body>
  void ForEachWarp(int64_t count, const Body& body) const {
    if (count == 0) return;
    const cudaStream_t stream = handle();
    WarpKernel<<<BlocksFor(count * kWarpLanes), kCudaBlockThreads, 0, stream>>>(body, count);
    CheckCuda(cudaGetLastError());
  }

  // Also makes the GPU the calling thread's current one.
  cudaStream_t handle() const { return static_cast<cudaStream_t>(stream_.Activate()); }

 private:
  static unsigned BlocksFor(int64_t threads) {
    constexpr int64_t kMostBlocks = 1 << 20;
    return static_cast<unsigned>(std::min(kMostBlocks, (threads - 1) / kCudaBlockThreads + 1));
  }

  Stream& stream_;
};

}  // namespace cleave
