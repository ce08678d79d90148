#pragma once

#include <span>
#include <vector>

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// A simple graph with a vertex for each cluster of a finer one.
struct Coarsened {
  Owners Project(const Owners& coarse) const;

  Adjacency graph;
  Weights weights;
  std::vector<int32_t> cluster_of;  // By vertex of the finer graph.
};

// Labels each vertex with a cluster, by label propagation. A cluster of several vertices weighs no
// more than `bounds` in any measure.
std::vector<int32_t> Cluster(const Adjacency& graph, const Weights& weights,
                             std::span<const int64_t> bounds, const Effort& effort);

// Labels are any numbers below the count of vertices.
Coarsened Contract(const Adjacency& graph, const Weights& weights, std::vector<int32_t> labels,
                   const Effort& effort);

}  // namespace cleave
