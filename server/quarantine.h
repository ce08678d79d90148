#pragma once

#include <map>
#include <string>

#include "server/wait.h"

namespace cleave {

// Daemons that hold leases but cannot be called, as with a wrong certificate or advertised address.
// Left in the pool, one would spend the retries of every job. Not thread-safe.
class Quarantine {
 public:
  static constexpr std::chrono::seconds kDuration{60};

  // Notes that an attempt could not reach the daemon to start. Returns whether it is now kept out
  // for kDuration, which it is from the second such miss.
  bool Miss(const std::string& instance, Clock::time_point now) {
    std::erase_if(misses_,
                  [now](const auto& entry) { return now >= entry.second.latest + 2 * kDuration; });
    Misses& misses = misses_[instance];
    misses.latest = now;
    return ++misses.count > 1;
  }

  bool Holds(const std::string& instance, Clock::time_point now) const {
    const auto found = misses_.find(instance);
    return found != misses_.end() && found->second.count > 1 &&
           now < found->second.latest + kDuration;
  }

 private:
  struct Misses {
    int count = 0;
    Clock::time_point latest;
  };

  std::map<std::string, Misses> misses_;  // By instance.
};

}  // namespace cleave
