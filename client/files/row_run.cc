#include "client/files/row_run.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <optional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cleave/v1/dataset.pb.h"
#include "client/files/text.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

static_assert(v1::SPLIT_TRAIN == 1 && v1::SPLIT_VAL == 2 && v1::SPLIT_TEST == 3,
              "ParseSplit returns these numbers");

std::string WhyNotFinite(std::string_view text, DecimalMark mark) {
  if (text.empty()) return "is empty; it must be a number";
  if (ParseNumber(text, mark)) return Quoted(text) + " is not a finite float32";
  if (!LooksLikeNumber(text)) return Quoted(text) + " is not a number";
  if (mark != DecimalMark::kComma && ParseNumber(text, DecimalMark::kComma)) {
    return Quoted(text) + " is not a plain number; if its comma is a decimal mark, say " +
           "'decimal: comma' in dataset.yaml, and otherwise write no thousands separator";
  }
  return Quoted(text) +
         " is not a plain number; write it as in -1234.5, with the file's decimal mark and no "
         "thousands "
         "separator or unit";
}

std::optional<float> ParseFinite(std::string_view text, DecimalMark mark) {
  const std::optional<double> number = ParseNumber(text, mark);
  if (!number || !std::isfinite(static_cast<float>(*number))) return std::nullopt;
  return static_cast<float>(*number);
}

// Appends the items of "[1, 2]", or of "[1. 2.]" as NumPy prints it.
absl::Status AppendList(std::string_view text, DecimalMark mark, std::vector<float>& numbers) {
  text = absl::StripAsciiWhitespace(text);
  if (LooksAbsent(text)) return absl::OkStatus();
  if (text.size() >= 2 &&
      ((text.front() == '[' && text.back() == ']') || (text.front() == '(' && text.back() == ')') ||
       (text.front() == '{' && text.back() == '}'))) {
    text = absl::StripAsciiWhitespace(text.substr(1, text.size() - 2));
  } else if (const auto number = ParseFinite(text, mark); number && mark == DecimalMark::kComma) {
    numbers.push_back(*number);
    return absl::OkStatus();
  } else if (mark != DecimalMark::kPoint && absl::StrContains(text, ',')) {
    return BadInput(Quoted(text),
                    " could be a number or a list; write [1.5] or [1, 5], or say 'decimal: comma' "
                    "in dataset.yaml");
  }
  const bool commas = absl::StrContains(text, ',');
  const auto is_separator = [commas](char c) {
    return commas ? c == ',' : c == ';' || absl::ascii_isspace(c);
  };
  for (int item = 1; !text.empty(); ++item) {
    const size_t length = std::ranges::find_if(text, is_separator) - text.begin();
    const std::string_view word = absl::StripTrailingAsciiWhitespace(text.substr(0, length));
    const std::optional<float> number =
        !word.empty() && LooksAbsent(word) ? NAN : ParseFinite(word, DecimalMark::kPoint);
    if (!number) return BadInput("item ", item, " ", WhyNotFinite(word, DecimalMark::kPoint));
    numbers.push_back(*number);
    text = absl::StripLeadingAsciiWhitespace(text.substr(std::min(length + 1, text.size())));
  }
  return absl::OkStatus();
}

bool HasDecimalComma(const Table& table, const RowBatch& batch) {
  for (size_t column = 0; column < batch.columns.size(); ++column) {
    const Cells& cells = batch.columns[column];
    const size_t comma = cells.text.find(',');
    if (comma == std::string::npos || absl::EqualsIgnoreCase(table.columns()[column].name, "label"))
      continue;
    const size_t row = std::ranges::upper_bound(cells.ends, comma) - cells.ends.begin();
    if (ParseNumber(cells.Text(row), DecimalMark::kComma)) return true;
  }
  return false;
}

// A number is written in the fewest digits that read back as it, as a CSV file would have it.
void AppendAsText(const Column& column, const Cells& cells, size_t row, std::string& text) {
  if (cells.IsNull(row)) return;
  if (column.has_text()) {
    text += cells.Text(row);
  } else if (column.type != ColumnType::kReal) {
    absl::StrAppend(&text, cells.integers[row]);
  } else if (const std::optional<int64_t> whole = ExactInteger(cells.reals[row])) {
    absl::StrAppend(&text, *whole);
  } else if (!std::isnan(cells.reals[row])) {
    text += std::format("{}", cells.reals[row]);
  }
}

