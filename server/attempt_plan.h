#pragma once

// An attempt is one run of a job on one set of daemons. A job takes a new one after a fault, and
// whenever it changes its layout, its workers or their shares.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/assignment.pb.h"
#include "cleave/v1/membership.pb.h"
#include "common/graph/stopwatch.h"
#include "common/job/planning/memory_plan.h"
#include "common/job/planning/step_work.h"
#include "server/job_model.h"

namespace cleave {

v1::Peer ToPeer(const v1::Daemon& daemon);

// A job and the daemons chosen to run it. A plain value, which the coordinator fills in before the
// attempt starts.
struct AttemptPlan {
  v1::Attempt attempt;
  v1::JobConfig config;   // With the workers that it has.
  v1::Progress progress;  // Before this attempt.
  std::optional<v1::Repartition> repartition;
  JobModel model;  // What it runs or starts from, or empty.
  std::optional<v1::Encoders> encoders;
  // As in v1::Job.
  std::vector<std::string> choices;
  std::vector<std::string> warnings;
  v1::Classes classes;  // Of an inference job's model.
  int64_t recoveries = 0;
  int64_t dataset_created_unix_ms = 0;
  v1::Daemon store;
  // Both by rank.
  std::vector<v1::Daemon> workers;
  std::vector<v1::Daemon> samplers;

  // Of the sets of these workers that WorkersToMeasure names.
  std::vector<v1::Interconnect> interconnects;
  v1::Speeds measured;  // By earlier attempts.
  // ShareOut sets these: steps a second by rank, or nothing if shares are even; and why, for
  // people.
  std::vector<double> speeds;
  std::vector<std::string> decisions;
  // Lets the workers, who have been loading their features, turn to their samplers.
  std::function<void()> announce_samplers;
  // Has the workers checkpoint and end, so that the next attempt can have other shares.
  std::function<void()> halt;
  std::optional<Stopwatch> halted;  // Runs from when the previous attempt was halted so.
  // Hears rank 0's training steps, as TrainResponse has them.
  std::function<void(const google::protobuf::RepeatedPtrField<v1::Step>&)> record_steps;

  // Whether the attempt relies on this process.
  bool Uses(const std::string& instance) const;
  // The names of its pairs, by rank.
  std::vector<std::string> Pairs() const;
  // The memory that the job asked for, or else what the smallest of its workers can count on.
  Budget PairBudget() const;
  // Over NCCL if its workers can use that, and otherwise over Gloo. What was measured also stands
  // for those that remain once some have been left out.
  ExchangeRates Exchange() const;
  // What every rank is told; only `rank` and how far the job has come are left to fill in. An
  // inference job is layer-wise, unless it is given `halos` and they are worth it.
  // INVALID_ARGUMENT if the job cannot keep to its memory budget on these daemons.
  absl::StatusOr<v1::Assignment> SharedAssignment(const v1::Dataset& dataset,
                                                  std::span<const v1::Halo> halos = {}) const;
};

// The job for which a sampler computes the assignment's layout. With unequal shares, that job has a
// part for each slice.
v1::JobConfig JobOfLayout(const v1::Assignment& assignment);

// Has the assignment compute a layout, in place of one that it names but the store lacks.
void ReplaceStoredLayout(v1::Assignment& assignment);

}  // namespace cleave
