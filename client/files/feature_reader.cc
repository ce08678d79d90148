#include "client/files/feature_reader.h"

#include <algorithm>

#include "common/columns/columns.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

absl::Status WithAdvice(const absl::Status& status, const v1::Column& column) {
  if (status.ok()) return status;
  return BadInput(status.message(), ". If this column holds no ", KindName(column.kind()),
                  "s, say 'kinds: {", column.name(), ": category}' or 'ignore: [", column.name(),
                  "]' in dataset.yaml");
}

}  // namespace

absl::StatusOr<std::vector<int>> FeatureReader::Begin(const Table& table,
                                                      std::vector<v1::Column> columns,
                                                      bool appends) {
  columns_ = std::move(columns);
  std::erase_if(columns_, [&](const v1::Column& column) {
    return appends && table.Find(column.name()).value_or(0) == kNoColumn;
  });
  places_.clear();
  width_ = 0;
  embedded_bytes_ = 0;
  for (v1::Column& column : columns_) {
    CLEAVE_ASSIGN_OR_RETURN(places_.emplace_back(), table.Find(column.name()));
    if (places_.back() == kNoColumn && IsNumeric(column)) {
      return BadInput(
          table.name(), ": has no column ", Quoted(column.name()),
          ", which another file of these vertices has. Files of one type list different "
          "vertices with the same features, or give only labels and splits. Labels with times go "
          "under 'targets'");
    }
    if (!column.text_model().empty()) {
      std::unique_ptr<TextModel>& model = text_models_[column.text_model()];
      if (model == nullptr) {
        CLEAVE_ASSIGN_OR_RETURN(model, TextModel::Start(column.text_model()));
      }
      column.set_width(model->width());
      embedded_bytes_ += model->width() * sizeof(float);
    } else if (column.kind() == v1::Column::KIND_VECTOR) {
      // An empty cell becomes a whole row of gaps.
      embedded_bytes_ +=
          table.columns()[places_.back()].has_text() ? column.width() * sizeof(float) : 0;
    }
    width_ += column.width();
    column.set_name(Printable(column.name()));
  }
  return places_;
}

absl::Status FeatureReader::Read(const RowRun& run, v1::VertexChunk& chunk) {
  features_.resize(run.rows() * width_);
  for (int64_t index = 0, offset = 0; const v1::Column& column : columns_) {
    const int place = places_[index];
    if (column.kind() == v1::Column::KIND_NUMBER) {
      CLEAVE_RETURN_IF_ERROR(
          WithAdvice(run.Numbers(place, width_, &features_[offset], /*optional=*/true), column));
    } else if (column.width() == width_ && IsNumeric(column)) {
      CLEAVE_RETURN_IF_ERROR(ReadVector(run, index, features_));
    } else if (IsNumeric(column)) {
      CLEAVE_RETURN_IF_ERROR(ReadVector(run, index, vectors_));
      for (int64_t row = 0; row < run.rows(); ++row) {
        std::copy_n(&vectors_[row * column.width()], column.width(),
                    &features_[row * width_ + offset]);
      }
    } else if (column.kind() == v1::Column::KIND_TIMESTAMP) {
      CLEAVE_RETURN_IF_ERROR(WithAdvice(run.Timestamps(place, *chunk.add_cells()), column));
    } else {
      CLEAVE_RETURN_IF_ERROR(run.Texts(place, *chunk.add_cells()));
    }
    *chunk.add_columns() = column;
    offset += column.width();
    ++index;
  }
  chunk.set_feature_width(width_);
  chunk.set_features(AsBytes(features_));
  return absl::OkStatus();
}

absl::Status FeatureReader::ReadVector(const RowRun& run, size_t index, std::vector<float>& rows) {
  const v1::Column& column = columns_[index];
  if (int64_t width = column.width(); column.text_model().empty()) {
    return run.Lists(places_[index], width, rows);
  }
  v1::ValueColumn cells;
  CLEAVE_RETURN_IF_ERROR(run.Texts(places_[index], cells));
  std::vector<std::string_view> texts;
  for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(cells.ends())) {
    texts.push_back(std::string_view(cells.data()).substr(start, end - start));
    start = end;
  }
  return text_models_.at(column.text_model())->Embed(texts, rows);
}

}  // namespace cleave
