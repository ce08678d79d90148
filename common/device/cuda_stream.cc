#include "common/device/cuda_stream.h"

#include <mutex>
#include <optional>

#include "common/device/cuda_check.h"
#include "common/graph/waiting.h"

namespace cleave {

class CudaStream::Validity {
 public:
  void Revoke(const std::string& cause) {
    const std::scoped_lock lock(mutex_);
    if (!cause_) cause_ = cause;
  }

  void Check() const {
    const std::scoped_lock lock(mutex_);
    if (cause_) throw Aborted(*cause_);
  }

 private:
  mutable std::mutex mutex_;
  std::optional<std::string> cause_;
};

// What an Event of this kind points to.
struct CudaStream::RecordedEvent {
  static const RecordedEvent& Of(const Event& event) {
    return *static_cast<const RecordedEvent*>(event.get());
  }

  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> handle;
  std::shared_ptr<const Validity> validity;
};

CudaStream::CudaStream(int gpu) : gpu_(gpu), validity_(std::make_shared<Validity>()) {
  CheckCuda(cudaSetDevice(gpu_));
  CheckCuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
}

CudaStream::~CudaStream() { cudaStreamDestroy(stream_); }

void* CudaStream::Allocate(size_t bytes) {
  Activate();
  void* data = nullptr;
  CheckCuda(cudaMalloc(&data, bytes));
  return data;
}

void CudaStream::Free(void* data, size_t /*bytes*/) noexcept {
  cudaSetDevice(gpu_);
  cudaFree(data);
}

void CudaStream::CopyIn(void* to, const void* host, size_t bytes) {
  Copy(to, host, bytes, cudaMemcpyHostToDevice);
}

void CudaStream::CopyOut(void* host, const void* from, size_t bytes) {
  Copy(host, from, bytes, cudaMemcpyDeviceToHost);
}

void CudaStream::Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (bytes == 0) return;
  Activate();
  CheckCuda(cudaMemcpyAsync(to, from, bytes, kind, stream_));
  Synchronize();
}

// CUDA takes its own copy of pageable memory before it returns.
void CudaStream::QueueCopyIn(void* to, const void* host, size_t bytes) {
  Activate();
  if (bytes > 0) CheckCuda(cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, stream_));
}

void CudaStream::Synchronize() {
  CheckCuda(cudaStreamSynchronize(stream_));
  ThrowIfInvalid();
}

Event CudaStream::RecordEvent() {
  Activate();
  cudaEvent_t handle = nullptr;
  CheckCuda(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
  Event event =
      std::make_shared<RecordedEvent>(RecordedEvent{{handle, cudaEventDestroy}, validity_});
  CheckCuda(cudaEventRecord(handle, stream_));
  return event;
}

void CudaStream::SynchronizeEvent(const Event& event) {
  const RecordedEvent& recorded = RecordedEvent::Of(event);
  CheckCuda(cudaEventSynchronize(recorded.handle.get()));
  recorded.validity->Check();
}

void CudaStream::WaitEvent(const Event& event) {
  Activate();
  CheckCuda(cudaStreamWaitEvent(stream_, RecordedEvent::Of(event).handle.get()));
}

void* CudaStream::Activate() {
  CheckCuda(cudaSetDevice(gpu_));
  return stream_;
}

bool CudaStream::HasReached(const Event& event) {
  const cudaError_t state = cudaEventQuery(RecordedEvent::Of(event).handle.get());
  if (state != cudaErrorNotReady) CheckCuda(state);
  return state == cudaSuccess;
}

void CudaStream::Invalidate(const std::string& cause) { validity_->Revoke(cause); }

void CudaStream::ThrowIfInvalid() const { validity_->Check(); }

}  // namespace cleave
