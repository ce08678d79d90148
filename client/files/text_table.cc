// Arrow's CSV parser cuts records into fields. What it cannot do comes first: leaving out comments
// and blank lines, while keeping each record's line number.

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "arrow/csv/parser.h"
#include "client/files/line_reader.h"
#include "client/files/table_formats.h"
#include "common/columns/columns.h"

namespace cleave {
namespace {

// As a delimiter, stands for any run of spaces and tabs.
constexpr char kBlanks = ' ';

constexpr std::string_view kQuotesAdvice =
    ". In dataset.yaml, 'quotes: backslash' reads \\\" as a quote, as Spark writes it, and "
    "'quotes: none' makes quotes ordinary characters";

// Spreadsheets write an empty row as its delimiters.
bool IsBlank(std::string_view line) {
  return line.find_first_not_of(" \t,;") == std::string_view::npos;
}

// "#tag" is an id, so a comment needs a blank after its mark.
bool IsComment(std::string_view line) {
  if (!line.starts_with('#') && !line.starts_with('%')) return false;
  const size_t after_marks = line.find_first_not_of(line[0]);
  return after_marks == std::string_view::npos || line[after_marks] == ' ';
}

// Whether a line above the first record is surely not a record.
bool IsIdle(std::string_view line) {
  const bool excel_hint = line.size() == 5 && line.starts_with("sep=");
  return IsBlank(line) || IsComment(line) || excel_hint;
}

// The delimiter of a file's first record. `fields` is how many it has, or 0 if that is unknown.
char ChooseDelimiter(std::string_view line, size_t fields, Quotes quotes) {
  std::string unquoted;
  bool quoted = false;
  bool escaped = false;
  for (const char c : line) {
    quoted ^= c == '"' && quotes != Quotes::kNone && !escaped;
    escaped = c == '\\' && quotes == Quotes::kBackslash && quoted && !escaped;
    if (!quoted) unquoted += c;
  }
  const auto pieces = [&](char delimiter) -> size_t {
    if (delimiter != kBlanks) return std::ranges::count(unquoted, delimiter) + 1;
    const auto words = absl::StrSplit(unquoted, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    return std::distance(words.begin(), words.end());
  };
  for (const char delimiter : {'\t', ';', ',', '|', kBlanks}) {
    if (fields == 0 || pieces(delimiter) < fields) continue;
    const bool trailing = delimiter != kBlanks && unquoted.ends_with(delimiter);
    if (pieces(delimiter) <= fields + (trailing ? 1 : 0)) return delimiter;
  }
  const char commonest = std::ranges::max({',', ';', '|'}, {}, pieces);
  if (pieces('\t') > 1) return '\t';
  return pieces(commonest) > 1 || pieces(kBlanks) == 1 ? commonest : kBlanks;
}

// Whether the first row is all words, above a column that is otherwise all numbers.
bool StartsWithHeading(const RowBatch& batch, const std::vector<int>& columns) {
  const auto rows_below = std::views::iota(size_t{1}, batch.row_numbers.size());
  const auto starts_with_word = [&](int column) {
    return !ParseNumber(batch.columns[column].Text(0));
  };
  const auto has_numbers_below = [&](int column) {
    return std::ranges::all_of(rows_below, [&](size_t row) {
      return ParseNumber(batch.columns[column].Text(row)).has_value();
    });
  };
  return rows_below.size() >= 2 && std::ranges::all_of(columns, starts_with_word) &&
         std::ranges::any_of(columns, has_numbers_below);
}

// Roughly, without regard for quotes. Empty ones are left out.
std::vector<std::string> RoughFields(std::string_view line, char delimiter) {
  std::vector<std::string> fields;
  for (const auto field : absl::StrSplit(line, delimiter, absl::SkipWhitespace())) {
    fields.emplace_back(absl::StripAsciiWhitespace(absl::StrReplaceAll(field, {{"\"", ""}})));
  }
  std::erase(fields, "");
  return fields;
}

class TextTable : public Table {
 public:
  TextTable(LineReader lines, const TextOptions& options)
      : Table(lines.name()),
        lines_(std::move(lines)),
        quotes_(options.quotes),
        rewrite_(options.rewrite) {}

  absl::Status ReadHeader(const TextOptions& options) {
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadNames(options));
    for (const std::string& name : names) {
      const bool spread = std::cmp_equal(columns().size(), spread_column_);
      AddColumn({name, spread ? ColumnType::kList : ColumnType::kUntyped, "text"});
    }
    return absl::OkStatus();
  }

  absl::Status Scan(const std::vector<int>& wanted, const BatchVisitor& visit) override {
    batch_.columns.resize(columns().size());
    std::vector<int> single = wanted;
    const bool wants_spread = std::erase(single, spread_column_) > 0;
    for (bool first = true;; first = false) {
      CLEAVE_RETURN_IF_ERROR(GatherRecords());
      if (records_.empty()) return CheckEnd();
      CLEAVE_ASSIGN_OR_RETURN(const auto parser, Parse(field_count()));
      for (const int column : single) CopyColumn(*parser, FieldOf(column), batch_.columns[column]);
      if (Cells last; end_in_doubt_) {
        CopyColumn(*parser, field_count() - 1, last, /*null=*/"");
        end_in_doubt_ = last.text.empty();
      }
      if (wants_spread) CLEAVE_RETURN_IF_ERROR(CopySpread(*parser));
      if (first && header_line_.empty() && StartsWithHeading(batch_, single)) {
        return lines_.BadRow(batch_.row_numbers[0],
                             "looks like a header or a title, but a list under 'columns' says that "
                             "the file has none; pass over it with 'skip: " +
                                 absl::StrCat(batch_.row_numbers[0]) +
                                 "', or map a header's names with "
                                 "'columns: {id: NAME}' or 'columns: {src: NAME, dst: NAME}'");
      }
      CLEAVE_RETURN_IF_ERROR(visit(batch_));
      records_.clear();
      batch_.row_numbers.clear();
    }
  }

 private:
  absl::StatusOr<std::vector<std::string>> ReadNames(const TextOptions& options) {
    const std::vector<std::string>& given_names = options.columns;
    for (bool more = true; more && lines_.number() < options.skip.value_or(0);) {
      CLEAVE_ASSIGN_OR_RETURN(more, lines_.Next());
    }
    CLEAVE_ASSIGN_OR_RETURN(const bool any, SkipPreamble(given_names.empty()));
    if (!any && given_names.empty()) return BadInput(name(), ": is empty");
    if (!any) return given_names;
    delimiter_ =
        options.delimiter.value_or(ChooseDelimiter(lines_.line(), given_names.size(), quotes_));
    SetTextLayout(
        given_names.empty() ? lines_.number() : 0,
        options.decimal.value_or(delimiter_ == ';' ? DecimalMark::kEither : DecimalMark::kPoint));
    const std::string first_line(lines_.line());
    CLEAVE_RETURN_IF_ERROR(AppendRecord());

    CLEAVE_ASSIGN_OR_RETURN(const auto parser, Parse(/*fields=*/-1));
    std::vector<std::string> first;
    Cells cells;
    for (int column = 0; column < parser->num_cols(); ++column) {
      CopyColumn(*parser, column, cells, /*null=*/"");
      first.push_back(cells.text);
    }
    if (!given_names.empty() && !std::ranges::equal(first, given_names, absl::EqualsIgnoreCase)) {
      // It is a row, and stays for Scan.
      FitNames(given_names, first);
      records_.pop_back();
      EndRecord();
      return given_names;
    }
    header_line_ = first_line;
    records_.clear();
    batch_.row_numbers.clear();
    return given_names.empty() ? first : given_names;
  }

  // If the `first` row has more fields than there are `names`, decides whether those are a trailing
  // delimiter or the values of the column "features".
  void FitNames(const std::vector<std::string>& names, const std::vector<std::string>& first) {
    const auto features = std::ranges::find_if(names, [](const std::string& name) {
      return absl::EqualsIgnoreCase(name, kUnnamedVector);
    });
    const int surplus = static_cast<int>(std::ssize(first) - std::ssize(names));
    const bool ends_empty = first.back().empty();
    trailing_delimiter_ = ends_empty && surplus == 1;
    if (features == names.end() || surplus <= 0 || trailing_delimiter_) return;
    if (ends_empty) {
      const std::string& last_feature = first[features - names.begin() + surplus];
      trailing_delimiter_ = features + 1 == names.end() ||
                            !(LooksAbsent(last_feature) || LooksLikeNumber(last_feature));
      end_in_doubt_ = !trailing_delimiter_;
    }
    spread_column_ = static_cast<int>(features - names.begin());
    spare_fields_ = surplus - (trailing_delimiter_ ? 1 : 0);
  }

  absl::Status CheckEnd() const {
    if (!end_in_doubt_) return absl::OkStatus();
    return BadInput(name(),
                    ": every row ends in a delimiter, so it is unclear where 'features' ends. "
                    "Remove those, or if ",
                    Quoted(columns().back().name),
                    " is empty throughout, leave it out of 'columns'");
  }

  int field_count() const { return static_cast<int>(columns().size()) + spare_fields_; }
  int FieldOf(int column) const {
    return column > spread_column_ ? column + spare_fields_ : column;
  }

  // Gathers the fields of `spread_column_` into one list a row.
  absl::Status CopySpread(const arrow::csv::BlockParser& parser) {
    Cells& lists = batch_.columns[spread_column_];
    const size_t rows = batch_.row_numbers.size();
    const size_t width = spare_fields_ + 1;
    lists.items.resize(rows * width);
    lists.ends.resize(rows);
    for (size_t row = 0; row < rows; ++row) lists.ends[row] = (row + 1) * width;
    Cells field;
    for (int item = 0; item <= spare_fields_; ++item) {
      CopyColumn(parser, spread_column_ + item, field);
      for (size_t row = 0; row < rows; ++row) {
        const std::string_view text = field.Text(row);
        const std::optional<double> number = ParseNumber(text, decimal_mark());
        if (!number && !LooksAbsent(text)) {
          return BadCell(
              batch_.row_numbers[row], spread_column_,
              absl::StrCat("field ", spread_column_ + item + 1, ", ", Quoted(text),
                           ", is not a number. 'features' stands for the ", width,
                           " fields that 'columns' does not name; 'skip: 1' passes over a header"));
        }
        lists.items[row * width + item] = static_cast<float>(number.value_or(NAN));
      }
    }
    return absl::OkStatus();
  }

  // Stops on the header or the first row, if there is one.
  absl::StatusOr<bool> SkipPreamble(bool has_header) {
    while (true) {
      CLEAVE_ASSIGN_OR_RETURN(const bool more, lines_.Next());
      if (!more) return false;
      const std::string_view line = lines_.line();
      if (IsIdle(line)) continue;
      if (!line.starts_with('#')) return true;
      if (!has_header) return CommentOrRow();
    }
  }

  absl::Status CommentOrRow() const {
    return lines_.BadRow(lines_.number(),
                         Quoted(lines_.line()) +
                             " could be a comment or a row; delete it, or quote its first field");
  }

  // Adds about a block of rows to `records_`.
  absl::Status GatherRecords() {
    while (std::ssize(records_) < BatchBytes(field_count())) {
      CLEAVE_ASSIGN_OR_RETURN(const bool more, lines_.Next());
      if (!more) break;
      const std::string_view line = lines_.line();
      if (IsBlank(line)) continue;
      if (IsComment(line)) {
        if (delimiter_ == kBlanks) continue;
        if (std::ranges::count(line, delimiter_) + 1 != field_count()) continue;
        return CommentOrRow();
      }
      if (line == header_line_) {
        return lines_.BadRow(lines_.number(), "repeats the header; delete it");
      }
      CLEAVE_RETURN_IF_ERROR(AppendRecord());
    }
    return absl::OkStatus();
  }

  // Adds the record that starts on the current line to `records_`, as strict CSV.
  absl::Status AppendRecord() {
    const int64_t number = lines_.number();
    batch_.row_numbers.push_back(number);
    std::string_view rest = lines_.line();
    absl::StatusOr<std::string> rewritten;
    if (rewrite_) {
      rewritten = rewrite_(rest);
      if (!rewritten.ok()) return lines_.BadLine(rewritten.status().message());
      rest = *rewritten;
    }
    const bool has_quotes = quotes_ != Quotes::kNone && absl::StrContains(rest, '"');
    if (delimiter_ != kBlanks && !has_quotes) {
      records_.append(rest);
      EndRecord();
      return absl::OkStatus();
    }
    const std::string_view blanks = delimiter_ == '\t' ? " " : " \t";
    const auto skip_blanks = [&] {
      const size_t count = std::min(rest.find_first_not_of(blanks), rest.size());
      rest.remove_prefix(count);
      return count > 0;
    };
    const std::string_view separators =
        delimiter_ == kBlanks ? blanks : std::string_view(&delimiter_, 1);
    skip_blanks();
    while (true) {
      if (has_quotes && rest.starts_with('"')) {
        CLEAVE_RETURN_IF_ERROR(AppendQuoted(number, rest));
      } else {
        const size_t length = std::min(rest.find_first_of(separators), rest.size());
        records_.append(rest.substr(0, length));
        rest.remove_prefix(length);
      }
      const bool had_blanks = skip_blanks();
      if (rest.empty()) break;
      if (delimiter_ == kBlanks ? !had_blanks : !absl::ConsumePrefix(&rest, separators)) {
        return lines_.BadRow(number,
                             "has text after a closing quote; a quote within quotes is doubled" +
                                 std::string(kQuotesAdvice));
      }
      records_.push_back(delimiter_);
      skip_blanks();
    }
    EndRecord();
    return absl::OkStatus();
  }

  void EndRecord() {
    if (trailing_delimiter_ && records_.back() == delimiter_) records_.pop_back();
    records_.push_back('\n');
  }

  // Moves the quoted field at the start of `rest` to `records_`, reading further lines if need be.
  absl::Status AppendQuoted(int64_t number, std::string_view& rest) {
    const size_t start = records_.size();
    const std::string_view marks = quotes_ == Quotes::kBackslash ? "\"\\" : "\"";
    records_.push_back('"');
    rest.remove_prefix(1);
    while (true) {
      const size_t length = std::min(rest.find_first_of(marks), rest.size());
      records_.append(rest.substr(0, length));
      rest.remove_prefix(length);
      if (rest.empty()) {
        records_.push_back('\n');
        CLEAVE_ASSIGN_OR_RETURN(const bool more, lines_.Next());
        if (!more || records_.size() - start > kMaxRecordBytes) {
          return lines_.BadRow(number, "opens a quote that is never closed", kQuotesAdvice);
        }
        rest = lines_.line();
      } else if (absl::ConsumePrefix(&rest, R"("")") || absl::ConsumePrefix(&rest, R"(\")")) {
        records_.append(R"("")");
      } else if (absl::ConsumePrefix(&rest, R"(\\)") || absl::ConsumePrefix(&rest, R"(\)")) {
        records_.push_back('\\');
      } else {
        records_.push_back('"');
        rest.remove_prefix(1);
        return absl::OkStatus();
      }
    }
  }

  // Cuts `records_` into fields. With `fields` -1, the first record says how many.
  absl::StatusOr<std::unique_ptr<arrow::csv::BlockParser>> Parse(int fields) const {
    absl::Status wrong_count;
    arrow::csv::ParseOptions options;
    options.delimiter = delimiter_;
    options.quoting = quotes_ != Quotes::kNone;
    options.newlines_in_values = true;
    options.ignore_empty_lines = false;  // Each record has its place in `row_numbers`.
    options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
      wrong_count = WrongFieldCount(batch_.row_numbers[row.number - 1], row);
      return arrow::csv::InvalidRowResult::Error;
    };
    auto parser = std::make_unique<arrow::csv::BlockParser>(
        options, fields, /*first_row=*/1, static_cast<int32_t>(batch_.row_numbers.size()));
    uint32_t parsed_bytes = 0;
    const arrow::Status status = parser->ParseFinal(records_, &parsed_bytes);
    CLEAVE_RETURN_IF_ERROR(wrong_count);
    if (!status.ok()) return BadInput(name(), ": ", Printable(status.message()));
    return parser;
  }