absl::Status AppendItems(const Cells& cells, size_t row, std::vector<float>& numbers) {
  if (cells.IsNull(row)) return absl::OkStatus();
  const std::span items(cells.items.data() + cells.Start(row), cells.ends[row] - cells.Start(row));
  const auto bad = std::ranges::find_if(items, [](float item) { return std::isinf(item); });
  if (bad != items.end()) {
    return BadInput("item ", bad - items.begin() + 1, " is ", *bad,
                    "; it must be a finite float32");
  }
  numbers.insert(numbers.end(), items.begin(), items.end());
  return absl::OkStatus();
}

}  // namespace

absl::Status RowRun::Integers(int column, Reals rule, std::vector<int64_t>& integers,
                              std::string& missing) const {
  const Cells& cells = batch_.columns[column];
  const bool reals = table_.columns()[column].type == ColumnType::kReal;
  if (!reals) integers.assign(cells.integers.begin() + begin_, cells.integers.begin() + end_);
  if (!reals && cells.nulls.empty()) return absl::OkStatus();
  integers.resize(rows());
  missing.assign(rows(), 0);
  const double first_rounded = std::ldexp(1.0, table_.columns()[column].mantissa_bits);
  for (size_t row = begin_; row < end_; ++row) {
    // Pandas turns integers with gaps into doubles with NaNs.
    if (cells.IsNull(row) || (reals && std::isnan(cells.reals[row]))) {
      missing[row - begin_] = 1;
      integers[row - begin_] = 0;
    } else if (reals) {
      const double real = cells.reals[row];
      const std::optional<int64_t> integer =
          rule == Reals::kTimes ? TimeOf(real) : ExactInteger(real);
      if (!integer && rule == Reals::kTimes)
        return BadCell(row, column, WhyNoTime(std::format("{}", real)));
      if (!integer || (rule == Reals::kIds && std::abs(real) >= first_rounded)) {
        return BadCell(
            row, column,
            absl::StrCat(real, " is a floating-point number, and not an exact integer",
                         real == std::trunc(real)
                             ? ": it may have been rounded. Save the column as integers or text"
                             : ""));
      }
      integers[row - begin_] = *integer;
    }
  }
  return absl::OkStatus();
}

absl::Status RowRun::Values(int column, bool optional, v1::ValueColumn& values) const {
  return Values(column, optional ? Reals::kLabels : Reals::kIds, optional, values);
}

absl::Status RowRun::Keys(int column, v1::ValueColumn& keys) const {
  return Values(column, Reals::kIds, /*optional=*/true, keys);
}

absl::Status RowRun::Values(int column, Reals rule, bool optional, v1::ValueColumn& values) const {
  const Cells& cells = batch_.columns[column];
  const ColumnType type = table_.columns()[column].type;
  std::string missing;
  if (table_.columns()[column].has_text()) {
    values.set_kind(type == ColumnType::kText ? v1::ValueColumn::KIND_TEXT
                                              : v1::ValueColumn::KIND_UNTYPED);
    const uint32_t start = cells.Start(begin_);
    std::vector<uint32_t> ends(rows());
    missing.resize(rows());
    for (size_t row = begin_; row < end_; ++row) {
      ends[row - begin_] = cells.ends[row] - start;
      missing[row - begin_] = static_cast<char>(cells.ends[row] == cells.Start(row));
    }
    values.set_data(std::string_view(cells.text).substr(start, cells.Start(end_) - start));
    values.set_ends(AsBytes(ends));
  } else if (type == ColumnType::kInteger || type == ColumnType::kReal) {
    std::vector<int64_t> integers;
    CLEAVE_RETURN_IF_ERROR(Integers(column, rule, integers, missing));
    values.set_kind(v1::ValueColumn::KIND_INTEGER);
    values.set_data(AsBytes(integers));
  } else {
    return table_.BadType(column, "integers or text");
  }
  if (!optional) values.set_given_type(table_.columns()[column].given_type);
  const size_t first_missing = missing.find('\1');
  if (first_missing == std::string::npos) return absl::OkStatus();
  if (!optional) return BadCell(begin_ + first_missing, column, "is empty");
  values.set_missing(missing);
  return absl::OkStatus();
}

absl::Status RowRun::Splits(int column, std::string& splits) const {
  const Cells& cells = batch_.columns[column];
  splits.assign(rows(), v1::SPLIT_UNSPECIFIED);
  for (size_t row = begin_; row < end_; ++row) {
    if (cells.IsNull(row)) continue;
    const Column& kind = table_.columns()[column];
    if (!kind.has_text() || kind.type == ColumnType::kDigits)
      return table_.BadType(column, "train, val or test");
    if (LooksAbsent(cells.Text(row))) continue;
    const std::optional<int> split = ParseSplit(cells.Text(row));
    if (!split) {
      return BadCell(row, column,
                     Quoted(cells.Text(row)) + " is not a split; use train, val, test or nothing");
    }
    splits[row - begin_] = static_cast<char>(*split);
  }
  return absl::OkStatus();
}

