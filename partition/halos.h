#pragma once

#include <cstdint>
#include <vector>

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// A part, and the vertices from which it is reached in at most 1, 2... hops.
struct HaloSizes {
  std::vector<int64_t> vertices;  // For 0 hops and each number up to the most.
  std::vector<int64_t> in_edges;  // Of each of those sets but the last.
};

// By part. It reads the graph in order, once for each hop and each 64 parts.
std::vector<HaloSizes> MeasureHalos(const Adjacency& in_edges, const Owners& owners, int parts,
                                    int hops, const Effort& effort);

}  // namespace cleave
