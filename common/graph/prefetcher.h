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
// buffers.
class Prefetcher {
 public:
  // Fills a group of batches, the first of which has the number `first`, from 0. Must return or
  // throw soon after `stop` is requested.
  using Fill =
      std::function<void(int64_t first, std::span<Batch> batches, const std::stop_token& stop)>;

  static constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

  Prefetcher(const std::shared_ptr<Stream>& stream, int layers, int64_t count, PrefetchDepth pace,
             Fill fill);

  // Valid for as many calls as the pace holds. Throws what filling it threw.
  const Batch& Next(const std::stop_token& stop);

 private:
  void Run(const std::stop_token& stop);

  const int64_t count_;
  const PrefetchDepth pace_;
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
