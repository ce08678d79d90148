#pragma once

// The Stream and the pinned Allocator of stream.h, on SYCL's unified shared memory (USM).

#include <cstring>
#include <memory>
#include <mutex>

#include "common/device/stream.h"
#include "worker/devices/sycl/sycl_context.h"

namespace cleave {

class SyclPinnedAllocator final : public Allocator {
 public:
  explicit SyclPinnedAllocator(SyclContext& context) : context_(context) {}

  void* Allocate(size_t bytes) override { return context_.Allocate(bytes, sycl::usm::alloc::host); }
  void Free(void* data, size_t bytes) noexcept override {
    context_.Free(data, bytes, sycl::usm::alloc::host);
  }
  bool StallsOnFree() const override { return true; }
  void CopyIn(void* to, const void* host, size_t bytes) override { CopyOut(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, from, bytes);
  }

 private:
  SyclContext& context_;
};

class SyclStream final : public Stream {
 public:
  explicit SyclStream(SyclContext& context) : context_(context), queue_(context.OpenQueue()) {}
  ~SyclStream() override { context_.CloseQueue(queue_); }

  // Queues the one command that `command(handler)` describes.
  template <typename Command>
  sycl::event Submit(const Command& command) {
    const std::scoped_lock lock(mutex_);
    return last_ = CheckSycl([&] { return queue_.submit(command); });
  }

  void* Allocate(size_t bytes) override {
    return context_.Allocate(bytes, sycl::usm::alloc::device);
  }
  void Free(void* data, size_t bytes) noexcept override {
    context_.Free(data, bytes, sycl::usm::alloc::device);
  }
  bool StallsOnFree() const override { return true; }
  void CopyIn(void* to, const void* host, size_t bytes) override { Copy(to, host, bytes); }
  void CopyOut(void* host, const void* from, size_t bytes) override { Copy(host, from, bytes); }

  void Synchronize() override { Await(Last()); }
  // The queue is in order, so the end of its last command is the end of them all.
  Event RecordEvent() override { return std::make_shared<sycl::event>(Last()); }
  void SynchronizeEvent(const Event& event) override { Await(Unwrap(event)); }
  // Standard SYCL has no barrier for a queue, so an empty kernel does the waiting.
  void WaitEvent(const Event& event) override {
    Submit([&](sycl::handler& handler) {
      handler.depends_on(Unwrap(event));
      handler.single_task([] {});
    });
  }

 private:
  static const sycl::event& Unwrap(const Event& event) {
    return *static_cast<const sycl::event*>(event.get());
  }

  sycl::event Last() const {
    const std::scoped_lock lock(mutex_);
    return last_;
  }

  void Copy(void* to, const void* from, size_t bytes) {
    if (bytes == 0) return;
    Await(Submit([&](sycl::handler& handler) { handler.memcpy(to, from, bytes); }));
  }

  // Also throws if any work on the device has failed, since this event may have depended on it.
  void Await(sycl::event event) const {
    CheckSycl([&] { event.wait_and_throw(); });
    if (const std::string failure = context_.Failure(); !failure.empty()) {
      throw std::runtime_error(failure);
    }
  }

  SyclContext& context_;
  mutable std::mutex mutex_;  // Any thread may copy.
  sycl::queue queue_;
  sycl::event last_;  // A new event counts as reached.
};

}  // namespace cleave
