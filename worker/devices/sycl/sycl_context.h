#pragma once

// What the streams and allocators of one SYCL device share: its context, queues and errors.

#include <atomic>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

namespace cleave {

// Returns `call()`, and turns SYCL's exceptions into the kind that stream.h promises.
template <typename Call>
auto CheckSycl(const Call& call) {
  try {
    return call();
  } catch (const sycl::exception& error) {
    throw std::runtime_error(std::string("SYCL: ") + error.what());
  }
}

// Thread-safe. It must outlive its queues and its memory.
class SyclContext {
 public:
  explicit SyclContext(const sycl::device& device) : device_(device), context_(device) {}

  // An in-order queue. Those of one context can wait for each other's events.
  sycl::queue OpenQueue() {
    const auto on_errors = [this](const sycl::exception_list& errors) { KeepFirst(errors); };
    const sycl::queue queue = CheckSycl([&] {
      return sycl::queue(context_, device_, on_errors, {sycl::property::queue::in_order()});
    });
    const std::scoped_lock lock(mutex_);
    return queues_.emplace_back(queue);
  }

  void CloseQueue(const sycl::queue& queue) noexcept {
    Drain(queue);
    const std::scoped_lock lock(mutex_);
    std::erase(queues_, queue);
  }

  // `kind` is device memory, or host memory that the device can reach.
  void* Allocate(size_t bytes, sycl::usm::alloc kind) {
    constexpr size_t kAlignment = 64;  // A cache line.
    void* data =
        CheckSycl([&] { return sycl::aligned_alloc(kAlignment, bytes, device_, context_, kind); });
    const bool on_device = kind == sycl::usm::alloc::device;
    if (data == nullptr && bytes > 0) {
      throw std::runtime_error("out of memory: SYCL cannot allocate " + std::to_string(bytes) +
                               " bytes of " + (on_device ? "device" : "pinned host") + " memory");
    }
    if (on_device) device_bytes_ += bytes;
    return data;
  }

  // Unlike cudaFree, sycl::free need not wait for the kernels that still use the memory.
  void Free(void* data, size_t bytes, sycl::usm::alloc kind) noexcept {
    for (const sycl::queue& queue : Queues()) Drain(queue);
    KeepErrorOf([&] { sycl::free(data, context_); });
    if (kind == sycl::usm::alloc::device) device_bytes_ -= bytes;
  }

  // The first error of queued work, or empty. SYCL leaves the device's state undefined after one,
  // so it is never cleared.
  std::string Failure() const {
    const std::scoped_lock lock(mutex_);
    return failure_;
  }

  // What this process has allocated on the device.
  int64_t device_bytes() const { return static_cast<int64_t>(device_bytes_); }

 private:
  std::vector<sycl::queue> Queues() const {
    const std::scoped_lock lock(mutex_);
    return queues_;
  }

  void Drain(sycl::queue queue) noexcept {
    KeepErrorOf([&] { queue.wait_and_throw(); });
  }

  // SYCL may call this from a queue's destructor, so it must not throw.
  void KeepFirst(const sycl::exception_list& errors) noexcept {
    if (errors.size() > 0) KeepErrorOf([&] { std::rethrow_exception(*errors.begin()); });
  }

  template <typename Call>
  void KeepErrorOf(const Call& call) noexcept {
    try {
      call();
    } catch (const std::exception& error) {
      const std::scoped_lock lock(mutex_);
      if (failure_.empty()) failure_ = std::string("SYCL: ") + error.what();
    }
  }

  const sycl::device device_;
  const sycl::context context_;
  std::atomic<size_t> device_bytes_ = 0;
  mutable std::mutex mutex_;
  std::vector<sycl::queue> queues_;
  std::string failure_;
};

}  // namespace cleave
