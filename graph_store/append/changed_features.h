#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/columns/columns.h"
#include "graph_store/import/feature_columns.h"

namespace cleave::store {

// Puts an append's rows of features and cells in the order of the dataset's columns, which it finds
// by name.
class ColumnMatch {
 public:
  // INVALID_ARGUMENT names a column that only one side has, or that has another kind. The chunk may
  // lack those that are left out.
  static absl::StatusOr<ColumnMatch> Of(const v1::VertexChunk& chunk, const ChunkFeatures& given,
                                        const v1::VertexType& type);

  // Whether AppendFeatures makes up any gap.
  bool lacks_numbers() const { return lacks_numbers_; }
  // `rounded` has the chunk's rows in the type's precision.
  void AppendFeatures(std::string_view rounded, int64_t row, std::string& out) const;
  std::string Cells(const ChunkFeatures& given, int64_t row) const;
  // Clears the `left_out` of empty columns that the row has a value for.
  void NoteValues(const v1::VertexChunk& chunk, const ChunkFeatures& given, int64_t row,
                  v1::VertexType& type) const;

 private:
  static constexpr int64_t kAbsent = -1;

  struct Stretch {
    int64_t offset;  // In the chunk's row, or kAbsent.
    int64_t width;
  };

  void AddStretch(int64_t offset, int64_t width);

  std::vector<Stretch> stretches_;
  std::vector<int64_t> cells_;  // Each one's number in the chunk, or kAbsent.
  std::vector<std::pair<int, int64_t>> empty_columns_;  // With their offsets in the chunk.
  int64_t value_bytes_ = 0;
  int64_t row_bytes_ = 0;
  bool lacks_numbers_ = false;
};

}  // namespace cleave::store
