#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/membership.pb.h"
#include "server/wait.h"

namespace cleave {

// A call's error, with the name of the daemon that was called. Its code is kept.
absl::Status Blame(const v1::Daemon& daemon, const absl::Status& error);

// Collects the outcomes of an attempt's concurrent calls, and picks the first cause of a failure.
// Thread-safe.
//
// When one daemon fails the others soon return ABORTED, and may be heard first. So ABORTED stands
// only if nothing else is reported within `patience`.
class AttemptMonitor {
 public:
  explicit AttemptMonitor(Clock::duration patience = std::chrono::seconds(2))
      : patience_(patience) {}

  // Notes that a call to `daemon` has done its part, or failed.
  void Report(const v1::Daemon& daemon, const absl::Status& outcome);
  // Fails the attempt for a reason outside its calls.
  void Stop(const absl::Status& cause);

  // Waits for `count` more successes, or returns the first cause once that is settled. After any
  // failure it never returns OK.
  absl::Status Await(int count);

  // The instances whose calls returned UNAVAILABLE, each once.
  std::vector<std::string> Unreachable() const;

 private:
  // These need the lock.
  void Record(const absl::Status& error);
  bool Settled() const;

  const Clock::duration patience_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  int successes_ = 0;
  absl::Status cause_;
  Clock::time_point settles_at_;  // Until then, `cause_` can be displaced.
  std::vector<std::string> unreachable_;
};

}  // namespace cleave