absl::Status RowRun::AddMask(int column, int split, std::string& splits) const {
  std::vector<float> marks(rows());
  CLEAVE_RETURN_IF_ERROR(Numbers(column, 1, marks.data()));
  splits.resize(rows(), v1::SPLIT_UNSPECIFIED);
  for (size_t row = 0; row < marks.size(); ++row) {
    if (marks[row] == 0) continue;
    if (marks[row] != 1) return BadCell(begin_ + row, column, "must be true, false, 1 or 0");
    if (splits[row] != v1::SPLIT_UNSPECIFIED) {
      return BadCell(begin_ + row, column, "is true, but the row is in another split already");
    }
    splits[row] = static_cast<char>(split);
  }
  return absl::OkStatus();
}

absl::Status RowRun::Seconds(int column, bool optional, std::vector<int64_t>& seconds,
                             std::string& missing) const {
  const Column& kind = table_.columns()[column];
  if (kind.type == ColumnType::kList) return table_.BadType(column, "integers or timestamps");
  if (!kind.has_text()) return Integers(column, Reals::kTimes, seconds, missing);
  for (size_t row = begin_; row < end_; ++row) {
    const std::string_view text = batch_.columns[column].Text(row);
    const bool absent = optional ? LooksAbsent(text) : text.empty();
    const std::optional<int64_t> time = absent ? 0 : ParseTime(text, table_.decimal_mark());
    if (!time) return BadCell(row, column, WhyNoTime(text));
    seconds.push_back(*time);
    missing.push_back(static_cast<char>(absent));
  }
  return absl::OkStatus();
}

absl::Status RowRun::Times(int column, std::string& times) const {
  std::vector<int64_t> seconds;
  std::string missing;
  CLEAVE_RETURN_IF_ERROR(Seconds(column, /*optional=*/false, seconds, missing));
  if (const size_t first = missing.find('\1'); first != std::string::npos) {
    return BadCell(begin_ + first, column, "is empty");
  }
  times = AsBytes(seconds);
  return absl::OkStatus();
}

absl::Status RowRun::Timestamps(int column, v1::ValueColumn& cells) const {
  std::vector<int64_t> seconds;
  if (column == kNoColumn) {
    seconds.resize(rows());
    cells.mutable_missing()->assign(rows(), 1);
  } else {
    CLEAVE_RETURN_IF_ERROR(Seconds(column, /*optional=*/true, seconds, *cells.mutable_missing()));
  }
  cells.set_kind(v1::ValueColumn::KIND_INTEGER);
  cells.set_data(AsBytes(seconds));
  return absl::OkStatus();
}

absl::Status RowRun::Texts(int column, v1::ValueColumn& cells) const {
  if (column != kNoColumn && table_.columns()[column].type == ColumnType::kList) {
    return table_.BadType(column, "text or one number in each row");
  }
  std::vector<uint32_t> ends;
  for (size_t row = begin_; row < end_; ++row) {
    if (column != kNoColumn) {
      AppendAsText(table_.columns()[column], batch_.columns[column], row, *cells.mutable_data());
    }
    ends.push_back(cells.data().size());
  }
  cells.set_kind(v1::ValueColumn::KIND_TEXT);
  cells.set_ends(AsBytes(ends));
  return absl::OkStatus();
}

bool RowRun::BatchHasDecimalComma() const {
  if (!has_decimal_comma_) has_decimal_comma_ = HasDecimalComma(table_, batch_);
  return *has_decimal_comma_;
}

