#include "graph_store/import/edge_packer.h"

#include <xxhash.h>

#include <array>
#include <cmath>

#include "common/columns/words.h"
#include "common/job/outputs.h"
#include "graph_store/import/feature_rounding.h"
#include "graph_store/import/label_values.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

// Classes are held in memory. So many are surely quantities or ids.
constexpr uint32_t kMostEdgeClasses = 1 << 20;

absl::Status CheckEdgeValues(const v1::VertexChunk& attributes) {
  if (attributes.value_names().empty()) return absl::OkStatus();
  const v1::RowOrigin& origin = attributes.origin();
  if (attributes.value_names_size() > 1) {
    return BadCell(origin, 0, attributes.value_names(1), "an edge has at most one label");
  }
  CLEAVE_RETURN_IF_ERROR(CheckValueShape(attributes));
  for (int64_t row = 0; row < attributes.rows(); ++row) {
    const auto value = ValueAt<float>(attributes.values(), row);
    if (!std::isinf(value)) continue;
    return BadCell(origin, row, attributes.value_names(0),
                   absl::StrCat(value, " is not a finite float32"));
  }
  return absl::OkStatus();
}

absl::Status RefuseNewEdgeColumn(const v1::RowOrigin& origin, int64_t row,
                                 std::string_view column) {
  return BadCell(origin, row, column,
                 absl::StrCat("the dataset's edges of this type have no ", column,
                              "s, and an append adds no column; import the dataset anew, or leave "
                              "the column out with ignore: [NAME] in dataset.yaml"));
}

}  // namespace

v1::VertexChunk AttributesOf(const v1::EdgeChunk& chunk) {
  v1::VertexChunk attributes = chunk.attributes();
  if (!chunk.has_attributes()) attributes.set_rows(chunk.rows());
  if (attributes.origin().file().empty()) {
    const auto own_names = attributes.origin().column_names();
    *attributes.mutable_origin() = chunk.origin();
    attributes.mutable_origin()->mutable_column_names()->insert(own_names.begin(), own_names.end());
  }
  return attributes;
}

absl::StatusOr<EdgeAttributesView> EdgeAttributesView::Check(const v1::VertexChunk& attributes,
                                                             int64_t edges) {
  const v1::RowOrigin& origin = attributes.origin();
  CLEAVE_RETURN_IF_ERROR(CheckRows(origin, edges));
  if (attributes.rows() != edges) {
    return BadInput(RowName(origin, 0), ": malformed chunk: ", edges, " edges have attributes for ",
                    attributes.rows());
  }
  CLEAVE_ASSIGN_OR_RETURN(const auto ids, ColumnView::Check(origin, "id", attributes.ids(), edges));
  CLEAVE_ASSIGN_OR_RETURN(const auto labels,
                          ColumnView::Check(origin, "label", attributes.labels(), edges));
  CLEAVE_ASSIGN_OR_RETURN(ChunkFeatures features, ChunkFeatures::Check(attributes));
  for (int64_t row = 0; ids.present() && row < edges; ++row) {
    if (!ids.Has(row)) return BadCell(origin, row, "id", "the id is missing");
  }
  CLEAVE_RETURN_IF_ERROR(CheckEdgeValues(attributes));
  std::string unused;
  const int64_t finite_rows = RoundFeatures(attributes, Precision::kFp32, unused);
  if (finite_rows < edges) return RefuseFeatures(attributes, finite_rows, Precision::kFp32);
  return EdgeAttributesView{ids, labels, std::move(features)};
}

EdgePacker::EdgePacker(v1::Dataset& dataset, Spool& rows)
    : dataset_(dataset),
      rows_(rows),
      has_ids_(HasEdgeIds(dataset)),
      features_(dataset.edge_features()) {
  for (const v1::EdgeType& type : dataset.edge_types()) classes_.push_back(ClassesOf(type.rows()));
}

absl::Status EdgePacker::Start(v1::VertexChunk attributes, int64_t edges) {
  chunk_ = std::move(attributes);
  CLEAVE_ASSIGN_OR_RETURN(view_, EdgeAttributesView::Check(chunk_, edges));
  class_spellings_.Add(chunk_.origin(), "label", view_->labels, edges);
  CLEAVE_ASSIGN_OR_RETURN(
      match_, ColumnMatch::Of(chunk_, view_->features, features_, ColumnMatch::IfLacking::kGaps));
  return absl::OkStatus();
}

absl::StatusOr<EdgeAttributes> EdgePacker::Pack(int64_t row, int32_t type, uint8_t split) {
  v1::EdgeType& described = *dataset_.mutable_edge_types(type);
  EdgeAttributes record = {.row_offset = rows_.size()};
  CLEAVE_ASSIGN_OR_RETURN(record.label, LabelOf(row, type));
  CLEAVE_ASSIGN_OR_RETURN(const std::string id, IdOf(row, described));
  PackFeatures(row);
  if (has_ids_) AppendCell(id, packed_);
  record.digest = Digest();
  record.row_bytes = packed_.size();
  rows_.Append(packed_);
  CountGivenEdge(split, record.HasLabel(), 1, described);
  return record;
}

