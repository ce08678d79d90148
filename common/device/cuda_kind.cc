#include "common/device/cuda_kind.h"

#include <cstdlib>
#include <cstring>

#include "common/device/cuda_check.h"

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

class CudaStream final : public Stream {
 public:
  explicit CudaStream(int gpu) : gpu_(gpu) {
    CheckCuda(cudaSetDevice(gpu_));
    CheckCuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    // Thrust's scratch comes from this pool, which by default empties at every synchronisation.
    cudaMemPool_t pool = nullptr;
    uint64_t kept_bytes = uint64_t{1} << 30;
    CheckCuda(cudaDeviceGetDefaultMemPool(&pool, gpu_));
    CheckCuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  }
  ~CudaStream() override { cudaStreamDestroy(stream_); }

  void* Allocate(size_t bytes) override {
    Activate();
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
  Event RecordEvent() override {
    Activate();
    cudaEvent_t event = nullptr;
    CheckCuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    Event owned(event, cudaEventDestroy);
    CheckCuda(cudaEventRecord(event, stream_));
    return owned;
  }
  void SynchronizeEvent(const Event& event) override {
    CheckCuda(cudaEventSynchronize(static_cast<cudaEvent_t>(event.get())));
  }
  void WaitEvent(const Event& event) override {
    Activate();
    CheckCuda(cudaStreamWaitEvent(stream_, static_cast<cudaEvent_t>(event.get())));
  }
  void* Activate() override {
    CheckCuda(cudaSetDevice(gpu_));
    return stream_;
  }

 private:
  void Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    if (bytes == 0) return;
    Activate();
    CheckCuda(cudaMemcpyAsync(to, from, bytes, kind, stream_));
    Synchronize();
  }

  int gpu_;
  cudaStream_t stream_ = nullptr;
};

cudaDeviceProp PropertiesOf(int gpu) {
  cudaDeviceProp properties;
  CheckCuda(cudaGetDeviceProperties(&properties, gpu));
  return properties;
}

class Cuda final : public DeviceKind {
 public:
  std::string_view name() const override { return "cuda"; }
  DeviceCapabilities capabilities() const override {
    return {.massively_parallel = true, .supports_nccl = true};
  }

  int Count() const override {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
  }
  std::string DriverError() const override {
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    return error == cudaSuccess ? "" : cudaGetErrorString(error);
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
