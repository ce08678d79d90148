#pragma once

// The edges that link prediction trains on. All but the check take a job that has passed it.

#include <cstdint>

#include "absl/status/status.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/edge_split.h"

namespace cleave {

// Takes a complete job that trains links. INVALID_ARGUMENT says why it cannot on this dataset.
absl::Status CheckLinks(const v1::JobConfig& config, const v1::Dataset& dataset);

// Without the times of a split by time, and without removed vertices: only the store knows those.
EdgeSplit EdgeSplitOf(const v1::JobConfig& config, const v1::Dataset& dataset);

// Whether a batch sees only older edges.
bool IsTemporal(const v1::JobConfig& config, const v1::Dataset& dataset);

// Exact for a stored split, and otherwise what is expected.
int64_t CountTrainingEdges(const v1::JobConfig& config, const v1::Dataset& dataset);

}  // namespace cleave
