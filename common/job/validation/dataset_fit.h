#pragma once

// Whether a complete job can run on a dataset. Each INVALID_ARGUMENT tells the user why not.

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "cleave/v1/layout.pb.h"
#include "common/job/job_plan.h"

namespace cleave {

// Whether any vertex could be trained on.
absl::Status CheckTrainable(const v1::Dataset& dataset);

// Whether a job on labels has any to validate on.
bool HasValidationLabels(const JobPlan& job, const v1::Dataset& dataset);

// Whether the dataset has what the job predicts, which CompileJob needs. Inference needs no labels.
absl::Status CheckTargets(const v1::JobConfig& config, const v1::Dataset& dataset);

// Refuses a classification whose training vertices all have one class. `counts` is by class.
absl::Status CheckTrainingClasses(const JobPlan& job, const v1::Dataset& dataset,
                                  std::span<const int64_t> counts);

// The job's plan, if it passes CheckTargets and its model can take the dataset's inputs.
absl::StatusOr<JobPlan> CheckAndCompile(const v1::JobConfig& config, const v1::Dataset& dataset);

// CheckAndCompile, and then whether the job's other settings suit the dataset, its memory budget
// among them.
absl::Status CheckJobFits(const v1::JobConfig& config, const v1::Dataset& dataset);

absl::Status CheckLayoutRequest(const v1::MakeLayoutRequest& request, const v1::Dataset& dataset);

}  // namespace cleave
