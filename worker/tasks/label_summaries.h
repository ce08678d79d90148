#pragma once

// What the training labels say of an edge's two ends. Messages run along the edges, so a source's
// embedding knows nothing of its own out-edges, and a mean hides how many edges there were. An edge
// task's decoder therefore also gets, for each end and each direction, a count of the training
// edges and a smoothed mean of their labels.
//
// As in scikit-learn's TargetEncoder, these are cross-fitted, so that no edge sees its own label:
// each pair of vertices belongs to a fold, and an edge's summaries leave that whole fold out. In a
// temporal job they have just the earlier edges instead.

#include <cstdint>
#include <span>
#include <vector>

#include "common/graph/edge_split.h"
#include "worker/kernels/matrix.h"

namespace cleave {

struct LabelledEdge {
  int32_t source;
  int32_t destination;
  float label;  // The index of a class, or a scaled value.
  int64_t time;
};

struct LabelSummaryOptions {
  int32_t vertices = 0;
  int64_t classes = 0;  // 0 for regression.
  bool temporal = false;
};

// Writes a row of `out`, on the host, for each of `wanted`, whose labels are not read. It has the
// summaries of the source's out-edges and in-edges, and then the destination's. Each is the
// logarithm of a count, and then the mean's distance from the whole graph's, or for each class the
// logarithm of how much likelier it is than in the whole graph.
void SummarizeLabels(std::vector<LabelledEdge> training, std::span<const LabelledEdge> wanted,
                     const LabelSummaryOptions& options, Matrix out);

}  // namespace cleave
