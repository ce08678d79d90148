#pragma once

// How an inference job runs. Everything here takes a complete job, and a dataset with its model's
// classes.

#include <optional>
#include <span>
#include <string>

#include "common/job/memory_plan.h"

namespace cleave {

// The job with the whole graph on each worker, as halos need it.
v1::JobConfig OnWholeGraph(v1::JobConfig config);

// The job whose layout has the parts that workers would take: `infer.parts`, or enough for the
// workers and for modest halos to fit.
v1::JobConfig InHaloParts(const v1::JobConfig& config, const v1::Dataset& dataset, Budget budget);

struct StrategyChoice {
  std::optional<v1::MemoryPlan> by_halos;  // Absent for a layer at a time.
  std::string decision;                    // For people.
};

// Weighs the work that these halos repeat against the exchanges and the paging that they spare.
// INVALID_ARGUMENT if the job insists on halos that do not fit.
absl::StatusOr<StrategyChoice> ChooseStrategy(const v1::JobConfig& config,
                                              const v1::Dataset& dataset,
                                              std::span<const v1::Halo> halos, Budget budget);

}  // namespace cleave
