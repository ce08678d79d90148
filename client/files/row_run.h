#pragma once

// Converts a table's cells to the packed arrays of an import's chunks. This is where text is parsed
// as numbers, times and splits.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/files/table.h"

namespace cleave {

namespace v1 {
class ValueColumn;
}  // namespace v1

// The consecutive rows of a RowBatch that go into one chunk. It is a view, which must not outlive
// the batch. Each method converts the table's column of that index, and its error names the file,
// row and column of the first bad cell.
class RowRun {
 public:
  RowRun(const Table& table, const RowBatch& batch, size_t begin, size_t end)
      : table_(table), batch_(batch), begin_(begin), end_(end) {}

  int64_t rows() const { return static_cast<int64_t>(end_ - begin_); }
  // The first row's number in its file.
  int64_t first_row() const { return batch_.row_numbers[begin_]; }

  // Ids, labels or type names. Only an `optional` column may have empty cells.
  absl::Status Values(int column, bool optional, v1::ValueColumn& values) const;
  // Foreign keys, which are read as ids are, but may be empty.
  absl::Status Keys(int column, v1::ValueColumn& keys) const;
  // Names such as "train", as a uint8 array of v1::Split.
  absl::Status Splits(int column, std::string& splits) const;
  // For a column like PyG's `train_mask`: sets `splits` to `split` in the rows that are true.
  absl::Status AddMask(int column, int split, std::string& splits) const;
  // Edges' or targets' times, as an int64 array.
  absl::Status Times(int column, std::string& times) const;
  // These two read a feature column, in which values may be missing. For kNoColumn, all are.
  absl::Status Timestamps(int column, v1::ValueColumn& cells) const;
  absl::Status Texts(int column, v1::ValueColumn& cells) const;
  // Writes a finite number for each row, `stride` apart, or NaN for an empty `optional` cell.
  absl::Status Numbers(int column, size_t stride, float* numbers, bool optional = false) const;
  // Replaces `numbers` with each row's list of `width` numbers, which are NaN for an empty cell. If
  // `width` is 0, it is set from the first list, and the empty rows before that list are left out.
  absl::Status Lists(int column, int64_t& width, std::vector<float>& numbers) const;

 private:
  absl::Status BadCell(size_t row, int column, std::string_view problem) const {
    return table_.BadCell(batch_.row_numbers[row], column, problem);
  }
  // Which rule turns floating-point numbers into integers.
  enum class Reals { kIds, kLabels, kTimes };
  absl::Status Values(int column, Reals rule, bool optional, v1::ValueColumn& values) const;
  // Sets `missing` to 1 for each row with no value, and its integer to 0.
  absl::Status Integers(int column, Reals rule, std::vector<int64_t>& integers,
                        std::string& missing) const;
  // As Integers, for times. Only an `optional` column has stand-ins for no value, such as NA.
  absl::Status Seconds(int column, bool optional, std::vector<int64_t>& seconds,
                       std::string& missing) const;
  bool BatchHasDecimalComma() const;

  const Table& table_;
  const RowBatch& batch_;
  size_t begin_;
  size_t end_;
  mutable std::optional<bool> has_decimal_comma_;  // Finding out reads every column.
};

// Scans the `wanted` columns of `table`, and visits its rows in runs that fill about one message. A
// run also ends where the row numbers skip, as after a comment, since a chunk records only its
// first row's number. `extra_row_bytes` is what the caller will add to each row, such as features
// from another file.
absl::Status ScanRuns(Table& table, std::vector<int> wanted, size_t extra_row_bytes,
                      const std::function<absl::Status(const RowRun&)>& visit);

}  // namespace cleave
