#pragma once

// Checked views of the columns of an import's chunks. They live as long as the chunk.

#include <cstdint>
#include <string>
#include <string_view>

#include "cleave/v1/catalog.pb.h"
#include "common/status.h"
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

// A row's v1::Split, from an optional array that has been checked.
absl::StatusOr<uint8_t> SplitAt(const v1::RowOrigin& origin, std::string_view splits, int64_t row);

class ColumnView {
 public:
  // Refuses arrays that disagree with `rows` or each other, and text that is not UTF-8.
  static absl::StatusOr<ColumnView> Check(const v1::RowOrigin& origin, std::string_view name,
                                          const v1::ValueColumn& column, int64_t rows);

  bool present() const { return kind_ != v1::ValueColumn::KIND_UNSPECIFIED; }

  bool untyped() const { return kind_ == v1::ValueColumn::KIND_UNTYPED; }
  // Whether any row of a text column has this character.
  bool Contains(char character) const { return data_.find(character) != std::string_view::npos; }

  // Empty text is no value, and an absent column has none.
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

struct EdgeColumns {
  // Checks the chunk's optional arrays too.
  static absl::StatusOr<EdgeColumns> Check(const v1::EdgeChunk& chunk);

  ColumnView sources;
  ColumnView destinations;
  ColumnView types;
};

// Of a checked chunk that has weights.
absl::StatusOr<float> WeightAt(const v1::EdgeChunk& chunk, int64_t row);

}  // namespace cleave::store
