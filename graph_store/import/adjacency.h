#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/dataset.pb.h"
#include "graph_store/database.h"
#include "graph_store/import/in_edge_writer.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// What the code of an edge type stands for. Types are numbered as in the dataset's description.
struct EdgeTypeNumbers {
  int32_t type = 0;
  int32_t reverse_type = 0;  // Of its undirected edges' reverses.
  int32_t from = 0;
  int32_t to = 0;
};

// An import's edges, and how to number them.
struct UnsortedEdges {
  Spool batches;  // Of EdgeBatch.
  EdgeAttributes attributes = {};
  std::vector<EdgeTypeNumbers> types = {};  // By code.
  std::vector<int64_t> most_in_edges = {};  // By vertex type: with every reverse.
};

// Deals the edges into buckets by destination, sorts each, and writes every vertex type's
// in-edges. Fills in the counts of `dataset`'s edge types and its isolated vertices.
// `stable_ids` is by vertex type and code. Throws as a spool does.
absl::Status WriteInEdges(UnsortedEdges edges, const std::vector<std::vector<uint32_t>>& stable_ids,
                          const ScratchDisk& disk, int64_t memory_bytes, v1::Dataset& dataset,
                          Draft& draft);

}  // namespace cleave::store
