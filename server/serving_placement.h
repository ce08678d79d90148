#pragma once

#include <map>
#include <span>
#include <string>

#include "cleave/v1/membership.pb.h"
#include "server/wait.h"

namespace cleave {

// A worker and its sampler that no job is using.
struct IdlePair {
  // Changes when either daemon is restarted.
  std::string Identity() const { return worker.instance() + sampler.instance(); }

  v1::Daemon worker;
  v1::Daemon sampler;
  bool silent = false;  // One of them is late in renewing its lease.
};

// Chooses the pair for each prediction, and remembers what it has sent where. A worker holds one
// model at a time. The caller supplies the time. Not thread-safe.
class ServingPlacement {
 public:
  // A model that has not been asked for in this long gives way to a busy one's second copy.
  static constexpr std::chrono::minutes kUnusedAfter{1};

  // The best of `pairs`, which must not be empty. Those that work come first, then those that are
  // kept for serving, then those that have the model, and then the least used. If all that have it
  // are in a call, an unused pair that is kept for serving gets it too.
  const IdlePair& Choose(std::span<const IdlePair> pairs, const std::string& model,
                         Clock::time_point now) const;
  // Whether it is silent, or has failed so lately that it may be dead and still hold its lease.
  bool IsSuspect(const IdlePair& pair, Clock::time_point now) const;

  // Each call of Begin is followed by one of End. An empty `model` leaves the pair's as it is.
  void Begin(const IdlePair& pair, const std::string& model, Clock::time_point now);
  void End(const IdlePair& pair, bool failed, Clock::time_point now);

 private:
  struct Use {
    std::string model;
    int calls = 0;  // Under way.
    Clock::time_point latest = Clock::time_point::min();
    Clock::time_point suspect_until = Clock::time_point::min();
  };

  const Use& UseOf(const IdlePair& pair) const;

  std::map<std::string, Use> uses_;  // By identity.
};

}  // namespace cleave
