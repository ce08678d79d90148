#include "common/graph/prefetcher.h"

#include <utility>

#include "common/graph/waiting.h"

namespace cleave {
namespace {

// One batch in use, and three ahead of it.
constexpr int kRingSize = 4;

}  // namespace

Prefetcher::Prefetcher(const std::shared_ptr<Memory>& memory, int layers, int64_t steps, Fill fill)
    : steps_(steps), fill_(std::move(fill)) {
  for (int slot = 0; slot < kRingSize; ++slot) ring_.emplace_back(memory, layers);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

const Batch& Prefetcher::Next(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (taken_ == steps_) throw std::out_of_range("the job has no more steps");
  released_ = taken_;
  changed_.notify_all();
  Await(changed_, lock, stop, "a batch", [this] { return filled_ > taken_ || failure_; });
  if (filled_ == taken_) std::rethrow_exception(failure_);
  return ring_[taken_++ % kRingSize];
}

void Prefetcher::Run(const std::stop_token& stop) {
  try {
    for (int64_t step = 0; step < steps_; ++step) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return step < released_ + kRingSize; });
      ThrowIfStopped(stop);
      lock.unlock();
      fill_(step, ring_[step % kRingSize], stop);
      lock.lock();
      ++filled_;
      changed_.notify_all();
    }
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  }
}

}  // namespace cleave
