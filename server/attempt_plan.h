#pragma once

#include <string>
#include <vector>

#include "cleave/v1/assignment.pb.h"
#include "cleave/v1/membership.pb.h"

namespace cleave {

// A job and the daemons chosen to run it.
struct AttemptPlan {
  v1::Attempt attempt;
  v1::JobConfig config;
  v1::Daemon store;
  // Both by rank.
  std::vector<v1::Daemon> workers;
  std::vector<v1::Daemon> samplers;

  // Whether the attempt relies on this process.
  bool Uses(const std::string& instance) const;
  // What every rank is told; only `rank` is left to fill in.
  v1::Assignment SharedAssignment(const v1::Dataset& dataset) const;
};

}  // namespace cleave
