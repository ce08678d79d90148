#pragma once

// Vertex reordering: numbering vertices so that neighbours lie close together, which makes
// gathering their features faster. Each function takes a simple graph in memory, and is
// deterministic. The choice of methods follows Merkel et al. (arXiv 2409.11129).

#include <cstdint>
#include <vector>

#include "partition/adjacency.h"

namespace cleave {

// A permutation: `order[position]` is the vertex at that position.
using Order = std::vector<int32_t>;

// The inverse permutation, which gives each vertex's position.
std::vector<int32_t> PositionsIn(const Order& order);

// By ascending `key(vertex)`, and then by number.
template <typename Key>
Order SortedBy(int32_t vertices, const Key& key) {
  Order order(vertices);
  for (int32_t vertex = 0; vertex < vertices; ++vertex) order[vertex] = vertex;
  std::ranges::stable_sort(order, {}, key);
  return order;
}

Order RandomOrder(const Adjacency& graph, const Effort& effort);
// By descending degree.
Order DegreeOrder(const Adjacency& graph, const Effort& effort);
// These two put the hubs, whose degree is above the mean, first. HubSort sorts them by descending
// degree, and HubCluster keeps their order.
Order HubSortOrder(const Adjacency& graph, const Effort& effort);
Order HubClusterOrder(const Adjacency& graph, const Effort& effort);
Order BfsOrder(const Adjacency& graph, const Effort& effort);
Order DfsOrder(const Adjacency& graph, const Effort& effort);
// Reverse Cuthill-McKee.
Order RcmOrder(const Adjacency& graph, const Effort& effort);
// Streams a breadth-first order through the LDG partitioner, into bins of 64 vertices.
Order LdgOrder(const Adjacency& graph, const Effort& effort);
// Partitions into many small parts, and orders by part.
Order MetisOrder(const Adjacency& graph, const Effort& effort);
// After SlashBurn: repeatedly moves the hubs to the front, and the components that their removal
// cuts off to the back.
Order SlashBurnOrder(const Adjacency& graph, const Effort& effort);
// After Gorder: greedily places next the vertex that shares most edges and neighbours with the last
// five.
Order GorderOrder(const Adjacency& graph, const Effort& effort);
// After Rabbit Order: walks a hierarchy of communities.
Order RabbitOrder(const Adjacency& graph, const Effort& effort);
// By the label that a few rounds of label propagation leave. The graph need not be simple.
Order PropagationOrder(const Adjacency& graph, const Effort& effort);
// Anneals swaps towards a minimum linear arrangement.
Order MinLaOrder(const Adjacency& graph, const Effort& effort);

}  // namespace cleave
