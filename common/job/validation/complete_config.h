#pragma once

// A config is complete once every key that has a default is set and every value is valid. Stored
// jobs and assignments hold complete configs.

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// Fills in absent keys without regard for any dataset, and checks every key but `dataset`.
// INVALID_ARGUMENT names the key. Completing a complete config changes nothing. A training job gets
// the choices of planning/defaults.h first, since those apply only to absent keys.
absl::StatusOr<v1::JobConfig> CompleteJobConfig(v1::JobConfig config);

}  // namespace cleave
