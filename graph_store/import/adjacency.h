#pragma once

// The external sort that turns an import's edge list into CSC arrays, within a memory budget. While
// rows arrive, vertices and types are known by "codes": numbers in the order of first appearance
// (see ValueDictionary). Here they get their final numbers.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "cleave/v1/dataset.pb.h"
#include "graph_store/database.h"
#include "graph_store/import/in_edge_writer.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// The final numbers for one edge type's code: indices into the dataset's lists of edge types, and
// for `from` and `to`, of vertex types.
struct EdgeTypeNumbers {
  int32_t type = 0;
  int32_t reverse_type = 0;  // Of its undirected edges' reverses.
  int32_t from = 0;
  int32_t to = 0;
};

// The attributes of all of an import's edges, as an EdgePacker gave them.
struct PackedAttributes {
  explicit PackedAttributes(const ScratchDisk& disk) : records(disk), rows(disk) {}

  Spool records;  // An EdgeAttributes for each edge, in the order of the batches.
  Spool rows;
  ClassRenumbering classes;
};

// All of an import's edges, in the order in which they came.
struct UnsortedEdges {
  Spool batches;  // Of EdgeBatch.
  ColumnSet columns = {};
  std::vector<EdgeTypeNumbers> types = {};  // By code.
  // For each vertex type, an upper bound on its in-edges, which counts every possible reverse.
  std::vector<int64_t> most_in_edges = {};
  std::optional<PackedAttributes> attributes = {};
};

// Distributes the edges to buckets by destination, sorts each bucket, and writes every vertex
// type's CSC and degrees. Fills in the counts of `dataset`'s edge types and of its isolated
// vertices. `stable_ids[type][code]` is a vertex's final number. Run it under CatchScratchErrors.
absl::Status WriteInEdges(UnsortedEdges edges, const std::vector<std::vector<uint32_t>>& stable_ids,
                          const ScratchDisk& disk, int64_t memory_bytes, v1::Dataset& dataset,
                          Draft& draft);

}  // namespace cleave::store
