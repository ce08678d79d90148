#pragma once

// The parts of CompleteJobConfig that have files of their own. Each fills in defaults, and its
// INVALID_ARGUMENT names a bad key.

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// `task`, `link`, `eval` and the class weights.
absl::Status CompleteTask(v1::JobConfig& config);

absl::Status CompleteModel(v1::ModelConfig& model);

}  // namespace cleave
