#include "client/files/formats/matrix.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/files/line_reader.h"
#include "client/files/npy_file.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

constexpr int64_t kMaxWidth = int64_t{1} << 20;

absl::Status CheckWidth(const std::string& name, int64_t width) {
  if (width >= 1 && width <= kMaxWidth) return absl::OkStatus();
  return BadInput(name, ": has ", width, " columns; it must have 1 to ", kMaxWidth);
}

class NpyMatrix final : public Matrix {
 public:
  explicit NpyMatrix(NpyFile file) : Matrix(file.name(), file.width()), file_(std::move(file)) {}

  absl::StatusOr<int64_t> Read(int64_t most, std::vector<double>& values) override {
    const int64_t count = std::min(most, file_.rows() - file_.rows_read());
    CLEAVE_RETURN_IF_ERROR(file_.Read(count, values));
    return count;
  }

 private:
  NpyFile file_;
};

// pandas, which these files are written for, passes over empty lines too.
absl::StatusOr<bool> NextRow(LineReader& lines) {
  while (true) {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more || !absl::StripAsciiWhitespace(lines.line()).empty()) return more;
  }
}

class CsvMatrix final : public Matrix {
 public:
  CsvMatrix(std::unique_ptr<LineReader> lines, bool has_row, int64_t width)
      : Matrix(lines->name(), width), lines_(std::move(lines)), has_row_(has_row) {}

  absl::StatusOr<int64_t> Read(int64_t most, std::vector<double>& values) override {
    values.clear();
    int64_t count = 0;
    for (; count < most && has_row_; ++count) {
      CLEAVE_RETURN_IF_ERROR(AppendRow(values));
      CLEAVE_ASSIGN_OR_RETURN(has_row_, NextRow(*lines_));
    }
    return count;
  }

 private:
  absl::Status AppendRow(std::vector<double>& values) const {
    int64_t fields = 0;
    for (const std::string_view cell : absl::StrSplit(lines_->line(), ',')) {
      const std::optional<double> number = ParseNumber(cell);
      ++fields;
      if (!number && !cell.empty() && cell != R"("")") {
        return lines_->BadLine("field ", fields, ", ", Quoted(cell), ", is not a number");
      }
      values.push_back(number.value_or(NAN));
    }
    if (fields == width()) return absl::OkStatus();
    return lines_->BadLine("has ", fields, " fields, but the first row has ", width());
  }

  std::unique_ptr<LineReader> lines_;
  bool has_row_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Matrix>> Matrix::Open(const Input& input, bool by_column) {
  if (input.name().ends_with(".npy")) {
    CLEAVE_ASSIGN_OR_RETURN(NpyFile file, NpyFile::Open(input));
    if (by_column) file.Transpose();
    CLEAVE_RETURN_IF_ERROR(CheckWidth(input.name(), file.width()));
    return std::make_unique<NpyMatrix>(std::move(file));
  }
  CLEAVE_ASSIGN_OR_RETURN(LineReader opened, LineReader::Open(input));
  auto lines = std::make_unique<LineReader>(std::move(opened));
  CLEAVE_ASSIGN_OR_RETURN(const bool any, NextRow(*lines));
  const int64_t width = any ? std::ranges::count(lines->line(), ',') + 1 : 1;
  CLEAVE_RETURN_IF_ERROR(CheckWidth(input.name(), width));
  return std::make_unique<CsvMatrix>(std::move(lines), any, width);
}

int64_t Matrix::block_rows() const {
  return std::max<int64_t>(1, kChunkBytes / sizeof(double) / width_);
}

}  // namespace cleave
