// Runs each operation's own logic, a thread an element or a quad. A warp spans neighbouring columns
// of a row, so its loads coalesce and its edge lookups are shared.

#include <algorithm>

#include "common/device/cuda_check.h"
#include "worker/kernels/kernels.h"
#include "worker/kernels/quad_operations.h"

namespace cleave {
namespace {

constexpr int kBlockThreads = 256;
constexpr int kWarpThreads = 32;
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
__global__ void ForEachQuad(Elementwise operation, int64_t quads, int64_t per_row) {
  for (int64_t i = ThreadIndex(); i < quads; i += ThreadCount()) {
    RunQuad(operation, i / per_row, i % per_row * kQuadColumns);
  }
}

// A warp an element, since a thread an element would read each row alone.
__global__ void EdgeDotByWarp(EdgeDot dot, int64_t elements, int64_t heads) {
  const int lane = threadIdx.x % kWarpThreads;
  for (int64_t i = ThreadIndex() / kWarpThreads; i < elements; i += ThreadCount() / kWarpThreads) {
    const int64_t destination = i / heads;
    const int64_t head = i % heads;
    const int64_t* offsets = dot.edges.offsets;
    for (int64_t edge = offsets[destination]; edge < offsets[destination + 1]; ++edge) {
      float sum = dot.PartialDot(destination, edge, head, lane, kWarpThreads);
      for (int distance = kWarpThreads / 2; distance > 0; distance /= 2) {
        sum += __shfl_down_sync(0xffffffffU, sum, distance);
      }
      if (lane == 0) dot.out[edge][head] = sum;
    }
  }
}

template <typename Elementwise>
void Launch(const Elementwise& operation, int64_t elements, cudaStream_t stream) {
  if constexpr (HasQuads<Elementwise>) {
    if (FitsQuads(operation)) {
      const int64_t quads = elements / kQuadColumns;
      ForEachQuad<<<BlocksFor(quads), kBlockThreads, 0, stream>>>(
          operation, quads, operation.columns() / kQuadColumns);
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

void RunOnGpu(const Operation& operation, Stream& stream) {
  const auto stream = static_cast<cudaStream_t>(stream.Activate());
  std::visit(
      [stream](const auto& chosen) {
        const int64_t elements = chosen.rows() * chosen.columns();
        if (elements > 0) Launch(chosen, elements, stream);
      },
      operation);
  CheckCuda(cudaGetLastError());
}

}  // namespace cleave
