#pragma once

// Reads the numeric arrays of OGB and GraphBolt, which may be .npy files or CSV without a header.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/files/input.h"

namespace cleave {

// Rows of numbers of equal width, read once from the top. For one thread at a time.
class Matrix {
 public:
  // The file's name chooses between NumPy and CSV, in which an empty cell is NaN. `by_column`
  // transposes a NumPy array, as for an `edge_index` of shape (2, edges).
  static absl::StatusOr<std::unique_ptr<Matrix>> Open(const Input& input, bool by_column = false);

  virtual ~Matrix() = default;

  // Replaces `values` with up to `most` rows, and returns how many. Fewer means the end.
  virtual absl::StatusOr<int64_t> Read(int64_t most, std::vector<double>& values) = 0;

  const std::string& name() const { return name_; }
  // From 1 to about a million.
  int64_t width() const { return width_; }
  // How many rows fill about one message.
  int64_t block_rows() const;

 protected:
  Matrix(std::string name, int64_t width) : name_(std::move(name)), width_(width) {}

 private:
  std::string name_;
  int64_t width_;
};

}  // namespace cleave
