#pragma once

#include <atomic>
#include <stop_token>
#include <utility>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace cleave {

// Ends a command early, from any thread, and remembers the first cause: a signal or a dead daemon.
class Stop {
 public:
  void Request(absl::Status cause) {
    if (claimed_.exchange(true)) return;
    cause_ = std::move(cause);
    requested_.Notify();
    source_.request_stop();
  }

  std::stop_token token() const { return source_.get_token(); }

  // Returns the cause as soon as there is one, or OK after `timeout`.
  absl::Status WaitFor(absl::Duration timeout) const {
    return requested_.WaitForNotificationWithTimeout(timeout) ? cause_ : absl::OkStatus();
  }

  absl::Status cause() const { return WaitFor(absl::ZeroDuration()); }

 private:
  std::atomic<bool> claimed_ = false;
  absl::Status cause_;
  absl::Notification requested_;
  std::stop_source source_;
};

}  // namespace cleave
