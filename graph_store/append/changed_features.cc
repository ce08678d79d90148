#include "graph_store/append/changed_features.h"

#include <algorithm>
#include <cmath>

#include "common/columns/words.h"
#include "common/graph/precision.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

bool IsStoredAlike(const v1::Column& one, const v1::Column& other) {
  const auto is_timestamp = [](const v1::Column& column) {
    return column.kind() == v1::Column::KIND_TIMESTAMP;
  };
  return one.width() == other.width() && is_timestamp(one) == is_timestamp(other) &&
         one.text_model() == other.text_model();
}

// An unnamed matrix, such as a .npy file's, is matched to numeric columns by position.
bool MatchesByPosition(const Columns& given, const Columns& stored) {
  const auto is_matrix = [](const Columns& columns) {
    return columns.size() == 1 && columns[0].name() == kUnnamedVector;
  };
  const auto is_plain = [](const v1::Column& column) {
    return IsNumeric(column) && column.text_model().empty();
  };
  return (is_matrix(given) || is_matrix(stored)) && std::ranges::all_of(given, is_plain) &&
         std::ranges::all_of(stored, is_plain);
}

}  // namespace

absl::StatusOr<ColumnMatch> ColumnMatch::Of(const v1::VertexChunk& chunk,
                                            const ChunkFeatures& given, const v1::VertexType& type,
                                            IfLacking if_lacking) {
  const Columns stored = ColumnsOf(type);
  const auto refuse = [&](const std::string& problem) {
    return BadCell(
        chunk.origin(), 0, "features",
        absl::StrCat(problem, ": the row has ", chunk.feature_width(),
                     " features, and the columns ", ListColumns(given.columns()),
                     ", but the dataset has ", type.feature_width(), ", and ", ListColumns(stored),
                     "; the file needs those, and ignore: [NAME, ...] in dataset.yaml leaves out "
                     "others"));
  };
  ColumnMatch match;
  match.value_bytes_ = BytesOf(static_cast<Precision>(type.feature_precision()));
  match.row_bytes_ = chunk.feature_width() * match.value_bytes_;
  if (chunk.feature_width() == type.feature_width() && MatchesByPosition(given.columns(), stored)) {
    match.AddStretch(0, type.feature_width());
    return match;
  }
  const ColumnIndex index(given.columns());
  const ColumnIndex known(stored);
  const bool needs_all = if_lacking == IfLacking::kRefuse;
  for (int i = 0; i < stored.size(); ++i) {
    const v1::Column& column = stored[i];
    const ColumnIndex::Place* place = index.Find(column.name());
    // One file's "Amount" is not also another's "amount".
    if (place != nullptr && !needs_all && known.Find(place->column->name())->column != &column) {
      place = nullptr;
    }
    // Every target would see a row that came without its time.
    if (place == nullptr && needs_all &&
        (column.is_time() || column.left_out() == v1::Column::LEFT_OUT_UNSPECIFIED)) {
      return refuse(Quoted(column.name()) + " is missing");
    }
    if (place != nullptr && !IsStoredAlike(*place->column, column)) {
      return refuse(Quoted(column.name()) + " is of another kind or width");
    }
    const int64_t offset = place != nullptr ? place->offset : kAbsent;
    if (IsNumeric(column)) {
      match.AddStretch(offset, column.width());
    } else {
      match.cells_.push_back(offset);
    }
    if (place != nullptr && column.left_out() == v1::Column::LEFT_OUT_EMPTY) {
      match.empty_columns_.emplace_back(i, offset);
    }
  }
  for (const v1::Column& column : given.columns()) {
    if (known.Find(column.name()) == nullptr) return refuse(Quoted(column.name()) + " is new");
  }
  return match;
}

void ColumnMatch::AddStretch(int64_t offset, int64_t width) {
  lacks_numbers_ = lacks_numbers_ || offset == kAbsent;
  const bool continues = !stretches_.empty() && stretches_.back().offset != kAbsent &&
                         stretches_.back().offset + stretches_.back().width == offset;
  if (continues) {
    stretches_.back().width += width;
  } else {
    stretches_.push_back({offset, width});
  }
}

void ColumnMatch::AppendFeatures(std::string_view rounded, int64_t row, std::string& out) const {
  for (const auto& [offset, width] : stretches_) {
    if (offset == kAbsent) {
      // All ones is NaN in every precision.
      out.append(width * value_bytes_, '\xff');
    } else {
      out.append(rounded.substr(row * row_bytes_ + offset * value_bytes_, width * value_bytes_));
    }
  }
}

std::string ColumnMatch::Cells(const ChunkFeatures& given, int64_t row) const {
  std::string packed;
  for (const int64_t cell : cells_)
    AppendCell(cell == kAbsent ? "" : given.Cell(row, cell), packed);
  return packed;
}

void ColumnMatch::NoteValues(const v1::VertexChunk& chunk, const ChunkFeatures& given, int64_t row,
                             v1::VertexType& type) const {
  for (const auto& [column, offset] : empty_columns_) {
    const bool gap =
        IsNumeric(type.columns(column))
            ? std::isnan(ValueAt<float>(chunk.features(), row * chunk.feature_width() + offset))
            : IsGap(given.Cell(row, offset));
    if (!gap) type.mutable_columns(column)->clear_left_out();
  }
}

}  // namespace cleave::store
