#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string_view>

#include "cleave/v1/columns.pb.h"

namespace cleave::store {

// Watches every value of one column, to tell text from categories and to find the columns that only
// identify a row. Its verdict does not depend on the order of the rows, and its memory is fixed.
class ColumnTally {
 public:
  explicit ColumnTally(const v1::Column& column);

  // Whether more values could change the verdict.
  bool is_open() const { return open_; }
  void Add(float number);
  void Add(std::string_view cell);

  // Sets the column's `kind` and `left_out`.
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
  // Of whole numbers. The sum of their hashes tells whether each in the range came once.
  float least_ = std::numeric_limits<float>::max();
  float greatest_ = std::numeric_limits<float>::lowest();
  uint64_t summed_hashes_ = 0;
};

}  // namespace cleave::store
