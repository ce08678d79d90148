#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "common/job/queue_limits.h"
#include "server/regrowth.h"
#include "server/wait.h"

namespace cleave {

// Whether an attempt ended because a daemon or a link did, so that another might succeed. Bad
// input, divergence, and want of memory or disk would only happen again.
inline bool IsFault(const absl::Status& outcome) {
  return absl::IsUnavailable(outcome) || absl::IsAborted(outcome) || absl::IsCancelled(outcome) ||
         absl::IsDeadlineExceeded(outcome) || absl::IsUnknown(outcome);
}

// When a job that has been interrupted may go on, and when it should give up. The caller supplies
// the time. Not thread-safe.
class Recovery {
 public:
  explicit Recovery(const QueueLimits& limits)
      : limits_(limits), regrowth_(limits.regrow_wait_seconds) {}

  Regrowth& regrowth() { return regrowth_; }
  const Regrowth& regrowth() const { return regrowth_; }

  // For a daemon's orderly shutdown, or the coordinator's restart.
  void Interrupt(Clock::time_point now) {
    since_ = retry_at_ = equipped_at_ = now;
    paused_ = false;
  }

  // For an attempt that ended as planned.
  void Pause(Clock::time_point now) {
    Interrupt(now);
    paused_ = true;
  }
  bool paused() const { return paused_; }
  Clock::time_point since() const { return since_; }

  // False if the job has used up its retries. A newer checkpoint restores them.
  bool Fault(Clock::time_point now, int64_t checkpoint_step) {
    if (checkpoint_step > checkpoint_step_) retries_ = 0;
    checkpoint_step_ = std::max(checkpoint_step_, checkpoint_step);
    Interrupt(now);
    // The waits double, and together outlast the lease of a dead daemon that no call has reached.
    if (retries_ > 0)
      retry_at_ += std::chrono::seconds(1 << std::min(retries_ - 1, kMostDoublings));
    return ++retries_ <= limits_.max_retries;
  }

  // Whether more than one attempt in a row has failed without a new checkpoint.
  bool KeepsFailing() const { return retries_ > 1; }
  bool IsBackingOff(Clock::time_point now) const { return now < retry_at_; }
  // After a pause, the workers that it had are still there.
  bool AcceptsFewerWorkers(Clock::time_point now) const {
    return paused_ || now >= since_ + std::chrono::seconds(limits_.replacement_wait_seconds);
  }
  // The cluster has a store and enough workers, even if other jobs are using them.
  void NoteEquipped(Clock::time_point now) { equipped_at_ = now; }
  bool IsOutOfTime(Clock::time_point now) const {
    return now >= equipped_at_ + std::chrono::seconds(limits_.recovery_limit_seconds);
  }

 private:
  static constexpr int kMostDoublings = 3;

  QueueLimits limits_;
  Regrowth regrowth_;
  Clock::time_point since_;
  Clock::time_point retry_at_;
  Clock::time_point equipped_at_;
  bool paused_ = false;
  int retries_ = 0;
  int64_t checkpoint_step_ = 0;
};

}  // namespace cleave
