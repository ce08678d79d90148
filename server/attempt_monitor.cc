#include "server/attempt_monitor.h"

#include <algorithm>

#include "common/status.h"
#include "server/membership.h"

namespace cleave {

absl::Status Blame(const v1::Daemon& daemon, const absl::Status& error) {
  if (!absl::IsUnavailable(error)) return Annotate(error, daemon.name());
  return Annotate(error, NameAndAddress(daemon) + " is unavailable");
}

void AttemptMonitor::Report(const v1::Daemon& daemon, const absl::Status& outcome) {
  const std::lock_guard lock(mutex_);
  if (absl::IsUnavailable(outcome) && std::ranges::count(unreachable_, daemon.instance()) == 0) {
    unreachable_.push_back(daemon.instance());
  }
  if (outcome.ok()) {
    ++successes_;
  } else {
    Record(Blame(daemon, outcome));
  }
  changed_.notify_all();
}

void AttemptMonitor::Stop(const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  Record(cause);
  changed_.notify_all();
}

absl::Status AttemptMonitor::Await(int count) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !cause_.ok() || successes_ >= count; });
  if (cause_.ok()) {
    successes_ -= count;
  } else {
    while (!Settled()) changed_.wait_until(lock, Clock::time_point(settles_at_));
  }
  return cause_;
}

std::vector<std::string> AttemptMonitor::Unreachable() const {
  const std::lock_guard lock(mutex_);
  return unreachable_;
}

void AttemptMonitor::Record(const absl::Status& error) {
  const bool secondary = absl::IsAborted(error);
  if (Settled() || (secondary && !cause_.ok())) return;
  cause_ = error;
  settles_at_ = secondary ? Clock::now() + patience_ : Clock::now();
}

bool AttemptMonitor::Settled() const { return !cause_.ok() && Clock::now() >= settles_at_; }

}  // namespace cleave
