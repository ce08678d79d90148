#pragma once

#include <memory>
#include <span>
#include <string>

#include "common/device/device_kind.h"

namespace cleave {

// Where a sampler or a worker computes: one device, and the CPU threads that it may use. A plain
// value, like torch.device.
struct Processor {
  DeviceCapabilities capabilities() const { return kind->capabilities(); }
  // "cpu", or as in "cuda:0".
  std::string name() const;

  Processor WithThreads(int count) const { return {kind, index, count}; }
  // 0 is no limit.
  Processor WithThreadsUpTo(int most) const {
    return WithThreads(most > 0 && most < threads ? most : threads);
  }

  const DeviceKind* kind = &CpuKind();
  int index = 0;
  int threads = 1;
};

inline std::shared_ptr<Stream> MakeStream(const Processor& processor) {
  return processor.kind->MakeStream(processor.index);
}

inline std::shared_ptr<Allocator> MakePinnedAllocator(const Processor& processor) {
  return processor.kind->MakePinnedAllocator(processor.index);
}

// Interprets a daemon's --device, --pair and --threads. Without an index, pair N takes device N, in
// rotation. "auto" takes the first of `kinds` that is present. Throws std::invalid_argument if
// there is no such device.
Processor ChooseProcessor(const std::string& device, const std::string& pair, int threads,
                          std::span<const DeviceKind* const> kinds = DeviceKinds());

// Call before any thread starts. By default OpenMP's threads spin for 200 ms after each loop, on
// cores that the sampler and the network need.
void LetIdleThreadsSleep();

// Gives the system back what the host's heap keeps of freed temporaries.
void ReleaseFreedMemory();

}  // namespace cleave
