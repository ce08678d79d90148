#pragma once

// Helpers for a vertex type's feature columns, which columns.proto defines. A vertex's stored
// features have two halves. Numbers and vectors lie side by side in a dense row of floats, like a
// row of PyG's `x`. Each category, text or timestamp is a "cell": a string that is kept as it came
// until an encoder turns it into numbers.

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cleave/v1/dataset.pb.h"

namespace cleave {

using Columns = google::protobuf::RepeatedPtrField<v1::Column>;

// A row of this many features still fits a message.
inline constexpr int64_t kMaxFeatureWidth = int64_t{1} << 23;
// What a vector is called that has no name of the user's, such as a .npy file's or PyG's x.
inline constexpr char kUnnamedVector[] = "features";

// Whether the column lies in the dense row. Otherwise it is a cell.
inline bool IsNumeric(const v1::Column& column) {
  return column.kind() == v1::Column::KIND_NUMBER || column.kind() == v1::Column::KIND_VECTOR;
}

// A kind's name in dataset.yaml, and the reverse, which gives nothing for an unknown name.
std::string KindName(v1::Column::Kind kind);
std::optional<v1::Column::Kind> KindNamed(std::string_view name);

// The columns of a chunk or a type that has only `feature_columns`: a number for each name if there
// are `width` names, and otherwise one vector.
Columns NumericColumns(const google::protobuf::RepeatedPtrField<std::string>& names, int64_t width);

// The columns of a v1::VertexType or a v1::VertexChunk, whichever way it lists them.
template <typename Described>
Columns ColumnsOf(const Described& vertices) {
  if (!vertices.columns().empty()) return vertices.columns();
  return NumericColumns(vertices.feature_columns(), vertices.feature_width());
}

// Finds columns by name, and says where their values lie.
class ColumnIndex {
 public:
  struct Place {
    const v1::Column* column;
    int64_t offset;  // Of its first value in the row of features, or its number among the cells.
  };

  // `columns` must outlive it.
  explicit ColumnIndex(const Columns& columns);

  const std::vector<Place>& places() const { return places_; }
  int64_t cell_count() const { return cell_count_; }
  // Prefers an exact match, and otherwise ignores case. Null if there is none.
  const Place* Find(std::string_view name) const;

 private:
  std::vector<Place> places_;
  std::vector<std::pair<std::string, size_t>> by_lower_case_name_;  // Sorted.
  int64_t cell_count_ = 0;
};

// The columns' names for an error message, cut short if there are many.
std::string ListColumns(const Columns& columns);

// A stored row of cells has, for each, its length as a uint32 and then its text. A timestamp is
// written in decimal, and a gap is empty.
inline void AppendCell(std::string_view text, std::string& row) {
  const auto size = static_cast<uint32_t>(text.size());
  row.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(text);
}

// Replaces `cells` with views into such a row.
inline void SplitCells(std::string_view row, std::vector<std::string_view>& cells) {
  for (cells.clear(); row.size() >= sizeof(uint32_t);) {
    uint32_t size = 0;
    std::memcpy(&size, row.data(), sizeof(size));
    row.remove_prefix(sizeof(size));
    row.remove_prefix(cells.emplace_back(row.substr(0, size)).size());
  }
}

}  // namespace cleave
