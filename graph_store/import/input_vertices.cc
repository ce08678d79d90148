#include "graph_store/import/input_vertices.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "graph_store/import/chunk_columns.h"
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

// Checks the chunk's features against itself and the type's earlier rows.
absl::Status CheckFeatureShape(const v1::VertexChunk& chunk, const InputVertices& vertices) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t width = chunk.feature_width();
  if (width < 0 || width > kMaxFeatureWidth) {
    return BadCell(origin, 0, "features",
                   absl::StrCat("a row has ", width, " features; the limit is ", kMaxFeatureWidth));
  }
  CLEAVE_RETURN_IF_ERROR(
      CheckArray(origin, "features", chunk.features(), chunk.rows(), width * sizeof(float)));
  if (chunk.feature_columns_size() > 1 && chunk.feature_columns_size() != width) {
    return BadCell(origin, 0, "features",
                   absl::StrCat("malformed chunk: ", chunk.feature_columns_size(), " names for ",
                                width, " features"));
  }
  // A file without rows may not know the width of its lists.
  if (chunk.rows() == 0 || vertices.origins.empty()) return absl::OkStatus();
  const std::string first = RowOf(vertices, 0);
  if (width != vertices.feature_width) {
    return BadCell(origin, 0, "features",
                   absl::StrCat("the row has ", width, " features, but ", first, " has ",
                                vertices.feature_width));
  }
  if (!std::ranges::equal(chunk.feature_columns(), vertices.feature_columns)) {
    return BadCell(
        origin, 0, "features",
        absl::StrCat("the features come from ",
                     Quoted(absl::StrJoin(chunk.feature_columns(), ", ")), ", but in ", first,
                     " from ", Quoted(absl::StrJoin(vertices.feature_columns, ", "))));
  }
  return absl::OkStatus();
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
  CLEAVE_RETURN_IF_ERROR(CheckFeatureShape(chunk, *this));
  CLEAVE_RETURN_IF_ERROR(CheckValueNames(chunk, *this));

  declared = true;
  has_splits |= !chunk.splits().empty();
  if (origins.empty()) {
    file = origin.file();
    feature_width = chunk.feature_width();
    value_names.assign(chunk.value_names().begin(), chunk.value_names().end());
    feature_columns.assign(chunk.feature_columns().begin(), chunk.feature_columns().end());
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
  if (!value_names.empty()) values.Append(chunk.values());
  return absl::OkStatus();
}

absl::Status InputVertices::CheckRoom(const v1::RowOrigin& origin, int64_t more) const {
  if (ids.size() + more <= ValueDictionary::kMaxSize) return absl::OkStatus();
  return BadInput(RowName(origin, 0), ": an import takes at most ", ValueDictionary::kMaxSize,
                  " vertices of a type");
}

}  // namespace cleave::store
