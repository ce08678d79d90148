#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "common/graph/graph_types.h"
#include "common/graph/vertex_table.h"

namespace cleave {

// The time of edges whose type has none, so that they are older than any other.
inline constexpr int64_t kTimeless = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kEndOfTime = std::numeric_limits<int64_t>::max();

struct TypedEdge {
  static TypedEdge Of(const TopologyChunk& chunk, size_t index, int32_t destination) {
    return {static_cast<int32_t>(chunk.sources[index]),
            destination,
            chunk.types.empty() ? 0 : chunk.types[index],
            chunk.splits.empty() ? Split::kNone : chunk.splits[index],
            chunk.times.empty() ? kTimeless : chunk.times[index],
            chunk.weights.empty() ? 1 : chunk.weights[index]};
  }

  bool IsHeldOut() const { return split == Split::kValidation || split == Split::kTest; }

  int32_t source;
  int32_t destination;
  int32_t type = 0;
  Split split = Split::kNone;
  int64_t time = kTimeless;
  float weight = 1;
};

using TakeEdge = std::function<void(const TypedEdge&)>;
// Hands over every edge of a graph, in an order that no layout changes.
using ScanEdges = std::function<void(const TakeEdge&)>;

// Which edges link prediction trains on, and which it holds out.
struct EdgeSplit {
  enum class Rule : uint8_t { kStored, kByTime, kAtRandom };
  // A tenth each is held out for validation and for test.
  static constexpr int64_t kTenths = 10;

  Split Of(const TypedEdge& edge) const {
    if (edge.IsHeldOut()) return edge.split;
    if (!targets[edge.type]) return Split::kNone;
    if (rule == Rule::kStored) return Split::kTrain;
    if (rule == Rule::kByTime) {
      if (edge.time < first_validation) return Split::kTrain;
      return edge.time < first_test ? Split::kValidation : Split::kTest;
    }
    // All edges between two vertices fall together, and stay there as the graph grows.
    const auto name = [this](int32_t vertex, int64_t type) {
      return type << 32 | (vertex - types.starts[type]);
    };
    const int64_t one = name(edge.source, types.relations[edge.type].from);
    const int64_t other = name(edge.destination, types.relations[edge.type].to);
    const int64_t tenth = KeyedRandom(0, Purpose::kEdgeSplit)
                              .With(std::min(one, other))
                              .Below(kTenths, std::max(one, other));
    if (tenth > 1) return Split::kTrain;
    return tenth == 0 ? Split::kValidation : Split::kTest;
  }

  GraphTypes types = {};
  std::vector<bool> targets = {};  // By edge type. A target's stored reverse is one too.
  Rule rule = Rule::kStored;
  int64_t first_validation = kEndOfTime;
  int64_t first_test = kEndOfTime;
};

}  // namespace cleave
