#pragma once

#include <span>

#include "common/graph/vertex_table.h"
#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// Each balance is the largest part over the mean, or 1 if there is nothing to share.
struct PartitionQuality {
  double edge_cut = 0;  // The share of the simple graph's edges between parts.
  double vertex_balance = 1;
  double edge_balance = 1;  // Of in-edges.
  double train_balance = 1;
  // For each vertex, the parts that own it or an edge from it.
  double replication_factor = 0;
};

double BalanceOf(std::span<const int64_t> loads);

PartitionQuality MeasurePartition(const Adjacency& in_edges, const Adjacency& simple,
                                  std::span<const Split> splits, const Owners& owners, int parts,
                                  const Effort& effort);

// A gap is the distance between the positions of an edge's ends. All are 0 without edges.
struct Gaps {
  double average = 0;
  int64_t bandwidth = 0;         // The largest.
  double average_bandwidth = 0;  // Each vertex's largest, averaged over all vertices.
  double mean_log2 = 0;
};

Gaps MeasureGaps(const Adjacency& simple, std::span<const int32_t> positions);

}  // namespace cleave
