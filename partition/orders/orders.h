#pragma once

// Orders of the vertices of a simple graph in memory. The choice follows Merkel et al.
// (arXiv 2409.11129).

#include <cstdint>
#include <vector>

#include "partition/adjacency.h"

namespace cleave {

// Every vertex once, from the first position to the last.
using Order = std::vector<int32_t>;

// Each vertex's position.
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
// Descending.
Order DegreeOrder(const Adjacency& graph, const Effort& effort);
// Vertices of more than the mean degree first: by descending degree, or as they were.
Order HubSortOrder(const Adjacency& graph, const Effort& effort);
Order HubClusterOrder(const Adjacency& graph, const Effort& effort);
Order BfsOrder(const Adjacency& graph, const Effort& effort);
Order DfsOrder(const Adjacency& graph, const Effort& effort);
// Reverse Cuthill-McKee.
Order RcmOrder(const Adjacency& graph, const Effort& effort);
// Streams a breadth-first order into bins of 64.
Order LdgOrder(const Adjacency& graph, const Effort& effort);
// By part, with up to thousands of parts.
Order MetisOrder(const Adjacency& graph, const Effort& effort);
// After SlashBurn: hubs to the front, and what that cuts off to the back.
Order SlashBurnOrder(const Adjacency& graph, const Effort& effort);
// After Gorder: next comes the vertex that shares most with the last five.
Order GorderOrder(const Adjacency& graph, const Effort& effort);
// After Rabbit Order: walks a hierarchy of communities.
Order RabbitOrder(const Adjacency& graph, const Effort& effort);
// By the label that a few rounds of label propagation leave. The graph need not be simple.
Order PropagationOrder(const Adjacency& graph, const Effort& effort);
// Anneals swaps towards a minimum linear arrangement.
Order MinLaOrder(const Adjacency& graph, const Effort& effort);

}  // namespace cleave
