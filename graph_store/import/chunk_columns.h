#pragma once

// Validates the chunks of rows that a client sends in an import or an append, and reads their
// columns. A chunk is untrusted, so nothing may index into it before these checks. Errors are
// INVALID_ARGUMENT, and name the user's file, row and column. A "standard column" is one with a
// role, such as "id", "src" or "weight".

#include <cstdint>
#include <string>
#include <string_view>

#include "cleave/v1/catalog.pb.h"
#include "common/status.h"
#include "graph_store/edge_columns.h"
#include "graph_store/import/value_dictionary.h"
#include "graph_store/packed_values.h"

namespace cleave::store {

// "FILE, row N", for a row counted from the chunk's start.
std::string RowName(const v1::RowOrigin& origin, int64_t row);

// The file's own name for a standard column.
std::string ColumnName(const v1::RowOrigin& origin, std::string_view column);

// INVALID_ARGUMENT as "FILE, row N, column C: PROBLEM", for a standard column.
absl::Status BadCell(const v1::RowOrigin& origin, int64_t row, std::string_view column,
                     std::string_view problem);

// Refuses row counts and numbers that no real chunk has, so that arithmetic on them is safe.
absl::Status CheckRows(const v1::RowOrigin& origin, int64_t rows);

// Refuses an array that does not have `value_bytes` for each row.
absl::Status CheckArray(const v1::RowOrigin& origin, std::string_view column,
                        std::string_view bytes, int64_t rows, int64_t value_bytes);

// As CheckArray, but the array may also be empty.
absl::Status CheckOptionalArray(const v1::RowOrigin& origin, std::string_view column,
                                std::string_view bytes, int64_t rows, int64_t value_bytes);

// A row's v1::Split, or none if `splits` is empty. The array's size must have been checked.
absl::StatusOr<uint8_t> SplitAt(const v1::RowOrigin& origin, std::string_view splits, int64_t row);

// A checked view of a column of ids, labels or type names, which may be integers or text. It must
// not outlive its chunk.
class ColumnView {
 public:
  // Refuses arrays that disagree with `rows` or each other, and text that is not UTF-8.
  static absl::StatusOr<ColumnView> Check(const v1::RowOrigin& origin, std::string_view name,
                                          const v1::ValueColumn& column, int64_t rows);

  bool present() const { return kind_ != v1::ValueColumn::KIND_UNSPECIFIED; }

  // Whether it is text from a file without types, such as CSV, and so may spell integers.
  bool untyped() const { return kind_ == v1::ValueColumn::KIND_UNTYPED; }
  // Whether any row of a text column has this character.
  bool Contains(char character) const { return data_.find(character) != std::string_view::npos; }

  // Whether the row has a value. Empty text counts as none, as does every row of an absent column.
  bool Has(int64_t row) const {
    if (!present() || (!missing_.empty() && missing_[row] != 0)) return false;
    return kind_ == v1::ValueColumn::KIND_INTEGER || !Text(row).empty();
  }

  // The row must have a value.
  Value At(int64_t row) const {
    if (kind_ == v1::ValueColumn::KIND_INTEGER) return {.integer = ValueAt<int64_t>(data_, row)};
    return Value::FromText(Text(row), kind_ == v1::ValueColumn::KIND_TEXT);
  }

  // The int64 array, if every row has an integer; otherwise empty.
  std::string_view Integers() const {
    return kind_ == v1::ValueColumn::KIND_INTEGER && missing_.empty() ? data_ : "";
  }

 private:
  explicit ColumnView(const v1::ValueColumn& column)
      : kind_(column.kind()),
        data_(column.data()),
        ends_(column.ends()),
        missing_(column.missing()) {}

  std::string_view Text(int64_t row) const {
    const uint32_t start = row == 0 ? 0 : ValueAt<uint32_t>(ends_, row - 1);
    return {data_.data() + start, ValueAt<uint32_t>(ends_, row) - start};
  }
  absl::Status CheckText(const v1::RowOrigin& origin, std::string_view name, int64_t rows) const;

  v1::ValueColumn::Kind kind_;
  std::string_view data_;
  std::string_view ends_;
  std::string_view missing_;
};

// The checked id and type columns of an edge chunk. `types` is absent if all rows have one type.
struct EdgeChunkView {
  // Checks the chunk's optional arrays too.
  static absl::StatusOr<EdgeChunkView> Check(const v1::EdgeChunk& chunk);

  ColumnView sources;
  ColumnView destinations;
  ColumnView types;
};

// A row's weight, from a checked chunk that has weights. Refuses one that is not finite.
absl::StatusOr<float> WeightAt(const v1::EdgeChunk& chunk, int64_t row);

// Gives `edge` the split and the values that a row of a checked chunk has. The fields of value
// columns that the chunk lacks are left as they are.
absl::Status ReadEdgeColumns(const v1::EdgeChunk& chunk, int64_t row, InEdge& edge);

}  // namespace cleave::store
