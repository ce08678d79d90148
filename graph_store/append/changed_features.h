#pragma once

// Lets an append's files list their feature columns in another order than the import's did, and
// edge files each have columns of their own.

#include <cstdint>
#include <string>
#include <vector>

#include "common/columns/columns.h"
#include "graph_store/import/feature_columns.h"

namespace cleave::store {

// Matches one chunk's feature columns to the dataset's by name, and rearranges its rows to the
// stored order.
class ColumnMatch {
 public:
  // What becomes of a stored column that the chunk lacks. One that is left out always gets gaps.
  enum class IfLacking { kRefuse, kGaps };

  // INVALID_ARGUMENT names a column that only one side has, or that has another kind.
  static absl::StatusOr<ColumnMatch> Of(const v1::VertexChunk& chunk, const ChunkFeatures& given,
                                        const v1::VertexType& type,
                                        IfLacking if_lacking = IfLacking::kRefuse);

  // Whether the chunk lacks a numeric column, which AppendFeatures then fills with NaN.
  bool lacks_numbers() const { return lacks_numbers_; }
  // Appends one row of numbers to `out`, in the stored order. `rounded` has all the chunk's rows,
  // already in the type's precision.
  void AppendFeatures(std::string_view rounded, int64_t row, std::string& out) const;
  // One row of categories, texts and timestamps, packed for storage.
  std::string Cells(const ChunkFeatures& given, int64_t row) const;
  // A column that has had no values is left out of training. If this row has one, clears that mark.
  void NoteValues(const v1::VertexChunk& chunk, const ChunkFeatures& given, int64_t row,
                  v1::VertexType& type) const;

 private:
  static constexpr int64_t kAbsent = -1;

  // Consecutive stored values that are also consecutive in the chunk.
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
