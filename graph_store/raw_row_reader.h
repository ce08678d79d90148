#pragma once

// Reads vertices' features before encoding, for fitting and applying encoders.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph_store/row_reader.h"

namespace cleave::store {

// Reads one vertex type's feature columns as they were imported, a vertex at a time, in ascending
// order of stable id. It must not outlive its snapshot, and is for one thread at a time.
class RawRowReader {
 public:
  static absl::StatusOr<RawRowReader> Open(const Snapshot& snapshot, const StoredDataset& dataset,
                                           int32_t type);

  absl::Status Read(int64_t vertex);

  // The numbers, as float32, and the categories, texts and timestamps of the vertex that was last
  // read. Both are valid until the next Read.
  std::span<const float> features() const { return features_; }
  std::span<const std::string_view> cells() const { return cells_; }

 private:
  RawRowReader(RowReader features, RowReader places)
      : feature_rows_(std::move(features)), cell_places_(std::move(places)) {}

  RowReader feature_rows_;
  RowReader cell_places_;
  std::vector<ArrayReader> cell_arrays_;  // By layer.
  // If the type is timed. A time that a foreign key gives is not in the stored cell.
  std::optional<ArrayReader> times_;
  int64_t time_cell_ = -1;
  std::string time_;
  v1::Precision precision_ = {};
  int64_t cell_count_ = 0;
  std::string bytes_;
  std::vector<float> features_;
  std::string packed_cells_;
  std::vector<std::string_view> cells_;
};

}  // namespace cleave::store
