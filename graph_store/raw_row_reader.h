#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph_store/row_reader.h"

namespace cleave::store {

// One vertex type's feature columns as they were imported, a row at a time. It takes vertices in
// ascending order, and must not outlive its snapshot.
class RawRowReader {
 public:
  static absl::StatusOr<RawRowReader> Open(const Snapshot& snapshot, const StoredDataset& dataset,
                                           int32_t type);

  absl::Status Read(int64_t vertex);

  // Of the latest row that was read.
  std::span<const float> features() const { return features_; }
  std::span<const std::string_view> cells() const { return cells_; }

 private:
  RawRowReader(RowReader features, RowReader places)
      : feature_rows_(std::move(features)), cell_places_(std::move(places)) {}

  RowReader feature_rows_;
  RowReader cell_places_;
  std::vector<ArrayReader> cell_arrays_;  // By layer.
  v1::Precision precision_ = {};
  int64_t cell_count_ = 0;
  std::string bytes_;
  std::vector<float> features_;
  std::string packed_cells_;
  std::vector<std::string_view> cells_;
};

}  // namespace cleave::store
