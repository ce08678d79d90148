#pragma once

// Edge partitioners. Each takes a simple graph in memory, and gives no part more than its capacity
// of the edges.

#include <cstdint>
#include <vector>

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// The part of each edge, and so the parts that hold a copy of each vertex.
class EdgeParts {
 public:
  // `graph` must outlive it.
  EdgeParts(const Adjacency& graph, int parts);

  const Adjacency& graph() const { return graph_; }
  int parts() const { return static_cast<int>(loads_.size()); }
  const std::vector<int64_t>& loads() const { return loads_; }
  bool IsFull(int part) const { return loads_[part] >= capacity_; }
  bool Holds(int part, int32_t vertex) const { return held_[int64_t{vertex} * parts() + part]; }
  // Of a vertex's edge number `index`; -1 until it is assigned.
  int At(int32_t vertex, size_t index) const { return by_entry_[graph_.First(vertex) + index]; }
  // A loop goes with its vertex's first edge, if it has one.
  int Between(int32_t one, int32_t other) const;
  // The copies of each vertex, on average. One that has not even a loop has none.
  double ReplicationFactor(const Adjacency& in_edges) const;
  // Each vertex goes with most of its edges.
  Owners VertexOwners() const;

  // To `part`, or to the next that is not full.
  void Assign(int32_t one, int32_t other, int part);

 private:
  int64_t EntryOf(int32_t vertex, int32_t other) const;

  const Adjacency& graph_;
  int64_t capacity_;
  std::vector<int64_t> loads_;
  std::vector<int16_t> by_entry_;
  std::vector<bool> held_;
};

// These assign the edges that have no part yet.

void HashEdges(const Effort& effort, EdgeParts& edges);

// After DBH, or degree-based hashing: hashes the end of lower degree.
void DbhEdges(const Effort& effort, EdgeParts& edges);

// After HDRF: prefers parts that hold an end, the one of lower degree most.
void HdrfEdges(const Effort& effort, EdgeParts& edges);

// After HEP: expands neighbourhoods, and leaves the edges between
// hubs to HDRF.
void HepEdges(const Effort& effort, EdgeParts& edges);

}  // namespace cleave