  absl::Status WrongFieldCount(int64_t number, const arrow::csv::InvalidRow& row) const {
    const std::string problem = absl::StrCat(
        "the row has ", row.actual_columns, row.actual_columns == 1 ? " field" : " fields", " but ",
        spare_fields_ > 0      ? "the first has "
        : header_line_.empty() ? "'columns' lists "
                               : "the header has ",
        row.expected_columns, ": ", Quoted(row.text));
    if (spare_fields_ > 0) return lines_.BadRow(number, problem);
    if (row.actual_columns < row.expected_columns) {
      return BadCell(number, row.actual_columns, "is missing; " + problem);
    }
    return lines_.BadRow(number, problem + (row.text.ends_with(delimiter_)
                                                ? "; remove the delimiter at its end"
                                                : "; quote any value that holds the delimiter"));
  }

  // Blanks around a value count only within quotes. A cell that holds just `null` becomes empty.
  static void CopyColumn(const arrow::csv::BlockParser& parser, int column, Cells& cells,
                         std::string_view null = kDumpedNull) {
    cells.text.clear();
    cells.ends.clear();
    const auto append = [&](const uint8_t* data, uint32_t size, bool quoted) {
      std::string_view value(reinterpret_cast<const char*>(data), size);
      if (!quoted) value = absl::StripAsciiWhitespace(value);
      if (value != null) cells.text.append(value);
      cells.ends.push_back(cells.text.size());
      return arrow::Status::OK();
    };
    ARROW_UNUSED(parser.VisitColumn(column, append));  // Fails only if `append` does.
  }

