#include "graph_store/import/input_vertices.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/rpc/bytes.h"
#include "graph_store/import/chunk_columns.h"
#include "graph_store/import/feature_columns.h"
#include "graph_store/import/feature_rounding.h"
#include "graph_store/import/label_values.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

std::string RowOf(const InputVertices& vertices, uint32_t code) {
  const auto& rows =
      *--std::ranges::upper_bound(vertices.origins, code, {}, &InputVertices::Rows::first_code);
  v1::RowOrigin origin;
  origin.set_file(vertices.files[rows.file]);
  origin.set_first_row(rows.first_row);
  return RowName(origin, code - rows.first_code);
}

// Checks the chunk's columns against those of the type's earlier rows.
absl::Status CheckSameColumns(const v1::VertexChunk& chunk, const Columns& columns,
                              const InputVertices& vertices) {
  // A file without rows may not know the width of its lists.
  if (chunk.rows() == 0 || vertices.origins.empty()) return absl::OkStatus();
  const v1::VertexType& earlier = vertices.described;
  const std::string first = RowOf(vertices, 0);
  if (chunk.feature_width() != earlier.feature_width()) {
    return BadCell(chunk.origin(), 0, "features",
                   absl::StrCat("the row has ", chunk.feature_width(), " features, but ", first,
                                " has ", earlier.feature_width()));
  }
  const auto identity = [](const v1::Column& column) {
    return std::tuple<std::string_view, int, int64_t, std::string_view>(
        column.name(), column.kind(), column.width(), column.text_model());
  };
  if (std::ranges::equal(columns, earlier.columns(), {}, identity, identity)) {
    return absl::OkStatus();
  }
  return BadCell(chunk.origin(), 0, "features",
                 absl::StrCat("the features come from ", ListColumns(columns), ", but in ", first,
                              " from ", ListColumns(earlier.columns()),
                              "; every file of a type needs the same columns, of the same kinds"));
}

void Describe(const v1::VertexChunk& chunk, const Columns& columns, InputVertices& vertices) {
  v1::VertexType& described = vertices.described;
  described.set_feature_width(chunk.feature_width());
  *described.mutable_columns() = columns;
  *described.mutable_feature_columns() = chunk.feature_columns();
  vertices.tallies.clear();
  for (const v1::Column& column : columns) {
    vertices.tallies.emplace_back(column);
    if (chunk.feature_columns().empty() && IsNumeric(column)) {
      described.add_feature_columns(column.name());
    }
  }
}

// Keeps the chunk's cells, and shows each column's values to its tally.
void AddColumns(const v1::VertexChunk& chunk, const ChunkFeatures& given, InputVertices& vertices) {
  NoteRange(chunk, vertices.described);
  const std::span numbers = ValuesIn<float>(chunk.features());
  const ColumnIndex index(given.columns());
  for (auto tally = vertices.tallies.begin(); const auto& [column, offset] : index.places()) {
    for (int64_t row = 0; row < chunk.rows() && tally->is_open(); ++row) {
      if (IsNumeric(*column)) {
        tally->Add(numbers[row * chunk.feature_width() + offset]);
      } else {
        tally->Add(given.Cell(row, offset));
      }
    }
    ++tally;
  }
  std::string packed;
  for (int64_t row = 0; row < chunk.rows() && given.cell_count() > 0; ++row) {
    packed.clear();
    for (int64_t cell = 0; cell < given.cell_count(); ++cell) {
      AppendCell(given.Cell(row, cell), packed);
    }
    vertices.cell_places.Add(CellsPlace{vertices.cells.size(), std::ssize(packed)});
    vertices.cells.Append(packed);
  }
}

absl::Status CheckValueNames(const v1::VertexChunk& chunk, const InputVertices& vertices) {
  if (!chunk.value_names().empty()) CLEAVE_RETURN_IF_ERROR(CheckValueShape(chunk));
  if (chunk.rows() == 0 || vertices.origins.empty() ||
      std::ranges::equal(chunk.value_names(), vertices.value_names)) {
    return absl::OkStatus();
  }
  return BadCell(chunk.origin(), 0, "label",
                 "the labels are other values than in " + RowOf(vertices, 0) +
                     "; name the same in each entry of dataset.yaml, as values: [NAME, ...]");
}

}  // namespace

absl::Status InputVertices::Add(const v1::VertexChunk& chunk, std::string& buffer) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t rows = chunk.rows();
  CLEAVE_RETURN_IF_ERROR(CheckRows(origin, rows));
  CLEAVE_RETURN_IF_ERROR(CheckRoom(origin, rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto new_ids, ColumnView::Check(origin, "id", chunk.ids(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto new_labels,
                          ColumnView::Check(origin, "label", chunk.labels(), rows));
  CLEAVE_RETURN_IF_ERROR(CheckOptionalArray(origin, "split", chunk.splits(), rows, 1));
  CLEAVE_ASSIGN_OR_RETURN(const ChunkFeatures given, ChunkFeatures::Check(chunk));
  CLEAVE_RETURN_IF_ERROR(CheckSameColumns(chunk, given.columns(), *this));
  CLEAVE_RETURN_IF_ERROR(CheckValueNames(chunk, *this));

  declared = true;
  has_splits |= !chunk.splits().empty();
  if (origins.empty()) {
    file = origin.file();
    Describe(chunk, given.columns(), *this);
    value_names.assign(chunk.value_names().begin(), chunk.value_names().end());
  }
  if (rows == 0) return absl::OkStatus();

  if (files.empty() || files.back() != origin.file()) files.push_back(origin.file());
  origins.push_back({ids.size(), static_cast<uint32_t>(files.size() - 1), origin.first_row()});
  const int64_t finite_rows = RoundFeatures(chunk, precision, buffer);
  for (int64_t row = 0; row < rows; ++row) {
    if (!new_ids.Has(row)) return BadCell(origin, row, "id", "the id is missing");
    const uint32_t code = ids.Add(new_ids.At(row));
    if (code < labels.size()) {
      return BadCell(origin, row, "id",
                     absl::StrCat("repeated id ", Quoted(new_ids.At(row).ToString()), ", first in ",
                                  RowOf(*this, code)));
    }
    labels.push_back(new_labels.Has(row) ? static_cast<int32_t>(classes.Add(new_labels.At(row)))
                                         : -1);
    if (!value_names.empty()) {
      CLEAVE_ASSIGN_OR_RETURN(const bool present, HasValues(chunk, row, binary_values));
      if (present) labels.back() = 0;
    }
    CLEAVE_ASSIGN_OR_RETURN(splits.emplace_back(), SplitAt(origin, chunk.splits(), row));
    if (row == finite_rows) return RefuseFeatures(chunk, row, precision);
  }
  features.Append(buffer);
  AddColumns(chunk, given, *this);
  if (!value_names.empty()) values.Append(chunk.values());
  return absl::OkStatus();
}

absl::Status InputVertices::CheckRoom(const v1::RowOrigin& origin, int64_t more) const {
  if (ids.size() + more <= ValueDictionary::kMaxSize) return absl::OkStatus();
  return BadInput(RowName(origin, 0), ": an import takes at most ", ValueDictionary::kMaxSize,
                  " vertices of a type");
}

}  // namespace cleave::store
