#pragma once

// An edge's attributes: its label, its own id and its features. Unlike the columns of
// edge_columns.h they vary in size, so an edge has a fixed-size record, which sorting moves about,
// and a "row" that the record points to. A dataset without attributes stores neither.
//
// A row is the edge's numbers as float32, then its cells as common/columns/columns.h packs them,
// and then, if any edge type has ids, its id as one more cell.

#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph_store/array_writer.h"
#include "graph_store/edge_columns.h"

namespace cleave::store {

// These very bytes lie in Array::kEdgeAttributes.
struct EdgeAttributes {
  // The low bits of `digest` hash the row's exact bytes. The others hash what it means to a model,
  // so that whether a file writes "1" or "1.0" does not change the order of parallel edges.
  static constexpr int kSpellingBits = 24;

  bool HasLabel() const { return !std::isnan(label); }
  auto Order() const {
    return std::tuple(digest >> kSpellingBits, HasLabel() ? label : INFINITY, digest);
  }

  uint64_t digest = 0;
  int64_t row_offset = 0;
  // A value, or an index into the classes that the original's type had in this layer's version.
  float label = NAN;
  uint32_t row_bytes : 31 = 0;
  uint32_t added : 1 = 0;  // InEdge::reverse, once it is stored.
};
static_assert(sizeof(EdgeAttributes) == 24);

// Sorts as an InEdge does, and parallel edges further by their attributes. So code that has no use
// for attributes can read the same edges, in the same order, as InEdges.
struct AttributedEdge : InEdge {
  auto WholeOrder() const {
    return std::tuple_cat(ColumnOrder(), attributes.Order(), std::tuple(reverse));
  }
  bool operator<(const AttributedEdge& other) const { return WholeOrder() < other.WholeOrder(); }

  uint32_t layer = 0;  // Of a stored edge: the one that has its row (see datasets.h).
  EdgeAttributes attributes = {};
};

inline bool HaveEqualColumns(const AttributedEdge& one, const AttributedEdge& other) {
  return HaveEqualColumns(static_cast<const InEdge&>(one), static_cast<const InEdge&>(other)) &&
         one.attributes.Order() == other.attributes.Order();
}

// A row that has been read. The views are into `bytes`, and valid until it is read into again.
struct EdgeRow {
  std::string bytes;
  std::span<const float> features;
  std::vector<std::string_view> cells;
  std::string_view id;  // An integer is in decimal. Empty if the edge's type has no ids.
};

// Whether any edge type has labels or ids.
inline bool HasEdgeLabelsOrIds(const v1::Dataset& dataset) {
  return std::ranges::any_of(dataset.edge_types(), &v1::EdgeType::has_rows);
}
// No append changes this.
inline bool HasEdgeAttributes(const v1::Dataset& dataset) {
  return dataset.has_edge_features() || HasEdgeLabelsOrIds(dataset);
}
inline bool HasEdgeIds(const v1::Dataset& dataset) {
  return std::ranges::any_of(dataset.edge_types(), &v1::EdgeType::has_ids);
}

// Appends an EdgeRow's id to a column, whose kind must be set.
void AppendEdgeId(std::string_view id, v1::ValueColumn& column);

// Counts an edge that the files gave in its type's `rows`, or with a `sign` of -1 takes it out.
void CountGivenEdge(uint8_t split, bool labelled, int64_t sign, v1::EdgeType& type);

// Classes are numbered in sorted order, so a new class may renumber the others. Their order stays.
struct ClassRenumbering {
  // From one version's numbers to those of a later version.
  static ClassRenumbering Between(const v1::Dataset& earlier, const v1::Dataset& later);

  // `type` is the one whose classes the label refers to.
  float Apply(int32_t type, float label) const {
    if (type < 0 || type >= std::ssize(by_type)) return label;
    const std::vector<uint32_t>& numbers = by_type[type];
    const bool is_listed = label >= 0 && label < static_cast<float>(numbers.size());
    return is_listed ? static_cast<float>(numbers[static_cast<size_t>(label)]) : label;
  }

  std::vector<std::vector<uint32_t>> by_type = {};  // Empty where nothing changes.
};

// The row of an edge that is not stored yet, whose `row_offset` is in `rows`. It is read into
// `buffer`.
inline std::string_view FetchRow(const AttributedEdge& edge, const Spool& rows,
                                 std::string& buffer) {
  buffer.resize(edge.attributes.row_bytes);
  rows.Read(edge.attributes.row_offset, buffer.data(), std::ssize(buffer));
  return buffer;
}

// Writes the records and rows of one CSC's edges, or of an append's changes, in their order.
// `draft` must outlive it. Finish reports any error.
class EdgeAttributeWriter {
 public:
  EdgeAttributeWriter(Draft& draft, int32_t vertex_type, bool held_out,
                      size_t block_bytes = ArrayWriter::kSmallBlockBytes)
      : records_(draft,
                 {held_out ? Array::kHeldOutEdgeAttributes : Array::kEdgeAttributes, vertex_type},
                 block_bytes),
        rows_(draft, {held_out ? Array::kHeldOutEdgeRows : Array::kEdgeRows, vertex_type},
              block_bytes) {}

  void Add(const AttributedEdge& edge, std::string_view row);
  absl::Status Finish();

 private:
  ArrayWriter records_;
  ArrayWriter rows_;
  int64_t written_ = 0;
};

}  // namespace cleave::store
