#pragma once

// Whether a complete job can run on a dataset. Each INVALID_ARGUMENT says why not.

#include <span>

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"
#include "cleave/v1/layout.pb.h"

namespace cleave {

// Whether any vertex could be trained on.
absl::Status CheckTrainable(const v1::Dataset& dataset);

// Whether the job's targets make sense there. Inference needs no labels.
absl::Status CheckTargets(const v1::JobConfig& config, const v1::Dataset& dataset);

// Whether there is more than one class among the training vertices, of which these are the counts.
absl::Status CheckTrainingClasses(const v1::JobConfig& config, const v1::Dataset& dataset,
                                  std::span<const int64_t> counts);

// CheckTargets, and then whether its model does.
absl::Status CheckUsable(const v1::JobConfig& config, const v1::Dataset& dataset);

// CheckUsable, and then whether the job's other settings do.
absl::Status CheckJobFits(const v1::JobConfig& config, const v1::Dataset& dataset);

absl::Status CheckLayoutRequest(const v1::MakeLayoutRequest& request, const v1::Dataset& dataset);

}  // namespace cleave
