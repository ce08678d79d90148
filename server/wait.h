#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

namespace cleave {

using Clock = std::chrono::steady_clock;

// Whether the client of the call that is being served has gone away.
using Abandoned = std::function<bool()>;

// Waits on `changed` until `ready`, which it returns, or until the deadline or abandonment. Being
// ready is seen at once. Abandonment is polled, as gRPC's synchronous server does not announce it.
template <typename ConditionVariable, typename Lock, typename Predicate>
bool WaitUntil(ConditionVariable& changed, Lock& lock, Clock::time_point deadline,
               const Abandoned& abandoned, Predicate ready) {
  constexpr std::chrono::milliseconds kPollInterval{100};
  while (!ready()) {
    const Clock::time_point now = Clock::now();
    if (now >= deadline || abandoned()) return false;
    changed.wait_until(lock, std::min(deadline, now + kPollInterval));
  }
  return true;
}

}  // namespace cleave
