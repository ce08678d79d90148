#pragma once

// Vertex partitioners, also known as edge-cut partitioners. Each takes a simple graph and at least
// one part, and is deterministic. They may leave parts empty or somewhat over their capacity, which
// Rebalance in refine.h corrects.

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// A partitioner's arguments. It only refers to them.
struct PartitionProblem {
  const Adjacency& graph;
  const Weights& weights;
  int parts;
  const Effort& effort;
};

// A random partition, in which a vertex's owner depends only on its number.
Owners HashPartition(int32_t vertices, int parts);

// Whether the graph fits METIS's 32-bit indices and the memory budget.
bool FitsMetis(const Adjacency& graph, const Effort& effort);

// The best cut of `tries` runs of METIS. A graph that does not fit is given to it without its
// lightest edges. One that is tiny, or has no edges left, goes to LdgPartition.
Owners MetisPartition(const PartitionProblem& problem, int tries = 1);

// Contracts clusters until the graph is small, gives that to METIS, and refines on the way back.
Owners MultilevelPartition(const PartitionProblem& problem);

// After LDG (linear deterministic greedy). Each vertex of `stream` in turn goes to the part that
// maximises its neighbours there times the part's unused share of its capacity. An empty `stream`
// means all vertices, in order.
Owners LdgPartition(const PartitionProblem& problem, std::span<const int32_t> stream = {});

// Gives each vertex whose owner is -1 to the part with most of its neighbours, or the emptiest.
void PlaceByNeighbors(const PartitionProblem& problem, Owners& owners);

// After Spinner: label propagation with a penalty for load.
Owners SpinnerPartition(const PartitionProblem& problem);

// After ByteGNN: grows a block of up to `hops` hops around each seed vertex, and assigns whole
// blocks to parts greedily.
Owners ByteGnnPartition(const PartitionProblem& problem, std::span<const int32_t> seeds, int hops);

}  // namespace cleave
