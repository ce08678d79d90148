#pragma once

// The edges that link prediction trains on. All but the check take a job that has passed it.

#include <cstdint>

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/edge_split.h"

namespace cleave {

// Takes a complete job that trains links. INVALID_ARGUMENT says why it cannot on this dataset.
absl::Status CheckLinks(const v1::JobConfig& config, const v1::Dataset& dataset);

// By edge type, whether it is predicted. A predicted type's stored reverse is too.
std::vector<bool> PredictedEdgeTypes(const v1::JobConfig& config, const v1::Dataset& dataset);

EdgeSplit::Rule SplitRuleOf(const v1::JobConfig& config, const v1::Dataset& dataset);

// Whether a batch sees only older edges.
bool IsTemporal(const v1::JobConfig& config, const v1::Dataset& dataset);

// What is expected: a drawn split varies, and edges that would give a held-out one away are left
// out.
int64_t CountTrainingEdges(const v1::JobConfig& config, const v1::Dataset& dataset);

}  // namespace cleave
