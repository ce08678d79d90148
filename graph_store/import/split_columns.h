#pragma once

// The splits of one vertex type during an import or an append. Most types have one split column,
// but a benchmark may come with ten.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph_store/datasets.h"
#include "graph_store/import/chunk_columns.h"

namespace cleave::store {

// Vertices are known by their provisional numbers: an import's codes, or an append's places.
// Chunks' columns are found by name, and one without a name is the first. For one thread at a time.
class SplitColumns {
 public:
  // For an append, which may then add no column.
  absl::Status Load(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type);

  // Checks a chunk's splits, and makes it the one that Set and Merge read.
  absl::Status Start(const v1::VertexChunk& chunk);
  // New vertices are in no split.
  void Resize(int64_t vertices);
  // Gives the vertex the row's splits, in the columns that the chunk has.
  absl::Status Set(int64_t row, int64_t vertex);
  // The same, but a row's empty cell changes nothing. False if the vertex is in another split.
  absl::StatusOr<bool> Merge(int64_t row, int64_t vertex);
  void Clear(int64_t vertex);

  // Whether any chunk has had a split column.
  bool given() const { return given_; }
  uint8_t& first(int64_t vertex) { return columns_.front()[vertex]; }
  // What the columns after the first take.
  int64_t further_bytes() const { return (std::ssize(columns_) - 1) * std::ssize(columns_[0]); }

  // Writes the splits of the vertices in `order`, and counts in `description` those whose entry in
  // `labels` is not negative. A vertex that is beyond either array has no label or split.
  absl::Status Write(std::span<const uint32_t> order, std::span<const int32_t> labels, int32_t type,
                     v1::VertexType& description, Draft& draft) const;

 private:
  struct Given {
    size_t column;
    std::string_view splits;
  };

  absl::StatusOr<size_t> ColumnNamed(const std::string& name);

  std::vector<std::string> names_;  // Empty until a chunk names the first.
  std::vector<std::vector<uint8_t>> columns_ = std::vector<std::vector<uint8_t>>(1);
  bool may_add_ = true;
  bool given_ = false;
  const v1::RowOrigin* origin_ = nullptr;
  std::vector<Given> chunk_;
};

}  // namespace cleave::store
