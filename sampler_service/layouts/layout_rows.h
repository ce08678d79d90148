#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cleave/v1/layout.pb.h"
#include "common/rpc/store_client.h"
#include "partition/edges/edge_partitioners.h"

namespace cleave {

// Puts a layout under the user's ids. It fills `rows` and calls `send`, at least once.
class LayoutRows {
 public:
  // The references must outlive it.
  LayoutRows(StoreClient& store, const v1::Dataset& dataset, v1::LayoutRows& rows,
             std::function<void()> send)
      : store_(store), dataset_(dataset), rows_(rows), send_(std::move(send)) {}

  void SendVertices(std::span<const int32_t> values);
  void SendEdges(const Adjacency& in_edges, const EdgeParts& edges);

 private:
  StoreClient& store_;
  const v1::Dataset& dataset_;
  v1::LayoutRows& rows_;
  const std::function<void()> send_;
};

}  // namespace cleave
