#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "common/graph/batch.h"

namespace cleave {

// Fills the batches of successive steps on its own thread, a few ahead of their use, in a ring of
// reused buffers.
class Prefetcher {
 public:
  // Must return or throw soon after `stop` is requested.
  using Fill = std::function<void(int64_t step, Batch& batch, const std::stop_token& stop)>;

  Prefetcher(const std::shared_ptr<Memory>& memory, int layers, int64_t steps, Fill fill);

  // The next step's batch, valid until the next call. Throws what filling it threw.
  const Batch& Next(const std::stop_token& stop);

 private:
  void Run(const std::stop_token& stop);

  const int64_t steps_;
  const Fill fill_;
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
