#pragma once

// Vertex partitioners. Each takes a simple graph and at least one part, and may leave parts empty
// or somewhat over their capacity.

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

struct PartitionProblem {
  const Adjacency& graph;
  const Weights& weights;
  int parts;
  const Effort& effort;
};

// Draws each owner from the vertex's number alone.
Owners HashPartition(int32_t vertices, int parts);

// Whether METIS's 32-bit indices and the room suffice.
bool FitsMetis(const Adjacency& graph, const Effort& effort);

// The best of `tries` runs. A graph that does not fit loses its lightest edges until it does.
Owners MetisPartition(const PartitionProblem& problem, int tries = 1);

// Contracts clusters until the graph is small, gives that to METIS, and refines on the way back.
Owners MultilevelPartition(const PartitionProblem& problem);

// After LDG, or linear deterministic greedy: each vertex of `stream` goes
// where its neighbours so far, times the part's spare share, are most. Empty means all, in order.
Owners LdgPartition(const PartitionProblem& problem, std::span<const int32_t> stream = {});

// Gives each vertex whose owner is -1 to the part with most of its neighbours, or the emptiest.
void PlaceByNeighbors(const PartitionProblem& problem, Owners& owners);

// After Spinner: label propagation with a penalty for load.
Owners SpinnerPartition(const PartitionProblem& problem);

// After ByteGNN: grows blocks of `hops` round the seeds, and deals them greedily.
Owners ByteGnnPartition(const PartitionProblem& problem, std::span<const int32_t> seeds, int hops);

}  // namespace cleave
