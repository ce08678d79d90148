#pragma once

// What Cleave chooses for the keys that a training job leaves out. docs/defaults.md gives users the
// rules. They read only counts, so the number of workers changes no choice. No stated key changes.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/job/job_plan.h"
#include "common/job/planning/problem.h"

namespace cleave {

struct ChosenJob {
  v1::JobConfig config;
  std::vector<std::string> choices = {};  // For people: lines that say what was chosen.
};

// Chooses what to predict: the task by the labels, or the edge types by their times. The config
// that it returns is no more complete than `stated` otherwise.
ChosenJob ChooseTask(const v1::JobConfig& stated, const v1::Dataset& dataset);

// Chooses the model, its training and its validation, and returns a complete config. `plain` is the
// plan of `stated` as CompleteJobConfig alone completes it, and serves only to say what is
// predicted. `dataset` has the job's encoders.
absl::StatusOr<ChosenJob> ChooseDefaults(const v1::JobConfig& stated, const JobPlan& plain,
                                         const v1::Dataset& dataset, const LabelCounts& counts);

// Drops the encoders of what the job's model does not read, so that it does not ask another dataset
// for that. LightGCN reads no columns unless it has an input layer.
v1::Dataset WithoutUnusedInputs(const v1::JobConfig& config, v1::Dataset dataset);

}  // namespace cleave
