#pragma once

// Edge partitioners, also known as vertex-cut partitioners. They assign edges to parts, and a
// vertex is replicated in every part that has one of its edges. Each takes a simple graph in
// memory, and gives no part more edges than its capacity.

#include <cstdint>
#include <vector>

#include "partition/adjacency.h"
#include "partition/balance.h"

namespace cleave {

// An assignment of undirected edges to parts, which starts with none assigned. Not thread-safe.
class EdgeParts {
 public:
  // `graph` must outlive it.
  EdgeParts(const Adjacency& graph, int parts);

  const Adjacency& graph() const { return graph_; }
  int parts() const { return static_cast<int>(loads_.size()); }
  // The number of edges in each part.
  const std::vector<int64_t>& loads() const { return loads_; }
  bool IsFull(int part) const { return loads_[part] >= capacity_; }
  // Whether the part has any edge of the vertex.
  bool Holds(int part, int32_t vertex) const { return held_[int64_t{vertex} * parts() + part]; }
  // The part of the edge at `index` in the vertex's list, or -1 until it is assigned.
  int At(int32_t vertex, size_t index) const { return by_entry_[graph_.First(vertex) + index]; }
  // The part of the edge between two neighbours. A self-loop, which the simple graph lacks, takes
  // the part of its vertex's first edge, if there is one.
  int Between(int32_t one, int32_t other) const;
  // The number of parts that hold a vertex, on average. A vertex without any edge counts as 0.
  double ReplicationFactor(const Adjacency& in_edges) const;
  // A vertex partition, in which each vertex goes to the part with most of its edges.
  Owners VertexOwners() const;

  // Gives the edge between two vertices to `part`, or if that is full, to the next that is not.
  void Assign(int32_t one, int32_t other, int part);

 private:
  int64_t EntryOf(int32_t vertex, int32_t other) const;

  const Adjacency& graph_;
  int64_t capacity_;
  std::vector<int64_t> loads_;
  std::vector<int16_t> by_entry_;
  std::vector<bool> held_;
};

// This and the following assign the edges that have no part yet. This one does so at random.
void HashEdges(const Effort& effort, EdgeParts& edges);

// After DBH, or degree-based hashing: hashes the end of lower degree.
void DbhEdges(const Effort& effort, EdgeParts& edges);

// After HDRF (high-degree replicated first): prefers parts that already hold an end of the edge,
// above all the end of lower degree.
void HdrfEdges(const Effort& effort, EdgeParts& edges);

// After HEP (hybrid edge partitioner): grows each part by neighbourhood expansion, and leaves the
// edges between high-degree vertices to HDRF.
void HepEdges(const Effort& effort, EdgeParts& edges);

}  // namespace cleave
