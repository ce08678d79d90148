#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/device/array.h"
#include "common/graph/batch.h"
#include "worker/tasks/labels.h"

namespace cleave {

// Names an edge in a job's results: its EdgeId, with a flag for the stored validation and test
// edges, whose places are counted apart.
inline int64_t EdgeKey(int32_t destination, int32_t place, bool stored_as_held_out) {
  return EdgeId(destination, place) | (stored_as_held_out ? int64_t{1} << 31 : 0);
}

// The edges that an edge task predicts and whose destinations one part owns, labelled or not, by
// ascending key. An edge's index here is its row. Immutable once loaded.
struct TargetEdges {
  explicit TargetEdges(const std::shared_ptr<Stream>& stream) : inputs(stream), labels(stream) {}

  int64_t size() const { return std::ssize(keys); }
  int32_t DestinationOf(int32_t row) const { return static_cast<int32_t>(keys[row] >> 32); }

  int32_t vertices = 0;  // In the whole graph.
  std::vector<int64_t> keys;
  std::vector<int32_t> sources;
  std::vector<int64_t> times;
  std::vector<Split> splits;  // kNone without a label.
  Array<float> inputs;        // The decoder's `edge_inputs` for each.
  Labels labels;              // Only in training.
};

}  // namespace cleave
