#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace cleave {

// The numbers are those of the protocol's Split.
enum class Split : uint8_t { kNone = 0, kTrain = 1, kValidation = 2, kTest = 3 };

// What is known of every vertex of a graph under a layout. In the engine, the stable ids of each
// vertex type follow those of the type before.
struct VertexTable {
  int64_t size() const { return std::ssize(owners); }

  int64_t SizeOf(int part) const { return std::ranges::count(owners, part); }

  // A part's entries of one of the arrays below, by row.
  template <typename T>
  std::vector<T> ByRow(const std::vector<T>& values, int part) const {
    std::vector<T> own(SizeOf(part));
    for (int64_t vertex = 0; vertex < size(); ++vertex) {
      if (owners[vertex] == part) own[rows[vertex]] = values[vertex];
    }
    return own;
  }

  std::vector<int32_t> owners;
  std::vector<int32_t> rows;    // Within the owner's part.
  std::vector<int32_t> labels;  // -1 where there is none.
  std::vector<Split> splits;
  std::vector<int32_t> degrees;       // In-edges, without self-loops.
  std::vector<float> weighted_degrees = {};  // Their summed weights, for a model that needs them.
};

// The next piece of some vertices' in-edges, which come in the order of those vertices' stable ids.
// A vertex's edges may span pieces, but never come before its count.
struct TopologyChunk {
  std::span<const int64_t> edge_counts;
  std::span<const int64_t> sources;  // Stable ids.
  // The rest are empty unless they were asked for and the graph has them.
  std::span<const float> weights = {};
  std::span<const int32_t> types = {};
  std::span<const int64_t> times = {};
  std::span<const Split> splits = {};
};

using TakeTopology = std::function<void(const TopologyChunk&)>;

}  // namespace cleave
