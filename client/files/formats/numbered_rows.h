#pragma once

// What the vertices and the edges of a NumberedGraph share in reading its arrays.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/files/formats/matrix.h"
#include "common/status.h"

namespace cleave {

using MatrixRow = std::span<const double>;

// Gives `take` each row and its number from 1, and returns how many there were.
template <typename Take>
absl::StatusOr<int64_t> ForEachRow(Matrix& matrix, const Take& take) {
  std::vector<double> block;
  for (int64_t rows = 0;;) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t count, matrix.Read(matrix.block_rows(), block));
    if (count == 0) return rows;
    for (int64_t i = 0; i < count; ++i) {
      CLEAVE_RETURN_IF_ERROR(
          take(++rows, MatrixRow(block).subspan(i * matrix.width(), matrix.width())));
    }
  }
}

// The error for a file that has "more" or "fewer" rows than there are "vertices" or "edges".
absl::Status WrongRows(const std::string& file, std::string_view how, int64_t wanted,
                       std::string_view what);

// `value` as one of `count` vertices.
absl::StatusOr<int64_t> VertexIn(const Matrix& matrix, int64_t row, double value, int64_t count);

// A whole matrix of labels.
struct LabelMatrix {
  // It must have `rows` rows, if that is given.
  static absl::StatusOr<LabelMatrix> Read(const Input& input, std::optional<int64_t> rows,
                                          std::string_view what);

  bool AreClasses() const;
  // Whether there are labels of -1 and of 1, and no others. Those are two classes.
  bool AreSigns() const;

  int64_t width = 0;
  std::vector<double> values;  // NaN where a row has none.
};

}  // namespace cleave
