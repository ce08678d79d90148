#pragma once

// The figures that a layout's report gives for a partition and for a vertex order. `simple` is
// always the result of Simplify for the same graph.

#include <span>

#include "common/graph/vertex_table.h"
#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// Each balance is the largest part over the mean, so 1 is perfect. It is also 1 if all are empty.
struct PartitionQuality {
  double edge_cut = 0;  // The share of the simple graph's edges between parts.
  double vertex_balance = 1;
  double edge_balance = 1;  // Of in-edges.
  double train_balance = 1;
  // In how many parts a vertex is needed, on average: the one that owns it, and those that own the
  // destination of one of its edges.
  double replication_factor = 0;
};

// The largest load over the mean.
double BalanceOf(std::span<const int64_t> loads);

PartitionQuality MeasurePartition(const Adjacency& in_edges, const Adjacency& simple,
                                  std::span<const Split> splits, const Owners& owners, int parts,
                                  const Effort& effort);

// How local an order is. An edge's gap is the distance between the positions of its ends, and
// smaller gaps mean fewer cache misses. All figures are 0 for a graph without edges.
struct Gaps {
  double average = 0;
  int64_t bandwidth = 0;         // The largest.
  double average_bandwidth = 0;  // Each vertex's largest, averaged over all vertices.
  double mean_log2 = 0;
};

Gaps MeasureGaps(const Adjacency& simple, std::span<const int32_t> positions);

}  // namespace cleave
