#pragma once

// What a job may use of its workers' memory when it has stated no budget, and what it takes of the
// hosts that it shares with other jobs.

#include <cstdint>
#include <map>
#include <string>

#include "server/attempt_plan.h"

namespace cleave {

// What one daemon could give a job if it had its GPU, host or container to itself. 0 if unknown.
int64_t UsableBytes(const v1::Daemon& daemon);

// The least that one of the plan's workers can count on, as they may share a GPU or a host.
int64_t MemoryOfEach(const AttemptPlan& plan);

// Running out of memory kills a CPU worker. So a job without a budget that does not fit such
// workers whole gets their memory as its budget. Returns the plan's config with any such budget.
// INVALID_ARGUMENT gives the estimate if paging is not enough.
absl::StatusOr<v1::JobConfig> LimitToWorkers(const AttemptPlan& plan, const v1::Dataset& dataset);

struct HostClaim {
  int64_t bytes = 0;
  int64_t usable = 0;  // By all jobs together.
};
using HostClaims = std::map<std::string, HostClaim>;

// By host: the most that the plan's CPU daemons will hold.
HostClaims ClaimsOf(const AttemptPlan& plan, const v1::Dataset& dataset);

}  // namespace cleave