absl::Status RowRun::Numbers(int column, size_t stride, float* numbers, bool optional) const {
  const Cells& cells = batch_.columns[column];
  const Column& kind = table_.columns()[column];
  if (kind.type == ColumnType::kList) return table_.BadType(column, "one number in each row");
  const DecimalMark mark = table_.decimal_mark();
  for (size_t row = begin_; row < end_; ++row) {
    float& number = numbers[(row - begin_) * stride];
    if (optional && (cells.IsNull(row) || (kind.has_text() && LooksAbsent(cells.Text(row))) ||
                     (kind.type == ColumnType::kReal && std::isnan(cells.reals[row])))) {
      number = NAN;
      continue;
    }
    if (cells.IsNull(row)) return BadCell(row, column, WhyNotFinite("", mark));
    if (kind.has_text()) {
      const std::optional<float> parsed = ParseFinite(cells.Text(row), mark);
      if (!parsed) return BadCell(row, column, WhyNotFinite(cells.Text(row), mark));
      if (mark == DecimalMark::kEither && MightGroupThousands(cells.Text(row), '.') &&
          BatchHasDecimalComma()) {
        return BadCell(
            row, column,
            Quoted(cells.Text(row)) +
                " is in a file with decimal commas, so its point might separate thousands; write "
                "no such separators, or say 'decimal: point' in dataset.yaml");
      }
      number = *parsed;
    } else if (kind.type == ColumnType::kReal) {
      number = static_cast<float>(cells.reals[row]);
      if (std::isfinite(number)) continue;
      return BadCell(row, column, WhyNotFinite(absl::StrCat(cells.reals[row]), mark));
    } else {
      number = static_cast<float>(cells.integers[row]);
    }
  }
  return absl::OkStatus();
}

absl::Status RowRun::Lists(int column, int64_t& width, std::vector<float>& numbers) const {
  const Cells& cells = batch_.columns[column];
  const bool text = table_.columns()[column].has_text();
  if (!text && table_.columns()[column].type != ColumnType::kList) {
    width = 1;
    numbers.resize(rows());
    return Numbers(column, 1, numbers.data(), /*optional=*/true);
  }
  numbers.clear();
  for (size_t row = begin_; row < end_; ++row) {
    const int64_t before = std::ssize(numbers);
    const absl::Status status = text ? AppendList(cells.Text(row), table_.decimal_mark(), numbers)
                                     : AppendItems(cells, row, numbers);
    if (!status.ok()) return BadCell(row, column, status.message());
    const int64_t count = std::ssize(numbers) - before;
    if (count == 0) {
      numbers.resize(before + width, NAN);
      continue;
    }
    if (width == 0) width = count;
    if (count != width) {
      return BadCell(row, column,
                     absl::StrCat("has ", count, count == 1 ? " value" : " values",
                                  " but earlier rows have ", width));
    }
  }
  return absl::OkStatus();
}

absl::Status ScanRuns(Table& table, std::vector<int> wanted, size_t extra_row_bytes,
                      const std::function<absl::Status(const RowRun&)>& visit) {
  std::erase(wanted, kNoColumn);
  // A row's size in a chunk is `fixed_bytes`, plus for each `varying` column a size for each of its
  // bytes or list items.
  size_t fixed_bytes = extra_row_bytes;
  std::vector<std::pair<int, size_t>> varying;
  for (const int column : wanted) {
    const Column& kind = table.columns()[column];
    fixed_bytes += kind.has_text() ? sizeof(uint32_t) : sizeof(int64_t);
    if (kind.has_text()) varying.emplace_back(column, 1);
    if (kind.type == ColumnType::kList) varying.emplace_back(column, sizeof(float));
  }
  constexpr size_t kBytesPerColumn = 256;
  constexpr size_t kLargestRunBytes = kMaxMessageBytes / 5;
  constexpr size_t kRefusedRunBytes = kMaxMessageBytes / 4;
  // Every chunk describes every column, which in a wide table would otherwise outweigh its rows.
  const size_t run_bytes =
      std::clamp<size_t>(kBytesPerColumn * wanted.size(), kChunkBytes, kLargestRunBytes);
  return table.Scan(wanted, [&](const RowBatch& batch) {
    const auto bytes_before = [&](size_t row) {
      size_t bytes = row * fixed_bytes;
      for (const auto& [column, size] : varying) bytes += batch.columns[column].Start(row) * size;
      return bytes;
    };
    const std::vector<int64_t>& numbers = batch.row_numbers;
    // Runs of equal size, so that no sliver is left at the end of each batch.
    const size_t total = bytes_before(numbers.size());
    const size_t target = total / ((total + run_bytes - 1) / run_bytes) + 1;
    for (size_t begin = 0, end = 0; begin < numbers.size(); begin = end) {
      const size_t full = bytes_before(begin) + target;
      do {
        ++end;
      } while (end < numbers.size() && numbers[end] == numbers[end - 1] + 1 &&
               bytes_before(end) < full);
      if (bytes_before(end) - bytes_before(begin) > kRefusedRunBytes) {
        return BadInput(table.name(), ", row ", numbers[end - 1], ": is over 16 MiB, the limit");
      }
      CLEAVE_RETURN_IF_ERROR(visit(RowRun(table, batch, begin, end)));
    }
    return absl::OkStatus();
  });
}

}  // namespace cleave
