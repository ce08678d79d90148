#pragma once

// Infers what a feature column is from its values, where the user has not said.

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string_view>

#include "common/rpc/bytes.h"
#include "graph_store/import/feature_columns.h"

namespace cleave::store {

// Sees every value of one column, to tell free text from categories, and to find columns that are
// empty or only identify a row, such as an account number. Its verdict does not depend on the order
// of the rows, and its memory is fixed. For one thread at a time.
class ColumnTally {
 public:
  explicit ColumnTally(const v1::Column& column);

  // Whether more values could change the verdict.
  bool is_open() const { return open_; }
  void Add(float number);
  void Add(std::string_view cell);

  // Gives the verdict, by setting the column's `kind` and `left_out`.
  void Settle(v1::Column& column) const;

 private:
  void Count(uint64_t hash);
  double DistinctShare() const;
  bool NumbersIdentifyRows() const;

  bool open_;
  bool named_like_id_;
  bool has_gaps_ = false;
  int64_t values_ = 0;
  int64_t phrases_ = 0;  // Cells of several words.
  // How often each of the smallest hashes came. That is a uniform sample of the distinct values.
  std::map<uint64_t, int64_t> smallest_;
  // For a column of whole numbers: their range, and the sum of their hashes, which tells whether
  // each number in the range came exactly once.
  float least_ = std::numeric_limits<float>::max();
  float greatest_ = std::numeric_limits<float>::lowest();
  uint64_t summed_hashes_ = 0;
};

// Shows these `rows` of a chunk to the tally that `tally_of(index)` gives for each of its columns.
template <typename Rows, typename TallyOf>
void TallyColumns(const v1::VertexChunk& chunk, const ChunkFeatures& given, const Rows& rows,
                  const TallyOf& tally_of) {
  const std::span numbers = ValuesIn<float>(chunk.features());
  int64_t next_number = 0;
  int64_t next_cell = 0;
  for (size_t index = 0; const v1::Column& column : given.columns()) {
    ColumnTally& tally = tally_of(index++);
    const int64_t offset = IsNumeric(column) ? next_number : next_cell++;
    next_number += column.width();
    for (const int64_t row : rows) {
      if (!tally.is_open()) break;
      if (IsNumeric(column)) {
        tally.Add(numbers[row * chunk.feature_width() + offset]);
      } else {
        tally.Add(given.Cell(row, offset));
      }
    }
  }
}

}  // namespace cleave::store
