#include "graph_store/tables/vertex_times.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/numbers.h"
#include "common/rpc/bytes.h"
#include "graph_store/edge_columns.h"
#include "graph_store/import/vertex_writer.h"
#include "graph_store/packed_values.h"

namespace cleave::store {

int64_t TimeIn(std::string_view cell) {
  int64_t time = 0;
  return absl::SimpleAtoi(cell, &time) ? time : kTimeless;
}

void SettleTimeColumn(v1::VertexType& type) {
  const bool has_other_inputs = std::ranges::any_of(type.columns(), [](const v1::Column& column) {
    return !column.is_time() && column.left_out() == v1::Column::LEFT_OUT_UNSPECIFIED;
  });
  for (v1::Column& column : *type.mutable_columns()) {
    if (!column.is_time()) continue;
    type.set_timed(true);
    if (has_other_inputs && !column.stated()) column.set_left_out(v1::Column::LEFT_OUT_TIME);
  }
}

v1::VertexChunk WithTimeColumn(v1::VertexChunk chunk, const std::string& name) {
  *chunk.mutable_columns() = ColumnsOf(chunk);
  v1::Column& column = *chunk.add_columns();
  column.set_name(name);
  column.set_kind(v1::Column::KIND_TIMESTAMP);
  column.set_is_time(true);
  v1::ValueColumn& cells = *chunk.add_cells();
  cells.set_kind(v1::ValueColumn::KIND_INTEGER);
  cells.mutable_data()->resize(chunk.rows() * sizeof(int64_t));
  cells.mutable_missing()->assign(chunk.rows(), 1);
  return chunk;
}

v1::VertexChunk WithTimeAsNumber(v1::VertexChunk chunk) {
  const auto cell = static_cast<int>(TimeCell(chunk.columns()));
  const v1::ValueColumn& times = chunk.cells(cell);
  const size_t row_bytes = chunk.feature_width() * sizeof(float);
  std::string features;
  for (int64_t row = 0; row < chunk.rows(); ++row) {
    const bool gap = !times.missing().empty() && times.missing()[row] != 0;
    features.append(chunk.features(), row * row_bytes, row_bytes);
    features +=
        AsBytes(std::array{gap ? NAN : static_cast<float>(ValueAt<int64_t>(times.data(), row))});
  }
  chunk.set_features(std::move(features));
  chunk.set_feature_width(chunk.feature_width() + 1);
  chunk.clear_feature_columns();
  chunk.mutable_cells()->DeleteSubrange(cell, 1);
  const auto time = std::ranges::find_if(chunk.columns(), &v1::Column::is_time);
  v1::Column number;
  number.set_name(time->name());
  number.set_kind(v1::Column::KIND_NUMBER);
  number.set_width(1);
  chunk.mutable_columns()->erase(time);
  *chunk.add_columns() = number;
  return chunk;
}

std::optional<SplitByTime> SplitByTime::Draw(std::span<const int64_t> times,
                                             std::span<const int32_t> labels) {
  std::vector<int64_t> sorted;
  for (size_t row = 0; row < std::min(times.size(), labels.size()); ++row) {
    if (labels[row] >= 0 && times[row] != kTimeless) sorted.push_back(times[row]);
  }
  if (sorted.empty()) return std::nullopt;
  std::ranges::sort(sorted);
  const auto second = std::ranges::upper_bound(sorted, sorted.front());
  if (second == sorted.end()) return std::nullopt;
  if (*second == sorted.back() && std::ssize(sorted) < kFewestToSplit) return std::nullopt;
  return SplitByTime(ChooseTimeCuts(std::move(sorted), kTimeless));
}

SplitByTime SplitByTime::Recover(std::span<const int64_t> times, std::span<const uint8_t> splits) {
  TimeCuts cuts = {kEndOfTime, kEndOfTime};
  for (size_t row = 0; row < times.size(); ++row) {
    if (times[row] == kTimeless || (splits[row] != kVal && splits[row] != kTest)) continue;
    cuts.validation = std::min(cuts.validation, times[row]);
    if (splits[row] == kTest) cuts.test = std::min(cuts.test, times[row]);
  }
  return SplitByTime(cuts);
}

uint8_t SplitByTime::Of(int64_t time, uint8_t if_shared) const {
  if (time == cuts_.validation && time == cuts_.test) return if_shared;
  return time < cuts_.validation ? kTrain : time < cuts_.test ? kVal : kTest;
}

void DescribeDrawnSplit(bool by_time, v1::VertexType& description) {
  description.set_split_generated(true);
  description.set_split_by_time(by_time);
  description.set_split_by_ids(!by_time);
}

}  // namespace cleave::store
