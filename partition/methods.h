#pragma once

// The partitioners and orders, by the names that users give them. An unknown name throws
// std::invalid_argument.

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/graph/vertex_table.h"
#include "partition/edges/edge_partitioners.h"
#include "partition/orders/orders.h"
#include "partition/rehearsal.h"
#include "partition/vertices/embedpart.h"

namespace cleave {

// A graph and what else the methods draw on.
class LayoutInput {
 public:
  LayoutInput(Adjacency in_edges, std::vector<Split> splits, Effort effort);

  const Adjacency& in_edges() const { return *in_edges_; }
  const std::vector<Split>& splits() const { return splits_; }
  const Effort& effort() const { return effort_; }
  // These two are made on first use.
  const Adjacency& simple();
  // The training vertices, or all if there are none.
  const std::vector<int32_t>& targets();
  std::shared_ptr<const Adjacency> SimpleWithWorth(std::span<const int32_t> worth) const;
  Rehearsal rehearsal() { return {*in_edges_, targets(), sampling, effort_}; }

  std::vector<int32_t> type_starts;  // As in GraphTypes. Empty is one type.
  SamplingSettings sampling;         // For presample and bytegnn.
  Embeddings embeddings;             // For embedpart.

 private:
  std::shared_ptr<const Adjacency> in_edges_;
  std::vector<Split> splits_;
  Effort effort_;
  std::shared_ptr<const Adjacency> simple_;
  std::vector<int32_t> targets_;
};

struct Partitioning {
  Owners owners;
  std::optional<EdgeParts> edges = {};  // From an edge partitioner. It refers to the input.
};

// `balance` is "vertices", "edges", or "train" for training vertices and the others apart. Each
// vertex type is shared out by itself. No part has more of it than both its capacity and the mean
// plus the heaviest vertex.
Partitioning Partition(std::string_view method, int parts, std::string_view balance,
                       LayoutInput& input);

// Gives the vertices whose owner is -1 to their neighbours' parts, and restores that balance by
// moving as few others as it can.
void ExtendPartition(int parts, std::string_view balance, LayoutInput& input, Owners& owners);

Order Reorder(std::string_view method, LayoutInput& input);

// Each vertex's rank in `order` among those of its part.
std::vector<int32_t> RowsWithinParts(const Owners& owners, int parts, const Order& order);

}  // namespace cleave
