#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cleave/v1/layout.pb.h"
#include "common/rpc/store_client.h"
#include "partition/edges/edge_partitioners.h"

namespace cleave {

// Exports a layout under the user's own ids, which it reads from the store. Each method fills
// `rows` and calls `send` once for each message, and at least once. Failures throw.
class LayoutRows {
 public:
  // The references must outlive it.
  LayoutRows(StoreClient& store, const v1::Dataset& dataset, v1::LayoutRows& rows,
             std::function<void()> send)
      : store_(store), dataset_(dataset), rows_(rows), send_(std::move(send)) {}

  // `values` is by stable id: each vertex's part or its position. Removed vertices are left out.
  void SendVertices(std::span<const int32_t> values);
  // Each edge's part, for a graph of one vertex type.
  void SendEdges(const Adjacency& in_edges, const EdgeParts& edges);

 private:
  StoreClient& store_;
  const v1::Dataset& dataset_;
  v1::LayoutRows& rows_;
  const std::function<void()> send_;
};

}  // namespace cleave