  LineReader lines_;
  const Quotes quotes_;
  const decltype(TextOptions::rewrite) rewrite_;
  char delimiter_ = ',';
  // In a file with no header, "features" takes the fields for which there are no names.
  int spread_column_ = kNoColumn;
  int spare_fields_ = 0;
  // Whether their last field has so far been empty, so that it may be no column at all.
  bool end_in_doubt_ = false;
  // Whether the rows of a file with no header end in a delimiter, as its first does.
  bool trailing_delimiter_ = false;
  std::string header_line_;
  // The rows of `batch_`, not yet cut into fields.
  std::string records_;
  RowBatch batch_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(const Input& input,
                                                     const TextOptions& options) {
  CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(input, options.encoding));
  auto table = std::make_unique<TextTable>(std::move(lines), options);
  CLEAVE_RETURN_IF_ERROR(table->ReadHeader(options));
  return table;
}

absl::StatusOr<int64_t> CountTitleLines(const Input& input, const TextOptions& options) {
  constexpr size_t kMostLines = 32;
  CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(input, options.encoding));
  for (std::vector<std::string> above; above.size() <= kMostLines;) {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) break;
    const char delimiter =
        options.delimiter.value_or(ChooseDelimiter(lines.line(), 0, options.quotes));
    const std::vector<std::string> fields = RoughFields(lines.line(), delimiter);
    const auto is_there = [&](const std::string& name) {
      return std::ranges::any_of(
          fields, [&](const std::string& field) { return absl::EqualsIgnoreCase(field, name); });
    };
    // A sentence may well have the word "id" in it.
    const bool idle = IsIdle(lines.line()) || lines.line().starts_with('#');
    if (idle || delimiter == kBlanks || !std::ranges::all_of(options.required, is_there)) {
      above.emplace_back(idle ? "" : lines.line());
      continue;
    }
    // Sorting a file moves its header among its rows, and those are no title.
    const bool could_be_rows = std::ranges::any_of(above, [&](const std::string& line) {
      return RoughFields(line, delimiter).size() >= fields.size();
    });
    if (!could_be_rows) return std::ssize(above);
    return lines.BadLine(
        "is the header, and the lines above it could be a title or rows; move it "
        "to the top, or pass over them with 'skip: ",
        above.size(), "' in dataset.yaml");
  }
  return 0;
}

}  // namespace cleave
