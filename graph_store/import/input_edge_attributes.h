#pragma once

// What an import has collected of its edges' labels, ids and features. All edge types share one
// list of feature columns, which is known only once every file has come. Until then the chunks'
// attributes wait on disk as they came.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph_store/import/adjacency.h"
#include "graph_store/import/column_tally.h"
#include "graph_store/import/edge_batch.h"

namespace cleave::store {

// For one thread at a time. Run it under CatchScratchErrors.
class InputEdgeAttributes {
 public:
  explicit InputEdgeAttributes(const ScratchDisk& disk) : disk_(disk), chunks_(disk) {}

  // Call it for every chunk, with the batch of its edges that is stored.
  absl::Status Add(const v1::EdgeChunk& chunk, const EdgeBatch& batch);

  // If any edge has attributes, sets `edges.attributes` and describes them in `dataset`, whose edge
  // types must have been numbered.
  absl::Status Pack(UnsortedEdges& edges, v1::Dataset& dataset) &&;

 private:
  struct FeatureColumn {
    v1::Column column;
    std::string file;  // The first that had it.
    ColumnTally tally;
  };
  // What the files of one edge type have had.
  struct TypeColumns {
    bool ids = false;
    std::optional<std::string> value_name;
  };
  // The names of one file's feature columns.
  using Names = std::vector<std::string>;

  absl::Status AddFeatures(const v1::VertexChunk& attributes, const ChunkFeatures& given,
                           const EdgeBatch& batch);
  void AddLabelsAndIds(const v1::VertexChunk& attributes, const EdgeBatch& batch);
  absl::Status DescribeFeatures(v1::VertexType& features) const;
  void DescribeLabelsAndIds(const std::vector<EdgeTypeNumbers>& numbers,
                            v1::Dataset& dataset) const;

  ScratchDisk disk_;
  Spool chunks_;  // For each batch, a size (uint64) and a serialised v1::VertexChunk.
  std::map<std::string, FeatureColumn> features_;
  std::set<Names> headers_;
  std::map<int32_t, TypeColumns> types_;  // By code, for those with labels or ids.
};

}  // namespace cleave::store
