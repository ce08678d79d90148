#pragma once

// Infers what a feature column is from its values, where the user has not said.

#include <cstdint>
#include <limits>
#include <map>
#include <string_view>

#include "cleave/v1/columns.pb.h"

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

}  // namespace cleave::store
