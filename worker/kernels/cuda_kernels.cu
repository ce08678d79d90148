// Runs each operation's own logic, with a thread for each element or float4. A warp spans
// neighbouring columns of a row, so its loads coalesce and its edge lookups are shared.

#include <algorithm>

#include "common/device/cuda_check.h"
#include "worker/kernels/cuda_kernels.h"
#include "worker/kernels/float4_operations.h"

namespace cleave {
namespace {

constexpr int kBlockThreads = 256;
constexpr int kWarpThreads = 32;
constexpr unsigned kAllLanes = 0xffffffffU;
constexpr int64_t kMaxBlocks = 1 << 20;

unsigned BlocksFor(int64_t threads) {
  return static_cast<unsigned>(std::min(kMaxBlocks, (threads - 1) / kBlockThreads + 1));
}

__device__ int64_t ThreadIndex() { return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; }
__device__ int64_t ThreadCount() { return int64_t{gridDim.x} * kBlockThreads; }

template <typename Elementwise>
__global__ void ForEachElement(Elementwise operation, int64_t elements, int64_t columns) {
  for (int64_t i = ThreadIndex(); i < elements; i += ThreadCount()) {
    operation(i / columns, i % columns);
  }
}

template <typename Elementwise>
__global__ void ForEachFloat4(Elementwise operation, int64_t vectors, int64_t per_row) {
  for (int64_t i = ThreadIndex(); i < vectors; i += ThreadCount()) {
    RunFloat4(operation, i / per_row, i % per_row * kFloat4Columns);
  }
}

// A whole warp computes each dot product, since one thread's loads of a row would not coalesce.
__global__ void EdgeDotByWarp(EdgeDot dot, int64_t elements, int64_t heads) {
  const int lane = threadIdx.x % kWarpThreads;
  for (int64_t i = ThreadIndex() / kWarpThreads; i < elements; i += ThreadCount() / kWarpThreads) {
    const int64_t destination = i / heads;
    const int64_t head = i % heads;
    const int64_t* offsets = dot.edges.offsets;
    for (int64_t edge = offsets[destination]; edge < offsets[destination + 1]; ++edge) {
      float sum = dot.PartialDot(destination, edge, head, lane, kWarpThreads);
      for (int distance = kWarpThreads / 2; distance > 0; distance /= 2) {
        sum += __shfl_down_sync(kAllLanes, sum, distance);
      }
      if (lane == 0) dot.out[edge][head] = sum;
    }
  }
}

template <typename Elementwise>
void Launch(const Elementwise& operation, int64_t elements, cudaStream_t stream) {
  if constexpr (HasFloat4<Elementwise>) {
    if (FitsFloat4(operation)) {
      const int64_t vectors = elements / kFloat4Columns;
      ForEachFloat4<<<BlocksFor(vectors), kBlockThreads, 0, stream>>>(
          operation, vectors, operation.columns() / kFloat4Columns);
      return;
    }
  }
  ForEachElement<<<BlocksFor(elements), kBlockThreads, 0, stream>>>(operation, elements,
                                                                    operation.columns());
}

void Launch(const EdgeDot& dot, int64_t elements, cudaStream_t stream) {
  EdgeDotByWarp<<<BlocksFor(elements * kWarpThreads), kBlockThreads, 0, stream>>>(dot, elements,
                                                                                  dot.columns());
}

}  // namespace

void RunOnCuda(const ElementwiseOperation& operation, Stream& stream) {
  const auto cuda_stream = static_cast<cudaStream_t>(stream.Activate());
  std::visit(
      [cuda_stream](const auto& chosen) {
        const int64_t elements = chosen.rows() * chosen.columns();
        if (elements > 0) Launch(chosen, elements, cuda_stream);
      },
      operation);
  CheckCuda(cudaGetLastError());
}

}  // namespace cleave
