#pragma once

// What a worker finds out that people should be told, as sentences.

#include <string>
#include <vector>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/edge_split.h"
#include "worker/trainer.h"

namespace cleave {

// Adds a decision with the true shares of a drawn split, and a warning of edges that are left out.
v1::Assignment WithEdgeSplits(v1::Assignment assignment, const EdgeSplitCounts& counts);

// The assignment's warnings, and then those that its result gives cause for.
std::vector<std::string> WarningsOf(const TrainingResult& result, const v1::Assignment& assignment);

}  // namespace cleave
