#pragma once

// Improves the owners of a simple graph's vertices.

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// Moves the vertices that cost least out of parts over their capacity. If each vertex counts in one
// measure, no load then exceeds both its capacity and the mean plus the heaviest vertex.
void Rebalance(const Adjacency& graph, const Weights& weights, int parts, const Effort& effort,
               Owners& owners);

// Moves vertices towards their neighbours, into parts that have room. The cut never grows.
void Refine(const Adjacency& graph, const Weights& weights, int parts, int most_rounds,
            const Effort& effort, Owners& owners);

// The weight of the edges between parts, each counted at both ends.
int64_t CutWeight(const Adjacency& graph, const Owners& owners, const Effort& effort);

}  // namespace cleave
