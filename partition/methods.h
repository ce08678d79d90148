#pragma once

// The entry point of this library, which computes layouts. A layout gives each vertex a part, and
// so a worker, and a row within that part. Partitioners and vertex orders are chosen by the names
// that users write in a job. An unknown name throws std::invalid_argument.

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/graph/vertex_table.h"
#include "partition/edges/edge_partitioners.h"
#include "partition/orders/orders.h"
#include "partition/presampling.h"
#include "partition/vertices/embedpart.h"

namespace cleave {

// A graph, and whatever else some methods need. It caches what it derives, so it is for one thread
// at a time.
class LayoutInput {
 public:
  LayoutInput(Adjacency in_edges, std::vector<Split> splits, Effort effort);

  const Adjacency& in_edges() const { return *in_edges_; }
  const std::vector<Split>& splits() const { return splits_; }
  const Effort& effort() const { return effort_; }
  // The undirected graph without repeats or self-loops, built on first use.
  const Adjacency& simple();
  // The vertices that batches start from: the training vertices, or all if there are none.
  const std::vector<int32_t>& targets();
  // A new simple graph, whose edges are weighted as Simplify describes.
  std::shared_ptr<const Adjacency> WeightedSimple(std::span<const int32_t> in_edge_weights) const;
  // The result refers to this object.
  PresamplingInput presampling() { return {*in_edges_, targets(), sampling, effort_}; }

  // Where each vertex type's numbers start, as in GraphTypes. Empty if there is one type.
  std::vector<int32_t> type_starts;
  // Read by presampling(), and by the methods "presample" and "bytegnn".
  SamplingSettings sampling;
  // Only the method "embedpart" reads it.
  Embeddings embeddings;

 private:
  std::shared_ptr<const Adjacency> in_edges_;
  std::vector<Split> splits_;
  Effort effort_;
  std::shared_ptr<const Adjacency> simple_;
  std::vector<int32_t> targets_;
};

struct Partitioning {
  Owners owners;
  // Present if an edge partitioner made it. It refers to the LayoutInput, which must outlive it.
  std::optional<EdgeParts> edges = {};
};

// Gives each vertex one of `parts` parts. `balance` says what the parts share evenly: "vertices",
// "edges", or "train" for the training vertices and, separately, the others. Each vertex type is
// balanced by itself, except that "train" counts all types' training vertices together. No part
// exceeds both its capacity and the mean plus the heaviest vertex.
Partitioning Partition(std::string_view method, int parts, std::string_view balance,
                       LayoutInput& input);

// Updates a partition after an append. Vertices whose owner is -1 join their neighbours' parts, and
// then Rebalance moves vertices out of any part that is over its capacity.
void ExtendPartition(int parts, std::string_view balance, LayoutInput& input, Owners& owners);

// Orders the vertices by one of the methods in orders/orders.h, or by "native" or "embedpart".
Order Reorder(std::string_view method, LayoutInput& input);

// Each vertex's rank in `order` among those of its part.
std::vector<int32_t> RowsWithinParts(const Owners& owners, int parts, const Order& order);

}  // namespace cleave
