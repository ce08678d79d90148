#include "client/files/label_values.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "client/files/columns.h"
#include "client/files/text.h"
#include "common/rpc/bytes.h"

namespace cleave {

absl::StatusOr<LabelValues> LabelValues::Find(const TableSources& sources) {
  LabelValues values;
  for (const TableSource* source : sources) {
    for (const std::filesystem::path& file : source->files) {
      if (source->remove || values.in_label_ || values.list_width_ > 0) break;
      CLEAVE_ASSIGN_OR_RETURN(const auto table, source->Open(file));
      CLEAVE_RETURN_IF_ERROR(values.Survey(*table, *source));
    }
  }
  return values;
}

absl::Status LabelValues::Survey(Table& table, const TableSource& source) {
  if (source.value_columns.size() > 1) return absl::OkStatus();
  const bool named = !source.value_columns.empty();
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
  CLEAVE_ASSIGN_OR_RETURN(const int column, named ? table.Require(source.value_columns[0])
                                                  : absl::StatusOr<int>(roles.at("label")));
  if (column == kNoColumn) return absl::OkStatus();
  const Column& kind = table.columns()[column];
  if ((kind.type == ColumnType::kReal || kind.type == ColumnType::kDigits) && !named) {
    return table.Scan({column}, [&](const RowBatch& batch) {
      const Cells& cells = batch.columns[column];
      if (absl::StrContains(cells.text, '.')) in_label_ = true;
      for (size_t row = 0; row < cells.reals.size(); ++row) {
        if (!cells.IsNull(row) && std::fabs(std::fmod(cells.reals[row], 1.0)) > 0) in_label_ = true;
      }
      return absl::OkStatus();
    });
  }
  if (kind.type != ColumnType::kList && !(kind.has_text() && named)) return absl::OkStatus();
  CLEAVE_RETURN_IF_ERROR(table.Scan({column}, [&](const RowBatch& batch) {
    const bool lists =
        !kind.has_text() || batch.columns[column].text.find_first_of(
                                source.bare_lists ? "[({," : "[({") != std::string::npos;
    if (!lists || list_width_ > 0) return absl::OkStatus();
    std::vector<float> unused;
    return RowRun(table, batch, 0, batch.row_numbers.size()).Lists(column, list_width_, unused);
  }));
  if (source.of_edges && list_width_ > 1) {
    return BadInput(table.name(), ", column ", Printable(kind.name), ": has lists of ", list_width_,
                    " numbers, but an edge's label is one class or one number");
  }
  in_label_ = !named && list_width_ > 0;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> LabelValues::ColumnsOf(const Table& table,
                                                        const TableSource& source) const {
  std::vector<int> columns;
  for (const std::string& name : source.value_columns) {
    CLEAVE_ASSIGN_OR_RETURN(columns.emplace_back(), table.Require(name));
  }
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
  if (columns.empty() && in_label_ && roles.at("label") != kNoColumn) columns = {roles.at("label")};
  return columns;
}

absl::Status LabelValues::Read(const Table& table, const TableSource& source,
                               const std::vector<int>& columns, const RowRun& run,
                               v1::VertexChunk& chunk) const {
  std::vector<float> values(run.rows() * columns.size());
  if (int64_t width = list_width_; width > 0) {
    CLEAVE_RETURN_IF_ERROR(run.Lists(columns[0], width, values));
    for (int64_t i = 0; i < width; ++i) chunk.add_value_names(absl::StrCat(i));
  } else {
    for (size_t i = 0; i < columns.size(); ++i) {
      CLEAVE_RETURN_IF_ERROR(
          run.Numbers(columns[i], columns.size(), &values[i], /*optional=*/true));
      chunk.add_value_names(Printable(table.columns()[columns[i]].name));
    }
  }
  for (const std::string& stand_in : source.missing) {
    std::ranges::replace(values, static_cast<float>(ParseNumber(stand_in).value_or(NAN)), NAN);
  }
  chunk.set_values(AsBytes(values));
  return absl::OkStatus();
}

}  // namespace cleave
