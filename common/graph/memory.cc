#include "common/graph/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

#ifdef CLEAVE_WITH_CUDA
#include "common/graph/cuda_check.h"
#endif

namespace cleave {
namespace {

class HostMemory final : public Memory {
 public:
  void* Allocate(size_t bytes) override {
    constexpr size_t kCacheLine = 64;
    constexpr size_t kHugePage = size_t{2} << 20;
    const bool large = bytes >= 2 * kHugePage;
    void* data = nullptr;
    if (posix_memalign(&data, large ? kHugePage : kCacheLine, bytes) != 0) {
      throw std::runtime_error("out of memory: cannot allocate " + std::to_string(bytes) +
                               " bytes");
    }
    // Random gathers over small pages spend much of their time on address translation.
    if (large) madvise(data, bytes, MADV_HUGEPAGE);
    return data;
  }
  void Free(void* data) noexcept override { std::free(data); }
  void CopyIn(void* to, const void* host, size_t bytes) override { CopyOut(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, from, bytes);
  }
};

#ifdef CLEAVE_WITH_CUDA
class CudaMemory final : public Memory {
 public:
  explicit CudaMemory(int gpu) : gpu_(gpu) {
    CheckCuda(cudaSetDevice(gpu_));
    CheckCuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    // Thrust's scratch comes from this pool, which by default empties at every synchronisation.
    cudaMemPool_t pool = nullptr;
    uint64_t kept_bytes = uint64_t{1} << 30;
    CheckCuda(cudaDeviceGetDefaultMemPool(&pool, gpu_));
    CheckCuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  }
  ~CudaMemory() override { cudaStreamDestroy(stream_); }

  void* Allocate(size_t bytes) override {
    UseStream();
    void* data = nullptr;
    CheckCuda(cudaMalloc(&data, bytes));
    return data;
  }
  void Free(void* data) noexcept override {
    cudaSetDevice(gpu_);
    cudaFree(data);
  }
  void CopyIn(void* to, const void* host, size_t bytes) override {
    Copy(to, host, bytes, cudaMemcpyHostToDevice);
  }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    Copy(host, from, bytes, cudaMemcpyDeviceToHost);
  }
  void Synchronize() override { CheckCuda(cudaStreamSynchronize(stream_)); }
  void* UseStream() override {
    CheckCuda(cudaSetDevice(gpu_));
    return stream_;
  }

 private:
  void Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    if (bytes == 0) return;
    UseStream();
    CheckCuda(cudaMemcpyAsync(to, from, bytes, kind, stream_));
    Synchronize();
  }

  int gpu_;
  cudaStream_t stream_ = nullptr;
};
#endif

}  // namespace

std::shared_ptr<Memory> MakeMemory([[maybe_unused]] const Processor& processor) {
#ifdef CLEAVE_WITH_CUDA
  if (processor.is_gpu()) return std::make_shared<CudaMemory>(processor.gpu);
#endif
  return std::make_shared<HostMemory>();
}

}  // namespace cleave
