#pragma once

#include <optional>

#include "worker/service/attempt_context.h"
#include "worker/training_state.h"

namespace cleave {

// Runs one rank of a training job, from `start` if it resumes, and stores its results. Throws
// Suspended once a requested checkpoint is durable.
void RunTraining(const AttemptContext& attempt, std::optional<Checkpoint> start);

}  // namespace cleave
