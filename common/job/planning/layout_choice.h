#pragma once

// Which layout a job uses, and what computing it takes. These take a complete config and not a
// JobPlan, since 'cleave partition' lays out datasets that have nothing to predict.

#include <cstdint>
#include <string>
#include <vector>

#include "cleave/v1/layout.pb.h"
#include "common/job/job_plan.h"
#include "common/job/layout_names.h"

namespace cleave {

// Equal for two jobs exactly if they can share a stored layout.
v1::LayoutKey LayoutKeyOf(const v1::JobConfig& config, const v1::Dataset& dataset);

struct FittedLayout {
  v1::JobConfig config;
  std::vector<std::string> decisions;  // For people, one for each change. Empty if there was none.
};
// The job with a cheaper partitioner or order, where a sampler could not run its own within the
// job's memory budget.
FittedLayout FitLayoutToBudget(v1::JobConfig config, const v1::Dataset& dataset);

// The memory that a sampler takes to compute any layout with the whole graph in memory.
int64_t LayoutBytes(const v1::JobConfig& config, const v1::Dataset& dataset);

// For a job that has been fitted: the bytes of edges that a sampler may hold while it pages the
// rest, or 0 if it need not page.
int64_t LayoutPagingBudget(const v1::JobConfig& config, const v1::Dataset& dataset);

// The width of the embeddings that kEmbedPart reads, which are the outputs of a classifier. 0 if
// the job does not use it. The job must have passed CheckLayoutRequest or CheckJobFits.
int64_t EmbedPartWidth(const v1::JobConfig& config, const v1::Dataset& dataset);

// Whether the steps after `step` would save more by moving from one layout to another than the move
// costs. It rests on sizes alone, so a job that is run again decides the same.
v1::Repartition WeighMove(const JobPlan& job, int64_t step, const v1::Traffic& from,
                          const v1::Traffic& to);

}  // namespace cleave
