#pragma once

#include <memory>

#include "common/graph/memory.h"

#ifdef CLEAVE_WITH_CUDA
#include "common/graph/cuda_check.h"
#endif

namespace cleave {

// A point in the work queued on a GPU's stream. The CPU queues nothing, so has always reached it.
class StreamMark {
 public:
  // Marks the end of what the stream of `memory` has been given so far.
  void Set([[maybe_unused]] Memory& memory) {
#ifdef CLEAVE_WITH_CUDA
    const auto stream = static_cast<cudaStream_t>(memory.UseStream());
    if (stream == nullptr) return;
    if (event_ == nullptr) {
      cudaEvent_t event = nullptr;
      CheckCuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
      event_.reset(event, cudaEventDestroy);
    }
    CheckCuda(cudaEventRecord(event_.get(), stream));
#endif
  }

  void Wait() const {
#ifdef CLEAVE_WITH_CUDA
    if (event_ != nullptr) CheckCuda(cudaEventSynchronize(event_.get()));
#endif
  }

  // Has another stream's later work wait for the mark, while the host goes on.
  void HoldBack([[maybe_unused]] Memory& other) const {
#ifdef CLEAVE_WITH_CUDA
    if (event_ == nullptr) return;
    CheckCuda(cudaStreamWaitEvent(static_cast<cudaStream_t>(other.UseStream()), event_.get()));
#endif
  }

#ifdef CLEAVE_WITH_CUDA
 private:
  std::shared_ptr<CUevent_st> event_;
#endif
};

}  // namespace cleave
