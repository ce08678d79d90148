#include "client/files/init/table_sample.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/files/columns.h"
#include "client/files/paths.h"
#include "client/files/refusals.h"
#include "client/files/row_run.h"
#include "common/graph/text_hash.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostSampledRows = 200'000;
constexpr int64_t kMostSampledCells = 2'000'000;
constexpr size_t kMostSampledFiles = 64;
constexpr int64_t kMostTitleLines = 8;
// From 1973 to 2286.
constexpr double kFirstUnixTime = 1e8;
constexpr double kLastUnixTime = 1e10;

// Returns the cell's entry in ColumnSample::values.
int64_t ProfileCell(std::string_view text, DecimalMark mark, ColumnSample& column) {
  ++column.present;
  const std::optional<double> number = ParseNumber(text, mark);
  if (column.type == ColumnType::kTime || IsDate(text)) {
    ++column.dates;
    return ParseTime(text).value_or(0);
  }
  if (!number || !std::isfinite(static_cast<float>(*number))) {
    if (column.first_oddity.empty()) column.first_oddity = Quoted(text);
    column.number_like += LooksLikeNumber(text) ? 1 : 0;
    column.splits += ParseSplit(text) ? 1 : 0;
    return static_cast<int64_t>(HashText(text));
  }
  ++column.numbers;
  ++column.number_like;
  column.fractions += *number != std::trunc(*number) ? 1 : 0;
  column.unix_times += *number >= kFirstUnixTime && *number < kLastUnixTime ? 1 : 0;
  // Pandas writes the integers of a column with gaps as "17.0".
  const std::string_view digits = text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
  if (int64_t integer = 0; IsPlainInteger(digits) && absl::SimpleAtoi(digits, &integer)) {
    ++column.integers;
    return integer;
  }
  return static_cast<int64_t>(HashText(text));
}

absl::Status ProfileCells(const Table& table, const RowRun& run, int place, ColumnSample& column) {
  v1::ValueColumn cells;
  CLEAVE_RETURN_IF_ERROR(run.Texts(place, cells));
  for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(cells.ends())) {
    const std::string_view text = std::string_view(cells.data()).substr(start, end - start);
    const bool absent = LooksAbsent(text);
    column.values.push_back(absent ? 0 : ProfileCell(text, table.decimal_mark(), column));
    if (!absent) column.distinct.push_back(column.values.back());
    start = end;
  }
  return absl::OkStatus();
}

// Those of a file's columns that could be ids, keys or times, or need their kinds stated.
absl::StatusOr<std::vector<ColumnSample>> PlainColumns(const Table& table) {
  std::vector<ColumnSample> columns;
  for (int place = 0; place < std::ssize(table.columns()); ++place) {
    const Column& own = table.columns()[place];
    if (own.name.empty() || IsRowIndex(own.name, place)) continue;
    CLEAVE_RETURN_IF_ERROR(table.Find(own.name).status());
    if (own.type == ColumnType::kList || own.type == ColumnType::kOther) continue;
    ColumnSample& column = columns.emplace_back();
    column.name = own.name;
    column.words = NameWords(own.name);
    column.type = own.type;
  }
  return columns;
}

absl::Status SampleFile(Table& table, TableSample& sample) {
  std::vector<int> places;
  for (const ColumnSample& column : sample.columns) {
    CLEAVE_ASSIGN_OR_RETURN(places.emplace_back(), table.Require(column.name));
  }
  const int64_t most_rows =
      std::clamp<int64_t>(kMostSampledCells / std::ssize(places), 1, kMostSampledRows);
  const absl::Status scanned = table.Scan(places, [&](const RowBatch& batch) {
    const size_t rows = std::min<size_t>(batch.row_numbers.size(), most_rows - sample.rows);
    for (size_t i = 0; i < places.size(); ++i) {
      CLEAVE_RETURN_IF_ERROR(
          ProfileCells(table, RowRun(table, batch, 0, rows), places[i], sample.columns[i]));
    }
    sample.rows += static_cast<int64_t>(rows);
    sample.has_more_rows = rows < batch.row_numbers.size();
    return sample.has_more_rows ? absl::CancelledError() : absl::OkStatus();
  });
  return absl::IsCancelled(scanned) ? absl::OkStatus() : scanned;
}

// The import finds a header below a title by the names of its columns, which are not known yet. So
// this takes the first line that has several names, separated by more than blanks.
std::optional<int64_t> TitleLines(const fs::path& file) {
  const auto is_named = [](const Column& column) { return !column.name.empty(); };
  for (int64_t skip = 0; skip <= kMostTitleLines; ++skip) {
    for (const char delimiter : {',', '\t', ';', '|'}) {
      const auto table = Table::Open(file, {.skip = skip, .delimiter = delimiter});
      if (!table.ok() || std::ranges::count_if((*table)->columns(), is_named) < 2) continue;
      return skip > 0 ? std::optional(skip) : std::nullopt;
    }
  }
  return std::nullopt;
}

