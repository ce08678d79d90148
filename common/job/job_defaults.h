#pragma once

// What Cleave chooses for the keys that a training job leaves out. docs/defaults.md gives users the
// rules. They read only counts, so the number of workers changes no choice.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// Each of these sets only absent keys, and adds a line for people to `choices` if it sets any.

// What to predict: the task by the labels, or the edge types by their times.
void ChooseTask(const v1::Dataset& dataset, v1::JobConfig& config,
                std::vector<std::string>& choices);

// The vertices of each class, or with each label. Empty for other tasks.
struct LabelCounts {
  std::span<const int64_t> train;
  std::span<const int64_t> validation;
  // Edges between two of those vertices, and how many of them join vertices of one class.
  int64_t edges = 0;
  int64_t same_class_edges = 0;
};

// The model, its training and its validation. `dataset` has the job's encoders, and the job must
// pass CompleteJobConfig and then CheckTargets.
absl::Status ChooseDefaults(const v1::Dataset& dataset, const LabelCounts& counts,
                            v1::JobConfig& config, std::vector<std::string>& choices);

}  // namespace cleave
