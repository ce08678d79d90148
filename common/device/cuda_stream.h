#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "common/device/stream.h"

namespace cleave {

// The Stream of CudaKind().
class CudaStream final : public Stream {
 public:
  explicit CudaStream(int gpu);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  void* Allocate(size_t bytes) override;
  void Free(void* data, size_t bytes) noexcept override;
  bool StallsOnFree() const override { return true; }
  void CopyIn(void* to, const void* host, size_t bytes) override;
  void CopyOut(void* host, const void* from, size_t bytes) override;
  void QueueCopyIn(void* to, const void* host, size_t bytes) override;
  void Synchronize() override;
  Event RecordEvent() override;
  void SynchronizeEvent(const Event& event) override;
  void WaitEvent(const Event& event) override;
  void* Activate() override;

  // Whether a CudaStream has come to its event. It does not wait.
  static bool HasReached(const Event& event);

  // Declares that the stream's results cannot be trusted. From then on, the host's waits for it or
  // for its events throw Aborted with the first `cause`, even those that have already begun. It
  // does not wake them. Thread-safe.
  //
  // CUDA cannot say this itself: an NCCL kernel that is aborted ends like one that has succeeded.
  void Invalidate(const std::string& cause);
  void ThrowIfInvalid() const;

 private:
  class Validity;
  struct RecordedEvent;

  void Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);

  const int gpu_;
  const std::shared_ptr<Validity> validity_;  // Shared with its events, which may outlive it.
  cudaStream_t stream_ = nullptr;
};

}  // namespace cleave
