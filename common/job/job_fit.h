#pragma once

// Whether a complete job can run on a dataset. Each INVALID_ARGUMENT says why not.

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"
#include "cleave/v1/layout.pb.h"

namespace cleave {

// Whether any vertex could be trained on.
absl::Status CheckTrainable(const v1::Dataset& dataset);

// Whether the job's targets and model make sense there. Inference needs no labels.
absl::Status CheckUsable(const v1::JobConfig& config, const v1::Dataset& dataset);

// CheckUsable, and then whether the job's other settings do.
absl::Status CheckJobFits(const v1::JobConfig& config, const v1::Dataset& dataset);

absl::Status CheckLayoutRequest(const v1::MakeLayoutRequest& request, const v1::Dataset& dataset);

}  // namespace cleave
