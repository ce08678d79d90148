#include "graph_store/import/chunk_columns.h"

#include <utf8_validity.h>

#include <cmath>
#include <limits>

#include "common/rpc/bytes.h"

namespace cleave::store {

std::string RowName(const v1::RowOrigin& origin, int64_t row) {
  return absl::StrCat(origin.file(), ", row ", origin.first_row() + row);
}

std::string ColumnName(const v1::RowOrigin& origin, std::string_view column) {
  const auto renamed = origin.column_names().find(column);
  return renamed == origin.column_names().end() ? std::string(column) : renamed->second;
}

absl::Status BadCell(const v1::RowOrigin& origin, int64_t row, std::string_view column,
                     std::string_view problem) {
  return BadInput(RowName(origin, row), ", column ", ColumnName(origin, column), ": ", problem);
}

absl::Status CheckRows(const v1::RowOrigin& origin, int64_t rows) {
  if (rows < 0 || rows > kMaxMessageBytes || origin.first_row() < 0 ||
      origin.first_row() > std::numeric_limits<int64_t>::max() - rows) {
    return BadInput(origin.file(), ": a chunk cannot have ", rows, " rows from row ",
                    origin.first_row());
  }
  return absl::OkStatus();
}

absl::Status CheckArray(const v1::RowOrigin& origin, std::string_view column,
                        std::string_view bytes, int64_t rows, int64_t value_bytes) {
  if (std::ssize(bytes) == rows * value_bytes) return absl::OkStatus();
  return BadCell(origin, 0, column,
                 absl::StrCat("malformed chunk: ", rows, " rows need an array of ",
                              rows * value_bytes, " bytes, not ", bytes.size()));
}

absl::Status CheckOptionalArray(const v1::RowOrigin& origin, std::string_view column,
                                std::string_view bytes, int64_t rows, int64_t value_bytes) {
  return bytes.empty() ? absl::OkStatus() : CheckArray(origin, column, bytes, rows, value_bytes);
}

absl::StatusOr<uint8_t> SplitAt(const v1::RowOrigin& origin, std::string_view splits, int64_t row) {
  const uint8_t split = splits.empty() ? 0 : ValueAt<uint8_t>(splits, row);
  if (v1::Split_IsValid(split)) return split;
  return BadCell(origin, row, "split", absl::StrCat(int{split}, " is not a Split"));
}

absl::StatusOr<ColumnView> ColumnView::Check(const v1::RowOrigin& origin, std::string_view name,
                                             const v1::ValueColumn& column, int64_t rows) {
  const ColumnView view(column);
  if (!column.missing().empty()) {
    CLEAVE_RETURN_IF_ERROR(CheckArray(origin, name, column.missing(), rows, 1));
  }
  if (column.kind() == v1::ValueColumn::KIND_INTEGER) {
    CLEAVE_RETURN_IF_ERROR(CheckArray(origin, name, column.data(), rows, sizeof(int64_t)));
  } else if (column.kind() == v1::ValueColumn::KIND_TEXT ||
             column.kind() == v1::ValueColumn::KIND_UNTYPED) {
    CLEAVE_RETURN_IF_ERROR(view.CheckText(origin, name, rows));
  } else if (view.present() || !column.data().empty()) {
    return BadCell(origin, 0, name, "malformed chunk: the column's kind is unknown");
  }
  return view;
}

absl::Status ColumnView::CheckText(const v1::RowOrigin& origin, std::string_view name,
                                   int64_t rows) const {
  CLEAVE_RETURN_IF_ERROR(CheckArray(origin, name, ends_, rows, sizeof(uint32_t)));
  const bool valid = utf8_range::IsStructurallyValid(data_);
  uint32_t start = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const auto end = ValueAt<uint32_t>(ends_, row);
    if (end < start || end > data_.size()) {
      return BadCell(origin, row, name, "malformed chunk: `ends` must ascend within `data`");
    }
    // Valid data has valid values unless it is cut inside a character.
    const bool cut = end < data_.size() && (data_[end] & 0xc0) == 0x80;
    if ((!valid || cut) && !utf8_range::IsStructurallyValid(Text(row))) {
      return BadCell(origin, row, name, "the text is not UTF-8");
    }
    start = end;
  }
  if (start != data_.size()) {
    return BadCell(origin, 0, name, "malformed chunk: `ends` stops before `data` does");
  }
  return absl::OkStatus();
}

absl::StatusOr<EdgeChunkView> EdgeChunkView::Check(const v1::EdgeChunk& chunk) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t rows = chunk.rows();
  CLEAVE_RETURN_IF_ERROR(CheckRows(origin, rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto sources,
                          ColumnView::Check(origin, "src", chunk.sources(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto destinations,
                          ColumnView::Check(origin, "dst", chunk.destinations(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto types, ColumnView::Check(origin, "type", chunk.types(), rows));
  absl::Status checked;
  ForEachColumn(kValueColumns, [&]<typename Column>(const Column& column) {
    checked.Update(CheckOptionalArray(origin, column.name, (chunk.*column.chunk_bytes)(), rows,
                                      sizeof(typename Column::Value)));
  });
  CLEAVE_RETURN_IF_ERROR(checked);
  CLEAVE_RETURN_IF_ERROR(CheckOptionalArray(origin, "split", chunk.splits(), rows, 1));
  return EdgeChunkView{sources, destinations, types};
}

absl::StatusOr<float> WeightAt(const v1::EdgeChunk& chunk, int64_t row) {
  const auto weight = ValueAt<float>(chunk.weights(), row);
  if (!std::isfinite(weight)) {
    return BadCell(chunk.origin(), row, "weight", absl::StrCat(weight, " is not a finite float32"));
  }
  // -0 and 0 sort as equals, so keeping both would let the order of rows show.
  return weight == 0 ? 0.0F : weight;
}

absl::Status ReadEdgeColumns(const v1::EdgeChunk& chunk, int64_t row, InEdge& edge) {
  CLEAVE_ASSIGN_OR_RETURN(edge.split, SplitAt(chunk.origin(), chunk.splits(), row));
  ForEachColumn(kValueColumns, [&]<typename Column>(const Column& column) {
    const std::string& values = (chunk.*column.chunk_bytes)();
    if (!values.empty()) edge.*column.field = ValueAt<typename Column::Value>(values, row);
  });
  if (!chunk.weights().empty()) {
    CLEAVE_ASSIGN_OR_RETURN(edge.weight, WeightAt(chunk, row));
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
