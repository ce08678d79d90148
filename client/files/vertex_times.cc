#include "client/files/vertex_times.h"

#include <algorithm>

#include "common/columns/columns.h"
#include "common/status.h"

namespace cleave {
namespace {

// Whether any cell is a date, and not a plain number.
absl::StatusOr<bool> HoldsDates(Table& table, int column) {
  const Column& kind = table.columns()[column];
  if (!kind.has_text()) return kind.type == ColumnType::kTime;
  const absl::Status scanned = table.Scan({column}, [&](const RowBatch& batch) {
    for (size_t row = 0; row < batch.row_numbers.size(); ++row) {
      if (IsDate(batch.columns[column].Text(row))) return absl::CancelledError();
    }
    return absl::OkStatus();
  });
  if (absl::IsCancelled(scanned)) return true;
  CLEAVE_RETURN_IF_ERROR(scanned);
  return false;
}

absl::Status WithWaysOn(const absl::Status& status, const TableSource& source) {
  if (status.ok() || source.appends || source.column_names.contains("time")) return status;
  return BadInput(status.message(),
                  ". A column called time says when its row came to exist. If this one does not, "
                  "say 'kinds: {time: category}' or 'kinds: {time: number}' in dataset.yaml to "
                  "keep it as a feature, 'ignore: [time]' to drop it, or 'columns: {time: NAME}' "
                  "to name the column that does");
}

}  // namespace

absl::StatusOr<VertexTimes> VertexTimes::Find(const TableSources& sources) {
  VertexTimes times;
  for (const TableSource* source : sources) {
    for (const std::filesystem::path& file : source->files) {
      if (source->remove && !source->of_targets) break;
      CLEAVE_ASSIGN_OR_RETURN(const auto table, source->Open(file));
      CLEAVE_RETURN_IF_ERROR(times.Survey(*table, *source));
    }
  }
  return times;
}

absl::Status VertexTimes::Survey(Table& table, const TableSource& source) {
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
  const int place = roles.at("time");
  if (place == kNoColumn) return absl::OkStatus();
  const std::string& name = table.columns()[place].name;
  if (!column_.is_time()) {
    const v1::Column* stored = source.StoredTime();
    column_.set_name(source.of_targets ? "time" : stored ? stored->name() : Printable(name));
    column_.set_kind(v1::Column::KIND_TIMESTAMP);
    column_.set_is_time(true);
    column_.set_dated(stored != nullptr && stored->dated());
  }
  if (source.KindOf(name) || (source.feature_columns && HasName(*source.feature_columns, name))) {
    column_.set_stated(true);
  }
  if (column_.dated()) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const bool dated, HoldsDates(table, place));
  column_.set_dated(dated);
  return absl::OkStatus();
}

absl::Status VertexTimes::Read(const TableSource& source, const Roles& roles, const RowRun& run,
                               v1::VertexChunk& chunk) const {
  const int place = roles.at("time");
  if (!column_.is_time() || chunk.only_labels() || (source.remove && !source.of_targets) ||
      (source.appends && place == kNoColumn)) {
    return absl::OkStatus();
  }
  // A .npy file's features come without a description of their columns.
  if (chunk.columns().empty()) *chunk.mutable_columns() = ColumnsOf(chunk);
  chunk.clear_feature_columns();
  *chunk.add_columns() = column_;
  v1::ValueColumn& cells = *chunk.add_cells();
  if (!source.of_targets) return WithWaysOn(run.Timestamps(place, cells), source);
  cells.set_kind(v1::ValueColumn::KIND_INTEGER);
  return run.Times(place, *cells.mutable_data());
}

}  // namespace cleave
