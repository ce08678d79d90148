#pragma once

// The coarsening phase of multilevel partitioning: cluster the vertices, and contract each cluster
// to one vertex.

#include <span>
#include <vector>

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// A simple graph with a vertex for each cluster of a finer one. Vertex and edge weights are summed.
struct Coarsened {
  // Turns a partition of this graph into one of the finer graph.
  Owners Project(const Owners& coarse) const;

  Adjacency graph;
  Weights weights;
  std::vector<int32_t> cluster_of;  // By vertex of the finer graph.
};

// Returns a cluster label for each vertex, found by label propagation. A cluster of several
// vertices weighs at most `bounds[constraint]` in each constraint.
std::vector<int32_t> Cluster(const Adjacency& graph, const Weights& weights,
                             std::span<const int64_t> bounds, const Effort& effort);

// Merges the vertices that share a label. Labels may be any numbers below the count of vertices.
Coarsened Contract(const Adjacency& graph, const Weights& weights, std::vector<int32_t> labels,
                   const Effort& effort);

}  // namespace cleave
