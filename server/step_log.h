#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/coordinator.pb.h"
#include "server/wait.h"

namespace cleave {

// A job's training steps, in memory, for WatchSteps. Thread-safe.
class StepLog {
 public:
  // Appends those that come next, and ignores the rest: each attempt sends all steps again from the
  // first.
  void Add(const google::protobuf::RepeatedPtrField<v1::Step>& steps);
  // Says that no more will come.
  void Close();

  // Waits for steps beyond the first `after`, and returns as many as suit one message. It returns
  // none once the log is closed and has no more. CANCELLED if the caller goes away.
  absl::StatusOr<v1::WatchStepsResponse> Await(int64_t after, const Abandoned& abandoned) const;

 private:
  // Smaller than a v1::Step, since a job may have millions.
  struct Entry {
    double loss;
    double seconds;
    std::optional<double> val_score;
  };

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::vector<Entry> entries_;
  bool closed_ = false;
};

}  // namespace cleave
