#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <vector>

#include "common/graph/edge_columns.h"

namespace cleave {

// A vertex as it was before a cut-off time. Its neighbourhood, at every hop, has only the edges and
// the vertices from before then.
struct TimedVertex {
  auto operator<=>(const TimedVertex&) const = default;

  int64_t cutoff;
  int32_t vertex;  // A stable id.
};

// The earliest cut-off that shows what happened at `time`.
inline int64_t CutoffAfter(int64_t time) { return std::min(time, kEndOfTime - 1) + 1; }

// What a temporal vertex task predicts: the rows of the dataset's table of targets, or else each
// vertex of the predicted type at its own time. A target's number is its index here.
struct TimedTargets {
  int64_t size() const { return std::ssize(vertices); }

  std::vector<TimedVertex> vertices;
  std::vector<int32_t> labels;  // -1 where there is none.
  std::vector<Split> splits;
  std::vector<float> values = {};  // Only from a table of targets: its rows of numeric labels.
};

}  // namespace cleave
