#include "graph_store/import/input_vertices.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/str_join.h"
#include "common/rpc/bytes.h"
#include "graph_store/import/chunk_columns.h"
#include "graph_store/import/feature_columns.h"
#include "graph_store/import/feature_rounding.h"
#include "graph_store/import/label_values.h"
#include "graph_store/names.h"
#include "graph_store/tables/vertex_times.h"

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
    return std::tuple<std::string_view, int, int64_t, std::string_view, bool>(
        column.name(), column.kind(), column.width(), column.text_model(), column.is_time());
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
  NoteRange(chunk.features(), vertices.described);
  TallyColumns(chunk, given, std::views::iota(int64_t{0}, chunk.rows()),
               [&](size_t column) -> ColumnTally& { return vertices.tallies[column]; });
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

// For the vertices that have just been added.
void AddTimes(const ChunkFeatures& given, int64_t rows, InputVertices& vertices) {
  const int64_t cell = TimeCell(given.columns());
  if (cell < 0) return;
  for (int64_t row = 0; row < rows; ++row) vertices.times.push_back(TimeIn(given.Cell(row, cell)));
  // A chunk whose times are all missing cannot tell.
  for (v1::Column& column : *vertices.described.mutable_columns()) {
    if (column.is_time() && TimeColumn(given.columns())->dated()) column.set_dated(true);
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

// The vertex that a row of an `only_labels` chunk is about.
absl::StatusOr<uint32_t> FindLabelled(const v1::RowOrigin& origin, const ColumnView& ids,
                                      int64_t row, InputVertices& vertices) {
  if (!ids.Has(row)) return BadCell(origin, row, "id", "the id is missing");
  const uint32_t code = vertices.ids.Find(ids.At(row));
  if (code != ValueDictionary::kNoCode) return code;
  CLEAVE_RETURN_IF_ERROR(PointZeroWatch::CheckAbsent(origin, "id", ids, row, vertices.ids));
  if (vertices.described.feature_width() > 0) {
    return BadCell(
        origin, row, "id",
        absl::StrCat("unknown vertex ", Quoted(ids.At(row).ToString()),
                     ": this file has no features, and no file that has them has this id"));
  }
  // The type has no numeric features, and other columns may be missing, so this row can add the
  // vertex.
  vertices.labels.push_back(-1);
  vertices.splits.Resize(std::ssize(vertices.labels));
  return vertices.ids.Add(ids.At(row));
}

// Takes on the names of an `only_labels` chunk's values, if it has labels at all.
absl::Status AdoptValueNames(const v1::VertexChunk& chunk, InputVertices& vertices) {
  const bool has_values = !chunk.value_names().empty();
  if (has_values) CLEAVE_RETURN_IF_ERROR(CheckValueShape(chunk));
  if (has_values && vertices.value_names.empty() && vertices.classes.size() == 0) {
    vertices.value_names.assign(chunk.value_names().begin(), chunk.value_names().end());
  }
  const bool listed_with_values = vertices.values.size() > 0 && vertices.value_codes.empty();
  const bool same = std::ranges::equal(chunk.value_names(), vertices.value_names);
  if ((!has_values && !chunk.has_labels()) || (same && !listed_with_values))
    return absl::OkStatus();
  return BadCell(
      chunk.origin(), 0, "label",
      "another file of these vertices has labels too. Where labels are values, give them "
      "either all beside the features or all apart, under the same names");
}

absl::Status SetLabel(const v1::VertexChunk& chunk, const ColumnView& labels, int64_t row,
                      uint32_t code, InputVertices& vertices) {
  bool has_values = false;
  if (!chunk.value_names().empty()) {
    CLEAVE_ASSIGN_OR_RETURN(has_values, HasValues(chunk, row, vertices.binary_values));
  }
  if (!has_values && !labels.Has(row)) return absl::OkStatus();
  if (vertices.labels[code] >= 0) {
    return BadCell(
        chunk.origin(), row, "id",
        "repeated id " + Quoted(vertices.ids.ToString(code)) + ": it has a label already");
  }
  vertices.labels[code] =
      has_values ? 0 : static_cast<int32_t>(vertices.classes.Add(labels.At(row)));
  if (has_values) {
    const size_t row_bytes = chunk.value_names_size() * sizeof(float);
    vertices.values.Append(std::string_view(chunk.values()).substr(row * row_bytes, row_bytes));
    vertices.value_codes.push_back(code);
  }
  return absl::OkStatus();
}

absl::Status AddOnlyLabels(const v1::VertexChunk& chunk, const ColumnView& ids,
                           const ColumnView& labels, InputVertices& vertices) {
  const v1::RowOrigin& origin = chunk.origin();
  CLEAVE_RETURN_IF_ERROR(AdoptValueNames(chunk, vertices));
  const uint32_t listed = vertices.ids.size();
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    CLEAVE_ASSIGN_OR_RETURN(const uint32_t code, FindLabelled(origin, ids, row, vertices));
    CLEAVE_RETURN_IF_ERROR(SetLabel(chunk, labels, row, code, vertices));
    CLEAVE_ASSIGN_OR_RETURN(const bool agrees, vertices.splits.Merge(row, code));
    if (!agrees) {
      return BadCell(origin, row, "id",
                     Quoted(ids.At(row).ToString()) + " is in another split already");
    }
  }
  if (vertices.ids.size() > listed) vertices.NoteIdType(chunk.ids());
  return absl::OkStatus();
}

// Gives each vertex that came without features a gap in every column.
void AppendFeatureGaps(InputVertices& vertices) {
  v1::VertexChunk gaps;
  gaps.set_rows(1);
  gaps.set_feature_width(vertices.described.feature_width());
  gaps.set_features(AsBytes(std::vector<float>(gaps.feature_width(), NAN)));
  std::string numbers;
  RoundFeatures(gaps, vertices.precision, numbers);
  std::string cells;
  for (const v1::Column& column : vertices.described.columns()) {
    if (!IsNumeric(column)) AppendCell("", cells);
  }
  for (int64_t code = vertices.listed_with_features; code < vertices.ids.size(); ++code) {
    vertices.features.Append(numbers);
    if (!numbers.empty()) vertices.described.set_has_gaps(true);
    if (cells.empty()) continue;
    vertices.cell_places.Add(CellsPlace{vertices.cells.size(), std::ssize(cells)});
    vertices.cells.Append(cells);
  }
}

// Gives a row of NaN to each vertex that has no row of values.
void AppendValueGaps(InputVertices& vertices) {
  const std::vector<float> gaps(vertices.value_names.size(), NAN);
  if (gaps.empty()) return;
  const bool apart = !vertices.value_codes.empty();
  const uint32_t first = apart ? 0 : vertices.values.size() / AsBytes(gaps).size();
  for (uint32_t code = first; code < vertices.ids.size(); ++code) {
    if (vertices.labels[code] >= 0) continue;
    vertices.values.Append(AsBytes(gaps));
    if (apart) vertices.value_codes.push_back(code);
  }
}

}  // namespace

