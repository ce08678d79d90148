#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/graph/edge_split.h"

namespace cleave {

// Hands over one part's in-edges by ascending destination: those stored as held out, or the rest.
using ScanPartEdges = std::function<void(bool held_out, const TakeEdge&)>;

// Streams one part's in-edges as a temporal job's GraphPart holds them.
//
// An edge cannot be seen before its source exists, so its time becomes the later of the two, and a
// vertex's edges are sorted by type and then by that time. A cut-off is then one binary search.
//
// With a `split`, only the edges that carry messages under it are kept. They may include stored
// held-out ones, whose places follow those of the vertex's other edges. `vertex_times` is by stable
// id, or empty.
void ReadInTimeOrder(const ScanPartEdges& scan, const VertexTable& vertices, int part,
                     std::span<const int64_t> vertex_times, const EdgeSplit* split,
                     const TakeTopology& take);

}  // namespace cleave
