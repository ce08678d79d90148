#pragma once

#include "worker/service/attempt_context.h"

namespace cleave {

// Runs one rank of an inference job. It stores its vertices' rows as it goes, so that a later
// attempt can skip them. Rank 0 then stores the model and the report.
void RunInference(const AttemptContext& attempt);

}  // namespace cleave
