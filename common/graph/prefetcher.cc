#include "common/graph/prefetcher.h"

#include <algorithm>
#include <utility>

#include "common/graph/waiting.h"

namespace cleave {

Prefetcher::Prefetcher(const std::shared_ptr<Stream>& stream, int layers, int64_t count,
                       PrefetchDepth prefetch, Fill fill)
    : count_(count), prefetch_(prefetch), fill_(std::move(fill)) {
  // Two groups can be ahead of those that the held batches lie in.
  const int groups = 2 + (prefetch.held + prefetch.group - 1) / prefetch.group;
  for (int slot = 0; slot < groups * prefetch.group; ++slot) ring_.emplace_back(stream, layers);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

const Batch& Prefetcher::Next(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (taken_ == count_) throw std::out_of_range("the job has no more steps");
  released_ = std::max(taken_ + 1 - prefetch_.held, int64_t{0});
  changed_.notify_all();
  Await(changed_, lock, stop, "a batch", [this] { return filled_ > taken_ || failure_; });
  if (filled_ == taken_) std::rethrow_exception(failure_);
  return ring_[taken_++ % ring_.size()];
}

void Prefetcher::Run(const std::stop_token& stop) {
  try {
    for (int64_t first = 0; first < count_; first += prefetch_.group) {
      const int64_t size = std::min<int64_t>(prefetch_.group, count_ - first);
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return first + size <= released_ + std::ssize(ring_); });
      ThrowIfStopped(stop);
      lock.unlock();
      fill_(first, std::span(ring_).subspan(first % ring_.size(), size), stop);
      lock.lock();
      filled_ += size;
      changed_.notify_all();
    }
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  }
}

}  // namespace cleave
