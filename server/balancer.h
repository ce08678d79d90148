#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "cleave/v1/worker.pb.h"
#include "server/attempt_plan.h"

namespace cleave {

// Follows the busy time of an attempt's ranks, and halts it once other shares would pay. Changing
// shares takes a new attempt, so it waits until the uneven ones have cost as much as that would:
// noise can then at most double what is lost. Thread-safe.
class Balancer {
 public:
  // `assignment` is that of `plan`, which has speeds or may come to adapt.
  Balancer(AttemptPlan plan, const v1::Assignment& assignment);

  // Every rank must report after the same steps. The last report of a round may halt the attempt.
  void Note(int rank, const v1::Effort& effort);

  // What it measured, or nothing until it has halted the attempt.
  std::optional<v1::Speeds> verdict() const;

 private:
  struct Round {
    std::vector<v1::Effort> by_rank;
    size_t reported = 0;
  };

  void Weigh(const std::vector<v1::Effort>& efforts);
  v1::Speeds Measured() const;

  AttemptPlan plan_;
  const v1::Dataset dataset_;
  const JobPlan job_;
  const int64_t first_step_;
  const std::vector<double> work_;  // By rank: its share of a step.
  const double moving_seconds_;     // What starting a new attempt is expected to cost.

  mutable std::mutex mutex_;
  std::map<int64_t, Round> rounds_;  // By steps, until every rank has reported.
  std::vector<v1::Effort> latest_;
  // Sums in which older steps fade.
  double steps_ = 0;
  double seconds_ = 0;
  std::vector<double> busy_seconds_;
  double lost_seconds_ = 0;  // What better shares would have saved so far.
  // Evidence of a slow rank: a lopsided report adds the time that it lost, up to a cap, and any
  // other report subtracts it.
  double lopsided_seconds_ = 0;
  std::optional<v1::Speeds> verdict_;
};

}  // namespace cleave
