#include "common/graph/memory.h"

#include <malloc.h>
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

// Large arrays bypass the heap, which would keep them once freed.
constexpr size_t kMappedBytes = size_t{128} << 10;

class HostMemory : public Memory {
 public:
  void* Allocate(size_t bytes) override {
    constexpr size_t kCacheLine = 64;
    void* data = nullptr;
    if (bytes < kMappedBytes) {
      if (posix_memalign(&data, kCacheLine, bytes) == 0) return data;
    } else if (data =
                   mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
               data != MAP_FAILED) {
      // Random gathers over small pages spend much of their time on address translation.
      madvise(data, bytes, MADV_HUGEPAGE);
      return data;
    }
    throw std::runtime_error("out of memory: cannot allocate " + std::to_string(bytes) + " bytes");
  }
  void Free(void* data, size_t bytes) noexcept override {
    if (bytes < kMappedBytes) {
      std::free(data);
    } else {
      munmap(data, bytes);
    }
  }
  void CopyIn(void* to, const void* host, size_t bytes) override { CopyOut(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, from, bytes);
  }
};

#ifdef CLEAVE_WITH_CUDA
class PinnedMemory final : public HostMemory {
 public:
  explicit PinnedMemory(int gpu) : gpu_(gpu) {}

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

 private:
  int gpu_;
};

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
  void Free(void* data, size_t /*bytes*/) noexcept override {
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
  Mark SetMark() override {
    UseStream();
    cudaEvent_t event = nullptr;
    CheckCuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    Mark mark(event, cudaEventDestroy);
    CheckCuda(cudaEventRecord(event, stream_));
    return mark;
  }
  void WaitFor(const Mark& mark) override {
    CheckCuda(cudaEventSynchronize(static_cast<cudaEvent_t>(mark.get())));
  }
  void HoldUntil(const Mark& mark) override {
    UseStream();
    CheckCuda(cudaStreamWaitEvent(stream_, static_cast<cudaEvent_t>(mark.get())));
  }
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

std::shared_ptr<Memory> MakeSharedMemory([[maybe_unused]] const Processor& processor) {
#ifdef CLEAVE_WITH_CUDA
  if (processor.is_gpu()) return std::make_shared<PinnedMemory>(processor.gpu);
#endif
  return std::make_shared<HostMemory>();
}

void ReleaseFreedMemory() { malloc_trim(0); }

}  // namespace cleave
