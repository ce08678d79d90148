#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/graph/processor.h"

namespace cleave {

// The host's memory, or a GPU's together with one stream of work on it. It is half of what a kind
// of device supplies; Device is the other. Failures throw.
class Memory {
 public:
  // A point in a stream. The CPU queues nothing, so has always reached it.
  using Mark = std::shared_ptr<void>;

  virtual ~Memory() = default;

  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* data, size_t bytes) noexcept = 0;
  // Copies run after the stream's earlier work, and are complete when they return.
  virtual void CopyIn(void* to, const void* host, size_t bytes) = 0;
  virtual void CopyOut(void* host, const void* from, size_t bytes) = 0;

  // Waits for the stream, after which any other may read what it wrote.
  virtual void Synchronize() {}
  // The end of what the stream has been given so far.
  virtual Mark SetMark() { return nullptr; }
  // For a mark of any stream of the device: the host waits for it, or this stream's later work
  // does.
  virtual void WaitFor(const Mark& /*mark*/) {}
  virtual void HoldUntil(const Mark& /*mark*/) {}
  // For the device's own kernels: makes it the calling thread's current one, and returns the
  // stream.
  virtual void* UseStream() { return nullptr; }
};

// Each call for a GPU makes a new stream.
std::shared_ptr<Memory> MakeMemory(const Processor& processor);

// Host memory that the processor's kernels can read and write: for a GPU, it is pinned.
std::shared_ptr<Memory> MakeSharedMemory(const Processor& processor);

// Gives the system back what the heap keeps of freed temporaries.
void ReleaseFreedMemory();

// Values in a Memory. It never shrinks, so a buffer that each step reuses soon stops allocating.
template <typename T>
class Array {
 public:
  explicit Array(const std::shared_ptr<Memory>& memory) : data_(nullptr, Release{memory}) {}
  Array(const std::shared_ptr<Memory>& memory, std::span<const T> host) : Array(memory) {
    Assign(host);
  }

  // Leaves the values undefined, and returns them.
  T* Resize(int64_t size) {
    if (size > capacity_) {
      // A buffer that has grown once will be asked for slightly more again.
      const int64_t capacity = capacity_ == 0 ? size : size + size / 8;
      size_ = capacity_ = 0;
      data_.reset();
      data_.get_deleter().bytes = capacity * sizeof(T);
      data_.reset(static_cast<T*>(memory().Allocate(capacity * sizeof(T))));
      capacity_ = capacity;
    }
    size_ = size;
    return data();
  }

  void Assign(std::span<const T> host) {
    memory().CopyIn(Resize(std::ssize(host)), host.data(), host.size_bytes());
  }

  std::vector<T> ToHost(int64_t first, int64_t count) const {
    std::vector<T> host(count);
    memory().CopyOut(host.data(), data() + first, count * sizeof(T));
    return host;
  }
  std::vector<T> ToHost() const { return ToHost(0, size_); }

  // Null while the array is empty.
  T* data() { return size_ == 0 ? nullptr : data_.get(); }
  const T* data() const { return size_ == 0 ? nullptr : data_.get(); }
  int64_t size() const { return size_; }
  Memory& memory() const { return *data_.get_deleter().memory; }

 private:
  struct Release {
    std::shared_ptr<Memory> memory;
    size_t bytes = 0;
    void operator()(T* data) const { memory->Free(data, bytes); }
  };

  std::unique_ptr<T, Release> data_;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

}  // namespace cleave
