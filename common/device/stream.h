#pragma once

// Memory and ordering on one device. Failures throw std::runtime_error.

#include <cstddef>
#include <memory>

namespace cleave {

// Hands out memory that one device's kernels can read and write. Thread-safe.
class Allocator {
 public:
  virtual ~Allocator() = default;

  virtual void* Allocate(size_t bytes) = 0;
  // `bytes` is what Allocate was given. Work that is already queued may still use the memory.
  virtual void Free(void* data, size_t bytes) noexcept = 0;
  // Whether Free waits for every stream of the device, as cudaFree does.
  virtual bool StallsOnFree() const { return false; }

  // Copy from and to the host. Each is complete when it returns. On a Stream, it runs after the
  // work that is already queued.
  virtual void CopyIn(void* to, const void* host, size_t bytes) = 0;
  virtual void CopyOut(void* host, const void* from, size_t bytes) = 0;
};

// A point in a stream's queue, like a CUDA event. The CPU queues nothing, so its events are null
// and have always been reached.
using Event = std::shared_ptr<void>;

// A queue of work that a device runs in order, like a CUDA stream. It is also an allocator of that
// device's memory, so that copies take their turn in the queue. The defaults are the CPU's.
class Stream : public Allocator {
 public:
  // Blocks until the queue is empty. Any other stream may then read what this one wrote.
  virtual void Synchronize() {}

  // As CopyIn for a few bytes, but need not wait for the queue. `host` may be reused at once.
  virtual void QueueCopyIn(void* to, const void* host, size_t bytes) { CopyIn(to, host, bytes); }

  // Marks the end of what has been queued so far.
  virtual Event RecordEvent() { return nullptr; }
  // These two take an event of any stream of the same device. The first blocks the calling thread
  // until it is reached. The second returns at once, and delays this stream's later work instead.
  virtual void SynchronizeEvent(const Event& /*event*/) {}
  virtual void WaitEvent(const Event& /*event*/) {}

  // Makes the device the calling thread's current one, and returns the native handle that its
  // kernels are launched on, such as a cudaStream_t.
  virtual void* Activate() { return nullptr; }
};

}  // namespace cleave