absl::Status InputVertices::Add(const v1::VertexChunk& chunk, std::string& buffer) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t rows = chunk.rows();
  CLEAVE_RETURN_IF_ERROR(CheckRows(origin, rows));
  CLEAVE_RETURN_IF_ERROR(CheckCodesFit(origin, rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto new_ids, ColumnView::Check(origin, "id", chunk.ids(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto new_labels,
                          ColumnView::Check(origin, "label", chunk.labels(), rows));
  CLEAVE_RETURN_IF_ERROR(splits.Start(chunk));
  id_spellings.Add(origin, "id", new_ids, rows);
  class_spellings.Add(origin, "label", new_labels, rows);
  declared = true;
  if (chunk.only_labels()) {
    labels_began = true;
    return AddOnlyLabels(chunk, new_ids, new_labels, *this);
  }
  if (labels_began) {
    return BadInput(origin.file(), ": chunks of only labels must come after their type's others");
  }
  CLEAVE_ASSIGN_OR_RETURN(const ChunkFeatures given, ChunkFeatures::Check(chunk));
  CLEAVE_RETURN_IF_ERROR(CheckSameColumns(chunk, given.columns(), *this));
  CLEAVE_RETURN_IF_ERROR(CheckValueNames(chunk, *this));

  if (origins.empty()) {
    file = origin.file();
    Describe(chunk, given.columns(), *this);
    value_names.assign(chunk.value_names().begin(), chunk.value_names().end());
  }
  if (rows == 0) return absl::OkStatus();

  if (files.empty() || files.back() != origin.file()) files.push_back(origin.file());
  origins.push_back({ids.size(), static_cast<uint32_t>(files.size() - 1), origin.first_row()});
  splits.Resize(std::ssize(labels) + rows);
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
    CLEAVE_RETURN_IF_ERROR(splits.Set(row, code));
    if (row == finite_rows) return RefuseFeatures(chunk, row, precision);
  }
  NoteIdType(chunk.ids());
  listed_with_features += rows;
  features.Append(buffer);
  AddColumns(chunk, given, *this);
  AddTimes(given, rows, *this);
  if (!value_names.empty()) values.Append(chunk.values());
  return absl::OkStatus();
}

void InputVertices::NoteIdType(const v1::ValueColumn& column) {
  id_type = id_type.value_or(column.given_type()) == column.given_type() ? column.given_type() : "";
}

absl::Status InputVertices::Finish() {
  CLEAVE_RETURN_IF_ERROR(id_spellings.Check(ids));
  CLEAVE_RETURN_IF_ERROR(class_spellings.Check(classes));
  if (!declared) return absl::OkStatus();
  described.set_unlisted(ids.size() - std::ssize(labels));
  labels.resize(ids.size(), -1);
  splits.Resize(ids.size());
  if (TimeColumn(described.columns()) != nullptr) times.resize(ids.size(), kTimeless);
  if (listed_with_features < ids.size()) AppendFeatureGaps(*this);
  AppendValueGaps(*this);
  return absl::OkStatus();
}

absl::Status InputVertices::CheckCodesFit(const v1::RowOrigin& origin, int64_t more) const {
  if (ids.size() + more <= ValueDictionary::kMaxSize) return absl::OkStatus();
  return BadInput(RowName(origin, 0), ": an import takes at most ", ValueDictionary::kMaxSize,
                  " vertices of a type");
}

}  // namespace cleave::store
