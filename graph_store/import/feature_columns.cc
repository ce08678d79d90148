#include "graph_store/import/feature_columns.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/columns/times.h"
#include "common/rpc/bytes.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

absl::Status Malformed(const v1::VertexChunk& chunk, std::string_view problem) {
  return BadCell(chunk.origin(), 0, "features", absl::StrCat("malformed chunk: ", problem));
}

bool HasSoundWidth(const v1::Column& column) {
  if (column.kind() == v1::Column::KIND_VECTOR) {
    return column.width() > 0 && column.width() <= kMaxFeatureWidth;
  }
  return v1::Column::Kind_IsValid(column.kind()) && column.kind() != v1::Column::KIND_UNSPECIFIED &&
         column.width() == (IsNumeric(column) ? 1 : 0);
}

}  // namespace

absl::StatusOr<ChunkFeatures> ChunkFeatures::Check(const v1::VertexChunk& chunk) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t width = chunk.feature_width();
  if (width < 0 || width > kMaxFeatureWidth) {
    return BadCell(origin, 0, "features",
                   absl::StrCat("a row has ", width, " features; the limit is ", kMaxFeatureWidth));
  }
  CLEAVE_RETURN_IF_ERROR(
      CheckArray(origin, "features", chunk.features(), chunk.rows(), width * sizeof(float)));
  if (chunk.feature_columns_size() > 1 && chunk.feature_columns_size() != width) {
    return Malformed(chunk,
                     absl::StrCat(chunk.feature_columns_size(), " names for ", width, " features"));
  }
  ChunkFeatures features;
  features.columns_ = ColumnsOf(chunk);
  int64_t summed_width = 0;
  for (v1::Column& column : features.columns_) {
    column.clear_left_out();
    if (!HasSoundWidth(column)) return Malformed(chunk, Quoted(column.name()) + " has a bad width");
    if (column.is_time() &&
        (column.kind() != v1::Column::KIND_TIMESTAMP || TimeColumn(features.columns_) != &column)) {
      return Malformed(chunk, Quoted(column.name()) + " cannot be the time");
    }
    summed_width += column.width();
    if (IsNumeric(column)) continue;
    const auto cell = static_cast<int>(features.cells_.size());
    const bool timestamp = column.kind() == v1::Column::KIND_TIMESTAMP;
    if (cell == chunk.cells_size() ||
        timestamp != (chunk.cells(cell).kind() == v1::ValueColumn::KIND_INTEGER)) {
      return Malformed(chunk, Quoted(column.name()) + " has no cells of its kind");
    }
    CLEAVE_ASSIGN_OR_RETURN(
        const auto view, ColumnView::Check(origin, column.name(), chunk.cells(cell), chunk.rows()));
    features.cells_.push_back(view);
  }
  if (summed_width != width || features.cell_count() != chunk.cells_size()) {
    return Malformed(chunk, "its columns do not add up to its features and cells");
  }
  return features;
}

void NoteRange(const std::string& numbers, v1::VertexType& type) {
  // Without their signs, floats order as their bits do, with NaN last. Unlike a loop over floats,
  // this one is vectorised.
  constexpr auto kInfinity = std::bit_cast<int32_t>(INFINITY);
  int32_t largest = std::bit_cast<int32_t>(type.largest_feature());
  int32_t gaps = 0;
  for (const int32_t bits : ValuesIn<int32_t>(numbers)) {
    constexpr int32_t kAllButSign = 0x7fffffff;
    const int32_t magnitude = bits & kAllButSign;
    gaps |= magnitude > kInfinity ? 1 : 0;
    largest = std::max(largest, magnitude > kInfinity ? 0 : magnitude);
  }
  type.set_largest_feature(std::bit_cast<float>(largest));
  if (gaps != 0) type.set_has_gaps(true);
}

}  // namespace cleave::store
