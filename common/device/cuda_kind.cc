#include "common/device/cuda_kind.h"

#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "common/device/cuda_check.h"
#include "common/device/cuda_stream.h"

namespace cleave {
namespace {

class PinnedAllocator final : public Allocator {
 public:
  explicit PinnedAllocator(int gpu) : gpu_(gpu) {}

  void* Allocate(size_t bytes) override {
    CheckCuda(cudaSetDevice(gpu_));
    void* data = nullptr;
    CheckCuda(cudaHostAlloc(&data, bytes, cudaHostAllocMapped));
    return data;
  }
  void Free(void* data, size_t /*bytes*/) noexcept override {
    cudaSetDevice(gpu_);
    // A failed job may leave kernels queued that still read it.
    cudaDeviceSynchronize();
    cudaFreeHost(data);
  }
  void CopyIn(void* to, const void* host, size_t bytes) override { CopyOut(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, from, bytes);
  }

 private:
  int gpu_;
};

cudaDeviceProp PropertiesOf(int gpu) {
  cudaDeviceProp properties;
  CheckCuda(cudaGetDeviceProperties(&properties, gpu));
  return properties;
}

using ComputeCapability = std::pair<int, int>;  // Major and minor.

// As in "7.5".
std::string CapabilityName(ComputeCapability capability) {
  return std::to_string(capability.first) + "." + std::to_string(capability.second);
}

// Empty if this build has code for the GPU.
std::string WhyTooOld(int gpu) {
  constexpr ComputeCapability kTuring = {7, 5};
  ComputeCapability found;
  CheckCuda(cudaDeviceGetAttribute(&found.first, cudaDevAttrComputeCapabilityMajor, gpu));
  CheckCuda(cudaDeviceGetAttribute(&found.second, cudaDevAttrComputeCapabilityMinor, gpu));
  if (found >= kTuring) return "";
  return "cuda:" + std::to_string(gpu) + ", " + PropertiesOf(gpu).name +
         ", has compute capability " + CapabilityName(found) + ", and Cleave needs " +
         CapabilityName(kTuring) + " (Turing) or later";
}

struct UsableGpus {
  int count = 0;
  std::string why_no_more;  // Empty if there are no more.
};

// Indices are CUDA's own, so the count ends at the first GPU that is too old. By default CUDA lists
// the fastest first.
UsableGpus FindUsableGpus() {
  int present = 0;
  const cudaError_t error = cudaGetDeviceCount(&present);
  if (error != cudaSuccess) return {0, cudaGetErrorString(error)};
  for (int gpu = 0; gpu < present; ++gpu) {
    const std::string why = WhyTooOld(gpu);
    if (why.empty()) continue;
    return {gpu, gpu + 1 < present ? why + "; CUDA_VISIBLE_DEVICES can leave it out" : why};
  }
  return {present, ""};
}

class Cuda final : public DeviceKind {
 public:
  std::string_view name() const override { return "cuda"; }
  DeviceCapabilities capabilities() const override {
    return {.massively_parallel = true, .supports_nccl = true};
  }

  int Count() const override { return FindUsableGpus().count; }
  std::string DriverError() const override { return FindUsableGpus().why_no_more; }

  // After a "sticky" error, such as an illegal address in a kernel, every call in the process fails
  // with it. So a call that does nothing finds one, whether CUDA, cuBLAS or NCCL met it first.
  std::string FatalError(int index) const override {
    cudaError_t error = cudaSetDevice(index);
    if (error == cudaSuccess) error = cudaStreamQuery(nullptr);
    cudaGetLastError();
    const bool usable =
        error == cudaSuccess || error == cudaErrorNotReady || error == cudaErrorMemoryAllocation;
    return usable ? "" : std::string("CUDA: ") + cudaGetErrorString(error);
  }

  std::shared_ptr<Stream> MakeStream(int index) const override {
    return std::make_shared<CudaStream>(index);
  }
  std::shared_ptr<Allocator> MakePinnedAllocator(int index) const override {
    return std::make_shared<PinnedAllocator>(index);
  }

  std::string ModelName(int index) const override { return PropertiesOf(index).name; }
  // NCCL counts one GPU as two if its processes differ in NCCL_HOSTID, so this does too.
  std::string Uuid(int index) const override {
    constexpr char kDigits[] = "0123456789abcdef";
    const cudaDeviceProp properties = PropertiesOf(index);
    std::string uuid;
    for (const unsigned char byte : properties.uuid.bytes) {
      uuid += {kDigits[byte / 16], kDigits[byte % 16]};
    }
    const char* host = std::getenv("NCCL_HOSTID");
    return host == nullptr ? uuid : uuid + "@" + host;
  }
  DeviceMemory MeasureMemory(int index) const override {
    size_t free = 0;
    size_t total = 0;
    if (cudaSetDevice(index) == cudaSuccess) cudaMemGetInfo(&free, &total);
    return {static_cast<int64_t>(free), static_cast<int64_t>(total)};
  }
};

}  // namespace

const DeviceKind& CudaKind() {
  static const Cuda kind;
  return kind;
}

}  // namespace cleave
