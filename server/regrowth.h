#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cleave/v1/job.pb.h"
#include "server/wait.h"

namespace cleave {

// When a job that runs on fewer workers than it asked for should restart to take more, and where it
// goes if that turns out badly. The scheduler says which pairs it may have. The caller supplies the
// time, and keeps the job's v1::Regrowth on disk. Not thread-safe.
class Regrowth {
 public:
  using Pairs = std::vector<std::string>;

  // A failure this soon after growing is a setback.
  static constexpr std::chrono::minutes kProbation{10};

  explicit Regrowth(int wait_seconds) : wait_seconds_(wait_seconds) {}

  // Returns whether this is the attempt that Grow asked for.
  bool BeginAttempt(Clock::time_point now);
  // The attempt has been waiting for another job until now, which a restart would not repeat.
  void LeaveOutOfStartup(Clock::time_point now) { began_ = now; }
  // Call it from time to time once the attempt has taken a step, to measure its pace.
  void Observe(Clock::time_point now, const v1::Progress& progress);

  // How long the attempt must have trained, and a worker have been back: the coordinator's wait or
  // the time that this attempt took to start, if that is longer, and doubled for each setback.
  double WaitSeconds(const v1::Regrowth& record) const;
  // The numbers of workers, above `workers` and ascending, on which the job would end enough
  // sooner to pay for a restart. None until the attempt has trained for WaitSeconds.
  std::vector<int> SizesThatPay(const v1::Job& job, int workers) const;

  // The attempt on `from` has saved its checkpoint, to go on on `to`.
  void Grow(Clock::time_point now, Pairs from, Pairs to);
  // An attempt has failed. If that is a setback, counts it in `record`, sends the job back to the
  // pairs that it had before it grew, and returns true.
  bool FallBack(Clock::time_point now, v1::Regrowth& record);

  // Those that the next attempt should have, or none if any will do.
  const Pairs& next_pairs() const { return next_pairs_; }
  void AcceptAnyPairs() { next_pairs_.clear(); }

  // Workers, by instance, that the job has found too slow or too small to take.
  void Decline(const std::string& instance) { declined_.insert(instance); }
  bool Declines(const std::string& instance) const { return declined_.contains(instance); }

 private:
  struct Observation {
    Clock::time_point time;
    int64_t step = 0;
  };

  double StartupSeconds() const;

  int wait_seconds_;
  Clock::time_point began_;
  std::optional<Observation> first_;  // Of this attempt.
  Observation latest_;
  bool is_growing_ = false;
  std::optional<Clock::time_point> grown_at_;  // Until the next failure.
  Pairs former_pairs_;
  Pairs next_pairs_;
  std::set<std::string> declined_;
};

}  // namespace cleave
