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
  using ArrayOf = ArrayId (*)(int32_t type, int32_t column);

  SplitColumns() = default;
  // For the splits of other rows than vertices, which lie in other arrays.
  explicit SplitColumns(ArrayOf array_of) : array_of_(array_of) {}

  // For an append, which may then add no column.
  absl::Status Load(const Snapshot& snapshot, int64_t object, int32_t type,
                    const v1::VertexType& description);

  // Checks a chunk's splits, and makes it the one that Set and Merge read.
  absl::Status Start(const v1::VertexChunk& chunk);
  // New vertices are in no split.
  void Resize(int64_t vertices);
  // Gives the vertex the row's splits, in the columns that the chunk has.
  absl::Status Set(int64_t row, int64_t vertex);
  // The same, but a row's empty cell changes nothing. False if the vertex is in another split.
  absl::StatusOr<bool> Merge(int64_t row, int64_t vertex);
  void Clear(int64_t vertex);
  void Copy(int64_t from, int64_t to);

  // Whether any chunk has had a split column.
  bool given() const { return given_; }
  uint8_t& first(int64_t vertex) { return columns_.front()[vertex]; }
  std::span<const uint8_t> first() const { return columns_.front(); }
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

  ArrayOf array_of_ = SplitArrayOf;
  std::vector<std::string> names_;  // Empty until a chunk names the first.
  std::vector<std::vector<uint8_t>> columns_ = std::vector<std::vector<uint8_t>>(1);
  bool may_add_ = true;
  bool given_ = false;
  const v1::RowOrigin* origin_ = nullptr;
  std::vector<Given> chunk_;
};

// How many of these labels are not negative.
int64_t CountLabelled(std::span<const int32_t> labels);

}  // namespace cleave::store
