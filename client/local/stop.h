#pragma once

// Cancellation for one run of the command-line program.

#include <atomic>
#include <stop_token>
#include <utility>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace cleave {

// Ends a command early, and remembers the first cause, such as Ctrl-C or a dead daemon.
// Thread-safe.
class Stop {
 public:
  // Only the first request counts. `cause` must be an error.
  void Request(absl::Status cause) {
    if (claimed_.exchange(true)) return;
    cause_ = std::move(cause);
    requested_.Notify();
    source_.request_stop();
  }

  // For a Client, whose calls are then cancelled by a request.
  std::stop_token token() const { return source_.get_token(); }

  // Returns the cause as soon as there is one, or OK after `timeout`.
  absl::Status WaitFor(absl::Duration timeout) const {
    return requested_.WaitForNotificationWithTimeout(timeout) ? cause_ : absl::OkStatus();
  }

  // OK until a stop has been requested.
  absl::Status cause() const { return WaitFor(absl::ZeroDuration()); }

 private:
  std::atomic<bool> claimed_ = false;
  absl::Status cause_;
  absl::Notification requested_;
  std::stop_source source_;
};

}  // namespace cleave
