#pragma once

// Measures how much of the graph each part needs for k-hop inference. A part's k-hop halo is the
// vertices outside it from which it can be reached along at most k edges.

#include <cstdint>
#include <vector>

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// The sizes of one part together with its halo, indexed by the number of hops.
struct HaloSizes {
  // From 0 hops, which is the part alone, up to `hops`.
  std::vector<int64_t> vertices;
  // The in-edges of each of those sets but the last, whose vertices are only read.
  std::vector<int64_t> in_edges;
};

// Returns an entry for each part. It scans the graph once for each hop and each 64 parts.
std::vector<HaloSizes> MeasureHalos(const Adjacency& in_edges, const Owners& owners, int parts,
                                    int hops, const Effort& effort);

}  // namespace cleave
