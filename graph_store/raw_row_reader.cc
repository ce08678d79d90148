#include "graph_store/raw_row_reader.h"

#include <algorithm>
#include <cmath>

#include "common/columns/columns.h"
#include "common/columns/times.h"
#include "common/graph/edge_columns.h"
#include "common/graph/precision.h"
#include "graph_store/import/feature_columns.h"

namespace cleave::store {
namespace {

float WidenFp16OrGap(uint16_t bits) {
  constexpr uint16_t kExponent = 0x7c00;
  return (bits & kExponent) == kExponent ? NAN : WidenFp16(bits);
}

}  // namespace

absl::StatusOr<RawRowReader> RawRowReader::Open(const Snapshot& snapshot,
                                                const StoredDataset& dataset, int32_t type) {
  const v1::VertexType& stored = dataset.description.vertex_types(type);
  const int64_t row_bytes =
      stored.feature_width() * BytesOf(static_cast<Precision>(stored.feature_precision()));
  CLEAVE_ASSIGN_OR_RETURN(RowReader features,
                          RowReader::Open(snapshot, dataset, {Array::kFeatures, type}, row_bytes));
  CLEAVE_ASSIGN_OR_RETURN(
      RowReader places,
      RowReader::Open(snapshot, dataset, {Array::kCellPlaces, type}, sizeof(CellsPlace)));
  RawRowReader reader(std::move(features), std::move(places));
  for (const StoredDataset::Layer& layer : dataset.layers) {
    reader.cell_arrays_.push_back(snapshot.Open(layer.object, {Array::kCells, type}));
  }
  if (stored.timed()) {
    reader.times_.emplace(snapshot.Open(dataset.object, {Array::kVertexTimes, type}));
    reader.time_cell_ = TimeCell(stored.columns());
  }
  reader.precision_ = stored.feature_precision();
  reader.cell_count_ = ColumnIndex(stored.columns()).cell_count();
  reader.features_.resize(stored.feature_width());
  return reader;
}

absl::Status RawRowReader::Read(int64_t vertex) {
  bytes_.clear();
  CLEAVE_RETURN_IF_ERROR(feature_rows_.Append(vertex, bytes_));
  if (precision_ == v1::PRECISION_UNSPECIFIED) {
    std::ranges::copy(ValuesIn<float>(bytes_), features_.begin());
  } else {
    std::ranges::transform(ValuesIn<uint16_t>(bytes_), features_.begin(),
                           precision_ == v1::PRECISION_FP16 ? WidenFp16OrGap : WidenBf16);
  }
  if (cell_count_ == 0) return absl::OkStatus();
  bytes_.clear();
  CLEAVE_RETURN_IF_ERROR(cell_places_.Append(vertex, bytes_));
  const auto [offset, size] = ValueAt<CellsPlace>(bytes_, 0);
  packed_cells_.clear();
  CLEAVE_RETURN_IF_ERROR(
      cell_arrays_[cell_places_.latest_layer()].Read(offset, size, packed_cells_));
  SplitCells(packed_cells_, cells_);
  if (std::ssize(cells_) != cell_count_) {
    return absl::DataLossError("a stored row of cells is damaged");
  }
  if (!times_) return absl::OkStatus();
  CLEAVE_ASSIGN_OR_RETURN(const int64_t time, times_->At<int64_t>(vertex));
  time_ = time == kTimeless ? "" : std::to_string(time);
  cells_[time_cell_] = time_;
  return absl::OkStatus();
}

}  // namespace cleave::store
