#pragma once

// One interface for reading a table, whether it is CSV, another delimited text or Parquet. A table
// is scanned once, in columnar batches. Text files are not parsed beyond cutting them into cells:
// RowRun converts those, once it is known what each column is for.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/text.h"

namespace cleave {

inline constexpr int kNoColumn = -1;

// What a column holds, and so which members of its Cells are filled.
enum class ColumnType {
  kUntyped,  // `text` and `ends`: every column of a text file
  kText,     // `text` and `ends`
  kDigits,   // `text` and `ends`: uint64 and decimals, which an int64 or a double would change
  kInteger,  // `integers`
  kTime,     // `integers`, in seconds since 1970
  kReal,     // `reals`
  kList,     // `items` and `ends`; an item with no value is NaN
  kOther,    // cannot be read
};

// A column's name and type.
struct Column {
  std::string name;
  ColumnType type = ColumnType::kUntyped;
  std::string type_name;  // As the file's format calls it.
  // The type to give back to ids from this column, as v1::ValueColumn::given_type.
  std::string given_type = {};
  // For kReal. An integer of 2^mantissa_bits or more may have been rounded, and so is no safe id.
  int mantissa_bits = std::numeric_limits<double>::digits;

  bool has_text() const {
    return type == ColumnType::kUntyped || type == ColumnType::kText || type == ColumnType::kDigits;
  }
};

// One column of a batch. `ends[row]` is where the row's text ends in `text`, or its list in
// `items`.
struct Cells {
  std::string text;
  std::vector<float> items;
  std::vector<uint32_t> ends;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  // Empty if no row is null. Null text is just empty text.
  std::vector<uint8_t> nulls;

  uint32_t Start(size_t row) const { return row == 0 ? 0 : ends[row - 1]; }
  std::string_view Text(size_t row) const {
    return {text.data() + Start(row), ends[row] - Start(row)};
  }
  bool IsNull(size_t row) const { return !nulls.empty() && nulls[row] != 0; }
};

// About how large a batch of so many columns should be. Each batch costs something for each column,
// so if batches were of one size, time would grow with the square of the columns.
inline int64_t BatchBytes(size_t columns) {
  constexpr int64_t kPerColumn = 1 << 10;
  constexpr int64_t kLeast = 1 << 20;
  constexpr int64_t kMost = 256 << 20;
  return std::clamp<int64_t>(static_cast<int64_t>(columns) * kPerColumn, kLeast, kMost);
}

// Consecutive rows.
struct RowBatch {
  // For each row, its line in a text file or its position, from 1, in a Parquet file.
  std::vector<int64_t> row_numbers;
  // One for each column of the table. Those not asked for are empty.
  std::vector<Cells> columns;
};

using BatchVisitor = std::function<absl::Status(const RowBatch&)>;

// How a text file writes a quote within quotes. With kNone, quotes are ordinary characters.
enum class Quotes { kDoubled, kBackslash, kNone };

// What the manifest says about a text file's dialect. What is absent is inferred from its first
// lines.
struct TextOptions {
  std::vector<std::string> columns = {};   // Those of a file with no header line.
  std::vector<std::string> required = {};  // Names that tell the header from a title above it.
  std::optional<int64_t> skip = {};        // Lines above the header or the first row.
  std::optional<char> delimiter = {};
  std::optional<DecimalMark> decimal = {};
  Quotes quotes = Quotes::kDoubled;
  std::string encoding = {};  // Empty for UTF-8.
  // Turns each line that is a row into delimited fields, if the file has another syntax.
  std::function<absl::StatusOr<std::string>(std::string_view)> rewrite = {};
};

// An open file whose header has been read. Whatever is wrong with it is INVALID_ARGUMENT, and names
// it. For one thread at a time.
class Table {
 public:
  static absl::StatusOr<std::unique_ptr<Table>> Open(const std::filesystem::path& path,
                                                     const TextOptions& options);

  virtual ~Table() = default;

  // Reads the columns with the `wanted` indices, and visits each batch of rows in order. A batch is
  // valid only during its visit. Call it once. Returns the visitor's first error unchanged.
  virtual absl::Status Scan(const std::vector<int>& wanted, const BatchVisitor& visit) = 0;

  // How many rows the file says it has; 0 if only a scan would tell.
  virtual int64_t StatedRows() const { return 0; }

  // The file, as messages show it.
  const std::string& name() const { return name_; }
  const std::vector<Column>& columns() const { return columns_; }
  DecimalMark decimal_mark() const { return decimal_mark_; }

  // The index of the column called `name`, or kNoColumn. An exact match is preferred, and otherwise
  // case is ignored. It is an error if two columns match equally well.
  absl::StatusOr<int> Find(std::string_view name) const;
  // As Find, but an absent column is an error that lists those present and ends with `advice`.
  absl::StatusOr<int> Require(std::string_view name, std::string_view advice = "") const;

  // An error that names this file, the row and the column.
  absl::Status BadCell(int64_t row_number, int column, std::string_view problem) const;
  // Says that a column's type is not what is `needed`.
  absl::Status BadType(int column, std::string_view needed) const;

 protected:
  explicit Table(std::string name) : name_(std::move(name)) {}

  void AddColumn(Column column);
  // `header_row` is 0 if the names did not come from a line of the file.
  void SetTextLayout(int64_t header_row, DecimalMark mark) {
    header_row_ = header_row;
    decimal_mark_ = mark;
  }

 private:
  std::string name_;
  std::vector<Column> columns_;
  std::multimap<std::string, int> by_lower_case_name_;
  int64_t header_row_ = 0;
  DecimalMark decimal_mark_ = DecimalMark::kPoint;
};

}  // namespace cleave
