#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/assignment.pb.h"
#include "cleave/v1/membership.pb.h"

namespace cleave {

v1::Peer ToPeer(const v1::Daemon& daemon);

// A job and the daemons chosen to run it.
struct AttemptPlan {
  v1::Attempt attempt;
  v1::JobConfig config;   // With the workers that it has.
  v1::Progress progress;  // Before this attempt.
  std::optional<v1::Repartition> repartition;
  std::string model;
  int64_t recoveries = 0;
  int64_t dataset_created_unix_ms = 0;
  v1::Daemon store;
  // Both by rank.
  std::vector<v1::Daemon> workers;
  std::vector<v1::Daemon> samplers;

  // Whether the attempt relies on this process.
  bool Uses(const std::string& instance) const;
  // What every rank is told; only `rank` and `first_step` are left to fill in. INVALID_ARGUMENT
  // if the job cannot keep to its memory budget on these daemons.
  absl::StatusOr<v1::Assignment> SharedAssignment(const v1::Dataset& dataset) const;
};

// Has the assignment compute a layout, in place of one that it names but the store lacks.
void ReplaceStoredLayout(v1::Assignment& assignment);

}  // namespace cleave
