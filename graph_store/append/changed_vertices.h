#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph_store/append/changed_ids.h"

namespace cleave::store {

// One vertex type while an append is read: all its labels and splits, and its changed rows.
class ChangedVertices {
 public:
  absl::Status Load(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type);

  absl::Status Add(const v1::VertexChunk& chunk);

  ChangedIds& ids() { return ids_; }
  // Whether an edge may name a new vertex, since there is nothing else to say of one.
  bool is_bare() const {
    return !has_features() && before_.classes().empty() && before_.value_names().empty();
  }

  // After the ids have been numbered. Fills in all but the degrees.
  absl::Status Write(v1::VertexType& description, Draft& draft);

 private:
  // Rows of one size, for some vertices.
  struct Rows {
    std::vector<int64_t> places;
    std::string bytes;
  };

  bool has_features() const { return before_.feature_width() > 0 || !before_.columns().empty(); }
  absl::Status CheckColumns(const v1::VertexChunk& chunk) const;
  absl::Status Remove(const v1::VertexChunk& chunk, const ColumnView& ids);
  // Refuses a vertex that an earlier row has named.
  absl::Status Claim(const v1::RowOrigin& origin, const ColumnView& ids, int64_t row,
                     int64_t place);
  absl::Status SetLabel(const v1::VertexChunk& chunk, const ColumnView& labels, int64_t row,
                        int64_t place);
  absl::Status SetValues(const v1::VertexChunk& chunk, const ColumnView& labels, int64_t row,
                         int64_t place);
  absl::Status WriteLabels(v1::VertexType& description, Draft& draft);
  absl::Status WriteCells(Draft& draft) const;
  absl::Status WriteRows(const Rows& rows, Array array, Array listed, Draft& draft) const;

  int32_t type_ = 0;
  v1::VertexType before_;  // But for what new rows have shown of its features.
  ChangedIds ids_;
  ValueDictionary classes_;
  // By place.
  std::vector<int32_t> labels_;
  std::vector<uint8_t> splits_;
  std::vector<bool> claimed_;
  Rows features_, values_;
  std::vector<std::string> cells_;  // For each of the features' places, if the type has cells.
  // The places of the rows that have come, and the split that each would draw.
  std::vector<std::pair<int64_t, uint8_t>> draws_;
  bool binary_values_ = false;
  bool has_splits_ = false;
};

}  // namespace cleave::store
