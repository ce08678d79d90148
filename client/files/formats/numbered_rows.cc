#include "client/files/formats/numbered_rows.h"

#include <algorithm>
#include <cmath>

#include "client/files/text.h"

namespace cleave {

absl::Status WrongRows(const std::string& file, std::string_view how, int64_t wanted,
                       std::string_view what) {
  return BadInput(file, ": has ", how, " rows than the ", wanted, " ", what, " that it is for");
}

absl::StatusOr<int64_t> VertexIn(const Matrix& matrix, int64_t row, double value, int64_t count) {
  if (value >= 0 && value < static_cast<double>(count) && value == std::trunc(value)) {
    return static_cast<int64_t>(value);
  }
  return BadInput(matrix.name(), ", row ", row, ": ", value, " is not a vertex; there are ", count,
                  ", from 0");
}

absl::StatusOr<LabelMatrix> LabelMatrix::Read(const Input& input, std::optional<int64_t> rows,
                                              std::string_view what) {
  CLEAVE_ASSIGN_OR_RETURN(const auto matrix, Matrix::Open(input));
  LabelMatrix labels = {matrix->width(), {}};
  const auto add = [&](int64_t row, MatrixRow values) {
    labels.values.insert(labels.values.end(), values.begin(), values.end());
    return row > rows.value_or(row) ? WrongRows(input.name(), "more", *rows, what)
                                    : absl::OkStatus();
  };
  CLEAVE_ASSIGN_OR_RETURN(const int64_t count, ForEachRow(*matrix, add));
  if (count < rows.value_or(0)) return WrongRows(input.name(), "fewer", *rows, what);
  return labels;
}

bool LabelMatrix::AreClasses() const {
  return width == 1 && std::ranges::all_of(values, [](double label) {
           return std::isnan(label) || ExactInteger(label).has_value();
         });
}

bool LabelMatrix::AreSigns() const {
  return std::ranges::count(values, 1) > 0 && std::ranges::all_of(values, [](double label) {
           return std::isnan(label) || std::abs(label) == 1;
         });
}

}  // namespace cleave
