#pragma once

// A graph as the store hands it over: a table of all vertices, and one part's in-edges in chunks.
//
// A vertex's stable id is its number in the dataset, which no layout changes; the ids of each
// vertex type follow those of the type before. A layout gives each vertex an owner, which is one of
// the graph's parts, and a row within that part.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/graph/edge_columns.h"

namespace cleave {

// What is known of every vertex of a graph under one layout. Each array is indexed by stable id.
struct VertexTable {
  int64_t size() const { return std::ssize(owners); }

  // How many vertices a part owns. It scans them all.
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
  std::vector<int32_t> degrees;  // In-edges, without self-loops.
  // The summed weights of those edges. Empty unless the model normalizes by them.
  std::vector<float> weighted_degrees = {};
};

// The next part of a stream of in-edges in CSC order, whose destinations ascend by stable id. A
// vertex's edges may span chunks, but never come before its count. The spans are valid only during
// the call that hands the chunk over.
struct TopologyChunk {
  std::span<const int64_t> edge_counts;  // Of the destinations that begin in this chunk.
  std::span<const int64_t> sources;      // Stable ids.
  // A value for each of `sources`. A column is absent if the dataset lacks it, and may be absent if
  // nobody asked for it.
  EdgeColumnValues columns = {};
};

using TakeTopology = std::function<void(const TopologyChunk&)>;

}  // namespace cleave
