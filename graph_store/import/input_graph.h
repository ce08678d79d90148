#pragma once

// The first half of an import: checking the client's chunks and collecting their rows. WriteGraph
// then sorts and stores them. Until then, vertices and types are known by "codes": numbers in the
// order of first appearance (see ValueDictionary).

#include <cstdint>
#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "common/graph/precision.h"
#include "graph_store/import/chunk_columns.h"
#include "graph_store/import/edge_batch.h"
#include "graph_store/import/import_budget.h"
#include "graph_store/import/input_edge_attributes.h"
#include "graph_store/import/input_tables.h"
#include "graph_store/import/input_vertices.h"
#include "graph_store/import/value_dictionary.h"
#include "graph_store/scratch/spool.h"

namespace cleave::store {

// What has been seen of one edge type. `from`, `to` and `reverse_type` are codes.
struct InputEdgeType {
  std::string name;
  std::string key_column;  // If a foreign key has made it.
  uint32_t name_code = 0;
  int32_t from = 0;
  int32_t to = 0;
  int32_t reverse_type = -1;  // The type of its edges' reverses, if any is undirected.
  int64_t rows = 0;
  int64_t undirected_rows = 0;
  int64_t dropped = 0;     // Not among `rows`.
  ColumnSet columns = {};  // Those that any of its rows came with.
  // Tells in constant memory whether the files list every edge both ways. Each edge adds a hash of
  // its ends, which its reverse subtracts again, so the sum is then 0. Files may list held-out
  // edges one way only, so the second sum leaves those out.
  uint64_t asymmetry = 0;
  uint64_t asymmetry_of_messages = 0;
};

// Give it every vertex chunk, then every edge chunk, and then call Finish, from one thread. After
// an error, discard it. Ids, labels and splits stay in memory. Features and edges wait in scratch
// files, so run it under CatchScratchErrors.
class InputGraph {
 public:
  InputGraph(Precision precision, ImportBudget budget, const ScratchDisk& disk)
      : precision_(precision),
        budget_(budget),
        disk_(disk),
        edge_batches_(disk),
        edge_attributes_(disk),
        tables_(disk) {}

  // Once the vertices exceed the memory budget, this only counts further ones. The next AddEdges or
  // Finish then fails, and can say how much memory all of them would need.
  absl::Status AddVertices(const v1::VertexChunk& chunk);
  absl::Status AddEdges(const v1::EdgeChunk& chunk);
  // Checks what only the whole input shows.
  absl::Status Finish();

  const ImportBudget& budget() const { return budget_; }
  const ScratchDisk& disk() const { return disk_; }
  // In the order of their codes in `vertex_type_names`.
  std::deque<InputVertices>& vertex_types() { return vertex_types_; }
  const std::deque<InputEdgeType>& edge_types() const { return edge_types_; }
  ValueDictionary& vertex_type_names() { return vertex_type_names_; }
  ValueDictionary& edge_type_names() { return edge_type_names_; }
  Spool& edge_batches() { return edge_batches_; }
  InputEdgeAttributes& edge_attributes() { return edge_attributes_; }
  InputTables& tables() { return tables_; }

 private:
  absl::Status CheckBudget() const;
  // Fills in the columns of `batch_`. Only the chunk's first `rows` are checked and counted.
  absl::Status AddColumns(const v1::EdgeChunk& chunk, const ColumnView& types, int64_t rows,
                          int32_t from, int32_t to);
  // Takes the edges out of the batch that have an end without a code.
  void DropUnlisted();
  absl::Status AddKeyEdges(const ForeignKey& key, int32_t from, int32_t to,
                           const ForeignKey::Rows& rows);
  int32_t VertexTypeCode(const std::string& name);
  int32_t EndpointTypeCode(const v1::EdgeChunk& chunk, const std::string& name);
  int32_t EdgeTypeCode(const Value& name, int32_t from, int32_t to);
  // As EdgeTypeCode, and gives an undirected type its reverse type.
  int32_t DeclareEdgeType(const Value& name, int32_t from, int32_t to, bool undirected);

  Precision precision_;
  ImportBudget budget_;
  ScratchDisk disk_;
  std::deque<InputVertices> vertex_types_;
  std::deque<InputEdgeType> edge_types_;
  Spool edge_batches_;
  InputEdgeAttributes edge_attributes_;
  InputTables tables_;
  ValueDictionary vertex_type_names_;
  ValueDictionary edge_type_names_;
  absl::flat_hash_map<std::tuple<uint32_t, int32_t, int32_t>, int32_t> edge_type_codes_;
  // Reused from chunk to chunk.
  std::string feature_buffer_;
  EdgeBatch batch_;
  ImportSize dropped_;  // The vertices that were only counted.
  bool edges_began_ = false;
  // Set once an edge chunk leaves `from` or `to` empty: the error if there are several types.
  absl::Status unnamed_endpoint_;
  // The first edge that is refused for an unlisted vertex. From then on, such edges are only
  // counted.
  absl::Status first_unlisted_;
  int64_t unlisted_edges_ = 0;
};

}  // namespace cleave::store
