#pragma once

// Settles infer.strategy: auto. Layer-wise inference computes each vertex once, but must hold or
// exchange whole layers of outputs. Inference by halos cuts the graph into parts and computes each
// by itself, with its whole neighbourhood (its halo), which repeats work where halos overlap.
//
// Everything here takes a complete config, and a dataset with its model's outputs.

#include <optional>
#include <span>
#include <string>

#include "common/job/planning/memory_plan.h"

namespace cleave {

// The job with the whole graph on each worker, as halos need it.
v1::JobConfig OnWholeGraph(v1::JobConfig config);

// The job whose layout has the parts that workers would take: `infer.parts`, or enough for the
// workers and for modest halos to fit.
v1::JobConfig InHaloParts(const v1::JobConfig& config, const v1::Dataset& dataset, Budget budget);

// Measuring halos takes a partition of the graph, which can take longer than the inference. If the
// strategy is auto, and the graph is large and so dense that halos are unlikely to pay, this
// returns the decision to go layer-wise without measuring them.
std::optional<std::string> RuleOutHalos(const v1::JobConfig& config, const v1::Dataset& dataset);

struct StrategyChoice {
  std::optional<v1::MemoryPlan> by_halos;  // Absent for layer-wise inference.
  std::string decision;                    // For people.
};

// Weighs the work that these halos repeat against the exchanges and the paging that they spare.
// INVALID_ARGUMENT if the job insists on halos that do not fit.
absl::StatusOr<StrategyChoice> ChooseStrategy(const v1::JobConfig& config,
                                              const v1::Dataset& dataset,
                                              std::span<const v1::Halo> halos, Budget budget);

}  // namespace cleave
