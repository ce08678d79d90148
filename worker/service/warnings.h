#pragma once

// The sentences in a report's `warnings` and `decisions` that only a worker can know.

#include <string>
#include <vector>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/edge_split.h"
#include "common/job/job_plan.h"
#include "worker/trainer.h"

namespace cleave {

// Adds what a link job learns by splitting its edges: a decision with the splits' true shares,
// warnings of possible leaks, and, in the encoders, the time before which the model is trained.
v1::Assignment WithEdgeSplits(v1::Assignment assignment, EdgeSplit::Rule rule,
                              const EdgeSplitCounts& counts);

// The assignment's warnings, and then those that its result gives cause for.
std::vector<std::string> WarningsOf(const TrainingResult& result, const v1::Assignment& assignment,
                                    const JobPlan& job);

}  // namespace cleave
