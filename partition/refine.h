#pragma once

// Improves an existing partition of a simple graph, by moving single vertices. `owners` must give
// every vertex a part, and is changed in place.

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// Moves vertices out of parts that exceed their capacity, first those whose move adds least to the
// cut per unit of their own weight. If each vertex has weight in just one constraint, no load then
// exceeds both its capacity and the mean plus the heaviest vertex.
void Rebalance(const Adjacency& graph, const Weights& weights, int parts, const Effort& effort,
               Owners& owners);

// Moves vertices to their neighbours' parts, where those have spare capacity. The cut never grows.
void Refine(const Adjacency& graph, const Weights& weights, int parts, int most_rounds,
            const Effort& effort, Owners& owners);

// The weight of the edges between parts, each counted at both ends.
int64_t CutWeight(const Adjacency& graph, const Owners& owners, const Effort& effort);

}  // namespace cleave
