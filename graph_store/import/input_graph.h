#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "common/graph/precision.h"
#include "graph_store/import/adjacency.h"
#include "graph_store/import/value_dictionary.h"

namespace cleave::store {

// A row of this many features still fits a message.
inline constexpr int64_t kMaxFeatureWidth = int64_t{1} << 23;

// The vertices of one type as they came. A vertex's code in `ids` indexes the arrays, which are
// empty if only edges named the vertices.
struct InputVertices {
  struct Chunk {
    uint32_t first_code;
    v1::RowOrigin origin;
    std::string features;
  };

  std::string name;
  std::string file;       // Its first vertex file.
  bool declared = false;  // Whether a vertex chunk came.
  ValueDictionary ids;
  ValueDictionary classes;
  std::vector<int32_t> labels;  // Codes in `classes`, or -1.
  std::vector<uint8_t> splits;
  bool has_splits = false;
  int64_t feature_width = 0;
  std::vector<std::string> feature_columns;
  std::vector<Chunk> chunks;  // Those with rows.
};

// The edges of one type as they came, with codes in place of stable ids and sorted types.
struct InputEdges {
  std::string name;
  uint32_t name_code = 0;
  EdgeList list;
};

// Checks an import's chunks and holds their rows in memory. After an error, discard it.
class InputGraph {
 public:
  explicit InputGraph(Precision precision) : precision_(precision) {}

  absl::Status AddVertices(const v1::VertexChunk& chunk);
  absl::Status AddEdges(const v1::EdgeChunk& chunk);
  // Checks what only the whole input shows.
  absl::Status CheckComplete() const;

  Precision precision() const { return precision_; }
  // In the order of their codes in `vertex_type_names`.
  std::deque<InputVertices>& vertex_types() { return vertex_types_; }
  std::deque<InputEdges>& edge_types() { return edge_types_; }
  const ValueDictionary& vertex_type_names() const { return vertex_type_names_; }
  const ValueDictionary& edge_type_names() const { return edge_type_names_; }

 private:
  int32_t VertexTypeCode(const std::string& name);
  int32_t EndpointTypeCode(const v1::EdgeChunk& chunk, const std::string& name);
  int32_t EdgeTypeCode(const Value& name, int32_t from, int32_t to);
  // As EdgeTypeCode, and gives an undirected type its reverse type.
  int32_t DeclareEdgeType(const Value& name, int32_t from, int32_t to, bool undirected);

  Precision precision_;
  std::deque<InputVertices> vertex_types_;
  std::deque<InputEdges> edge_types_;
  ValueDictionary vertex_type_names_;
  ValueDictionary edge_type_names_;
  absl::flat_hash_map<std::tuple<uint32_t, int32_t, int32_t>, int32_t> edge_type_codes_;
  bool edges_began_ = false;
  // Set once an edge chunk leaves `from` or `to` empty: the error if there are several types.
  absl::Status unnamed_endpoint_;
};

}  // namespace cleave::store
