#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <limits>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "common/graph/batch.h"

namespace cleave {

// Fills successive batches on its own thread, a few ahead of their use, in a ring of reused
// buffers, as a DataLoader does. One thread at a time calls Next. Destroying it stops the thread.
class Prefetcher {
 public:
  // Fills a group of batches, the first of which has the number `first`, from 0. Must return or
  // throw soon after `stop` is requested.
  using Fill =
      std::function<void(int64_t first, std::span<Batch> batches, const std::stop_token& stop)>;

  static constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

  // Starts filling at once. Each batch has `layers` fragments, in the memory of `stream`.
  Prefetcher(const std::shared_ptr<Stream>& stream, int layers, int64_t count,
             PrefetchDepth prefetch, Fill fill);

  // The batch stays valid for `prefetch.held` calls. Throws what filling it threw, and
  // std::out_of_range after `count` batches.
  const Batch& Next(const std::stop_token& stop);

 private:
  void Run(const std::stop_token& stop);

  const int64_t count_;
  const PrefetchDepth prefetch_;
  Fill fill_;
  std::vector<Batch> ring_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t filled_ = 0;
  int64_t released_ = 0;
  int64_t taken_ = 0;
  std::exception_ptr failure_;

  std::jthread thread_;
};

}  // namespace cleave