absl::Status SampleTable(TableSample& sample) {
  TableSource source;
  source.generates_ids = true;  // So that no column is required.
  source.files = sample.paths;
  if (IsFolder(sample.paths[0])) {
    CLEAVE_RETURN_IF_ERROR(CheckPlainParts({sample.paths[0]}));
    source.folders = sample.paths;
    source.files = Expand(sample.paths[0], "");
  }
  source.text.skip = sample.skip = TitleLines(source.files[0]);
  for (size_t index = 0; index < source.files.size() && !sample.has_more_rows; ++index) {
    CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(source.files[index]));
    if (index == 0) {
      CLEAVE_ASSIGN_OR_RETURN(sample.columns, PlainColumns(*table));
    }
    if (sample.columns.empty())
      return BadInput(table->name(), ": has no column that could be an id");
    CLEAVE_RETURN_IF_ERROR(SampleFile(*table, sample));
    if (index + 1 == kMostSampledFiles) sample.has_more_rows = true;
  }
  if (sample.rows == 0) return BadInput(Printable(sample.paths[0].string()), ": has no rows");
  for (ColumnSample& column : sample.columns) {
    std::ranges::sort(column.distinct);
    column.distinct.erase(std::ranges::unique(column.distinct).begin(), column.distinct.end());
    column.distinct.shrink_to_fit();
  }
  return absl::OkStatus();
}

// The name of the table that a file is or is a part of: "orders" for "orders-2.csv.gz". Empty if
// it is not named as a table.
std::string TableNameOf(const fs::path& file) {
  const fs::path plain = PlainName(file);
  const std::string name = file.filename().string().substr(0, plain.stem().native().size());
  if (!NameWords(plain.extension().string()).Is({"csv", "tsv", "parquet", "pq"})) return "";
  if (name.starts_with('.') || name.starts_with('_') || name.starts_with('~')) return "";
  const size_t last = name.find_last_not_of("0123456789-_. ");
  const bool numbered =
      last != std::string::npos && last + 1 < name.size() && !absl::ascii_isdigit(name[last + 1]);
  return numbered ? name.substr(0, last + 1) : name;
}

// Whether a subfolder is one table, as Spark and Arrow write them, and not a folder of tables.
bool HoldsParts(const fs::path& folder) {
  const std::vector<fs::path> files = Expand(folder, "");
  const auto is_part = [&](const fs::path& file) {
    const std::string name = file.filename().string();
    return file.parent_path() != folder || name.starts_with("part") ||
           absl::ascii_isdigit(name[0]) ||
           (files.size() > 1 && TableNameOf(file) == TableNameOf(files[0])) ||
           TableNameOf(file) == folder.filename();
  };
  return !files.empty() && !TableNameOf(files[0]).empty() && std::ranges::all_of(files, is_part);
}

void ListTables(const fs::path& folder, bool in_subfolder, std::vector<TableSample>& tables,
                std::vector<fs::path>& subfolders) {
  std::map<std::string, std::vector<fs::path>> by_name;
  for (const FileEntry& entry : ListFolder(folder)) {
    const std::string own = entry.path.filename().string();
    if (own.starts_with('.') || !IsText(own)) continue;
    const std::string name = TableNameOf(entry.path);
    if (entry.is_file && !name.empty()) by_name[name].push_back(entry.path);
    if (!entry.is_folder || in_subfolder) continue;
    (HoldsParts(entry.path) ? by_name[name.empty() ? own : name] : subfolders)
        .push_back(entry.path);
  }
  for (const auto& [name, paths] : by_name) {
    TableSample& table = tables.emplace_back();
    table.name = Printable(name);
    table.words = NameWords(name);
    table.paths = paths;
    table.in_subfolder = in_subfolder;
  }
}

// Files of one name and no numbers are copies of a table in several formats, and not its parts.
void DropCopies(TableSample& table, std::vector<std::string>& problems) {
  const auto is_whole = [&](const fs::path& path) {
    return PlainName(path).stem() == absl::AsciiStrToLower(table.name) || IsFolder(path);
  };
  const auto whole = std::ranges::find_if(table.paths, is_whole);
  if (whole == table.paths.end()) return;
  const fs::path& kept = *whole;
  for (const fs::path& path : table.paths) {
    if (path == kept) continue;
    problems.push_back(Printable(path.filename().string()) + ": could be a copy of " +
                       Printable(kept.filename().string()));
  }
  table.paths = std::vector{kept};
}

}  // namespace

int TableSample::Find(std::string_view column) const {
  const auto found = std::ranges::find_if(
      columns, [&](const ColumnSample& own) { return absl::EqualsIgnoreCase(own.name, column); });
  return found == columns.end() ? kNoColumn : static_cast<int>(found - columns.begin());
}

FolderSample SampleFolder(const fs::path& folder) {
  std::vector<TableSample> tables;
  std::vector<fs::path> subfolders;
  ListTables(folder, /*in_subfolder=*/false, tables, subfolders);
  for (const fs::path& subfolder : subfolders) {
    ListTables(subfolder, /*in_subfolder=*/true, tables, subfolders);
  }
  FolderSample sample;
  for (TableSample& table : tables) {
    DropCopies(table, sample.problems);
    if (const absl::Status status = SampleTable(table); status.ok()) {
      sample.tables.push_back(std::move(table));
    } else {
      sample.problems.emplace_back(status.message());
    }
  }
  return sample;
}

}  // namespace cleave
