#pragma once

// Waits that cannot hang: each ends when its attempt (one try at running a job) is stopped, or at a
// deadline. The exceptions tell the coordinator whether this daemon is the first cause.

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stdexcept>
#include <stop_token>
#include <string>

namespace cleave {

// The attempt was stopped or a peer is gone: the first cause lies elsewhere.
class Aborted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A wait reached its deadline.
class TimedOut : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The attempt ended on request, after a checkpoint.
class Suspended : public std::runtime_error {
 public:
  explicit Suspended(int64_t step) : runtime_error("suspended at step " + std::to_string(step)) {}
};

// Leases find a dead or frozen peer within seconds and stop the attempt. This only ends a wait for
// a live one, which may have a large graph to load or evaluate.
inline constexpr std::chrono::minutes kPeerDeadline{60};

inline void ThrowIfStopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Aborted("the attempt was stopped");
}

// False if `stop` cut it short.
inline bool SleepUnlessStopped(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

// Waits until `ready()`. Throws Aborted once stopped, and names `what` at the deadline.
template <typename Predicate>
void Await(std::condition_variable_any& changed, std::unique_lock<std::mutex>& lock,
           const std::stop_token& stop, const char* what, Predicate ready) {
  const bool in_time = changed.wait_for(lock, stop, kPeerDeadline, ready);
  ThrowIfStopped(stop);
  if (!in_time) {
    throw TimedOut("waited " + std::to_string(kPeerDeadline.count()) + " minutes for " + what);
  }
}

// Repeats a wait until it ends otherwise than at its deadline. For work that runs ahead of its use,
// and so may be held up for a whole epoch or evaluation: whoever comes to need it has the deadline.
template <typename Wait>
decltype(auto) AwaitAhead(Wait wait) {
  for (;;) {
    try {
      return wait();
    } catch (const TimedOut&) {
      continue;
    }
  }
}

}  // namespace cleave
