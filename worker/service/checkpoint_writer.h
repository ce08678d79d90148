#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "cleave/v1/assignment.pb.h"
#include "common/job/job_plan.h"
#include "worker/training_state.h"

namespace cleave {

// Sends checkpoints to the store from a thread of its own, so that no step waits for a disk.
// Thread-safe. Destroying it abandons a write that is under way.
class CheckpointWriter {
 public:
  // The references must outlive it. `written` counts checkpoints, and `writing` is 1 during one.
  CheckpointWriter(const v1::Assignment& assignment, const JobPlan& job,
                   prometheus::Counter& written, prometheus::Gauge& writing);

  // Returns at once. It replaces an older checkpoint whose write has not begun.
  void Add(Checkpoint checkpoint);
  // Blocks until the newest checkpoint is durable. Throws if a write has failed.
  void Flush(const std::stop_token& stop);
  void ThrowIfWriteFailed();

  // How many steps the newest durable checkpoint has.
  int64_t durable_step() const { return durable_step_; }

 private:
  void Run(const std::stop_token& stop);

  const v1::Assignment& assignment_;
  const JobPlan& job_;
  prometheus::Counter& written_;
  prometheus::Gauge& writing_;
  std::atomic<int64_t> durable_step_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Checkpoint> waiting_;
  int64_t newest_step_;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace cleave