absl::Status EdgePacker::CheckLabelColumn(int64_t row, int32_t type) {
  v1::EdgeType& described = *dataset_.mutable_edge_types(type);
  if (!described.has_rows()) return RefuseNewEdgeColumn(chunk_.origin(), row, "label");
  if (chunk_.value_names().empty()) return absl::OkStatus();
  v1::VertexType& rows = *described.mutable_rows();
  const std::string& name = chunk_.value_names(0);
  if (rows.value_names().empty() && classes_[type].size() == 0) {
    rows.add_value_names(name);
    rows.set_binary_values(true);
  }
  if (!rows.value_names().empty() && rows.value_names(0) == name) return absl::OkStatus();
  return BadCell(
      chunk_.origin(), row, name,
      absl::StrCat("the labels are the values ", Quoted(name),
                   ", but the other edges of this type have ",
                   rows.value_names().empty() ? "classes" : Quoted(rows.value_names(0))));
}

absl::StatusOr<float> EdgePacker::LabelOf(int64_t row, int32_t type) {
  const v1::RowOrigin& origin = chunk_.origin();
  const ColumnView& labels = view_->labels;
  float value = chunk_.value_names().empty() ? NAN : ValueAt<float>(chunk_.values(), row);
  if (std::isnan(value) && !labels.Has(row)) return NAN;
  CLEAVE_RETURN_IF_ERROR(CheckLabelColumn(row, type));
  v1::VertexType& rows = *dataset_.mutable_edge_types(type)->mutable_rows();
  if (rows.value_names().empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const uint32_t code,
                            AddClass(origin, labels, row, rows, classes_[type]));
    if (code < kMostEdgeClasses) return static_cast<float>(code);
    return BadCell(origin, row, "label",
                   absl::StrCat("the edges have over ", kMostEdgeClasses,
                                " classes. If the labels are quantities, say so in dataset.yaml "
                                "as values: label"));
  }
  if (labels.Has(row)) {
    // A file whose quantities all happen to be whole may have been sent as classes.
    const std::string name = labels.At(row).ToString();
    value = NumberNamed(name).value_or(NAN);
    if (std::isnan(value)) {
      return BadCell(origin, row, "label",
                     Quoted(name) + " is not a number, as the other labels of this type are");
    }
  }
  if (value != 0 && value != 1) rows.set_binary_values(false);
  // -0 and 0 sort as equals, so keeping both would let the order of rows show.
  return value == 0 ? 0.0F : value;
}

absl::StatusOr<std::string> EdgePacker::IdOf(int64_t row, v1::EdgeType& type) const {
  const v1::RowOrigin& origin = chunk_.origin();
  if (!view_->ids.present()) {
    if (!type.has_ids()) return "";
    return BadCell(origin, row, "id",
                   "the id is missing, and the other edges of this type have ids");
  }
  if (!type.has_ids()) return RefuseNewEdgeColumn(origin, row, "id");
  const Value id = view_->ids.At(row);
  v1::VertexType& rows = *type.mutable_rows();
  if (id.makes_column_text) rows.set_text_ids(true);
  if (const std::string& given = chunk_.ids().given_type(); given != rows.id_type()) {
    rows.set_id_type(rows.count() == 0 ? given : "");
  }
  return id.ToString();
}

void EdgePacker::PackFeatures(int64_t row) {
  packed_.clear();
  match_.AppendFeatures(chunk_.features(), row, packed_);
  NoteRange(packed_, features_);
  // A NaN has many bit patterns.
  for (float& number : std::span(reinterpret_cast<float*>(packed_.data()),
                                 static_cast<size_t>(features_.feature_width()))) {
    if (std::isnan(number)) number = NAN;
  }
  packed_ += match_.Cells(view_->features, row);
  match_.NoteValues(chunk_, view_->features, row, features_);
}

uint64_t EdgePacker::Digest() {
  meaning_.clear();
  SplitCells(std::string_view(packed_).substr(features_.feature_width() * sizeof(float)), cells_);
  const float* numbers = ValuesIn<float>(packed_).data();
  for (auto cell = cells_.begin(); const v1::Column& column : features_.columns()) {
    // Such a column is often the file's row number.
    const bool counts = column.left_out() != v1::Column::LEFT_OUT_IDENTIFIER;
    if (IsNumeric(column)) {
      const std::span own(std::exchange(numbers, numbers + column.width()), column.width());
      if (counts) meaning_ += AsBytes(own);
    } else if (const std::string_view text = *cell++; counts) {
      meaning_ += AsBytes(std::array{HashCategory(text)});
    }
  }
  if (has_ids_) meaning_ += cells_.back();
  constexpr uint64_t kSpelling = (uint64_t{1} << EdgeAttributes::kSpellingBits) - 1;
  return (XXH3_64bits(meaning_.data(), meaning_.size()) & ~kSpelling) |
         (XXH3_64bits(packed_.data(), packed_.size()) & kSpelling);
}

absl::StatusOr<ClassRenumbering> EdgePacker::Finish() {
  if (dataset_.has_edge_features()) *dataset_.mutable_edge_features() = features_;
  ClassRenumbering renumbering;
  for (int type = 0; ValueDictionary& classes : classes_) {
    v1::EdgeType& described = *dataset_.mutable_edge_types(type++);
    // AddClass has compared an append's classes with the dataset's.
    if (described.rows().classes().empty()) CLEAVE_RETURN_IF_ERROR(class_spellings_.Check(classes));
    renumbering.by_type.push_back(described.has_rows()
                                      ? DescribeClasses(classes, *described.mutable_rows())
                                      : std::vector<uint32_t>());
  }
  return renumbering;
}

}  // namespace cleave::store
