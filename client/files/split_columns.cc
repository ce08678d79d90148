#include "client/files/split_columns.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "client/files/columns.h"
#include "common/columns/columns.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr char kOrdinarySplit[] = "split";

// The 2 of "split2" or "Split_02".
std::optional<uint32_t> SplitNumber(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  std::string_view rest = lower;
  if (!absl::ConsumePrefix(&rest, kOrdinarySplit)) return std::nullopt;
  rest.remove_prefix(std::min(rest.find_first_not_of("_-. "), rest.size()));
  uint32_t number = 0;
  return absl::SimpleAtoi(rest, &number) ? std::optional(number) : std::nullopt;
}

// The cells that name a split, less those that hold something else. A column holds splits unless
// that is negative, so one misspelt cell is reported, and does not make the column a feature.
int64_t SplitNamesLessOthers(const Column& column, const Cells& cells) {
  if (!column.has_text()) return -1;
  int64_t balance = 0;
  for (size_t row = 0; row < cells.ends.size(); ++row) {
    const std::string_view text = cells.Text(row);
    if (!LooksAbsent(text)) balance += ParseSplit(text) ? 1 : -1;
  }
  return balance;
}

// Whether the manifest, or the dataset that is appended to, has another use for the column.
bool IsSpokenFor(const TableSource& source, const std::string& name) {
  const auto is_it = [&](const std::string& other) { return absl::EqualsIgnoreCase(other, name); };
  return HasName(source.ignored, name) || HasName(source.split_columns, name) ||
         (source.feature_columns && HasName(*source.feature_columns, name)) ||
         std::ranges::any_of(source.kinds | std::views::keys, is_it) ||
         std::ranges::any_of(source.column_names | std::views::values, is_it) ||
         std::ranges::any_of(source.stored_columns, is_it, &v1::Column::name);
}

// Adds to the balance of each numbered column, by its number and name.
absl::Status WeighNumberedColumns(Table& table, const TableSource& source,
                                  std::map<std::pair<uint32_t, std::string>, int64_t>& balances) {
  std::vector<int> numbered;
  for (int column = 0; column < std::ssize(table.columns()); ++column) {
    const Column& own = table.columns()[column];
    if (own.has_text() && SplitNumber(own.name) && !IsSpokenFor(source, own.name)) {
      numbered.push_back(column);
    }
  }
  if (numbered.empty()) return absl::OkStatus();
  return table.Scan(numbered, [&](const RowBatch& batch) {
    for (const int column : numbered) {
      const Column& own = table.columns()[column];
      balances[{*SplitNumber(own.name), own.name}] +=
          SplitNamesLessOthers(own, batch.columns[column]);
    }
    return absl::OkStatus();
  });
}

// Whether the manifest gives the split as one column, as masks, or for all rows.
bool StatesOrdinarySplit(const TableSource& source) {
  const auto is_mapped = [&](const char* role) { return source.column_names.contains(role); };
  return source.split || is_mapped(kOrdinarySplit) || std::ranges::any_of(kMaskRoles, is_mapped);
}

absl::StatusOr<bool> HasOrdinarySplit(const TableSource& source) {
  if (StatesOrdinarySplit(source)) return true;
  for (const std::filesystem::path& file : source.files) {
    CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(file));
    CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(*table, source));
    if (roles.at(kOrdinarySplit) != kNoColumn) return true;
  }
  return false;
}

}  // namespace

absl::Status FindSplitColumns(TableSource& source) {
  if (source.split || source.remove) {
    std::ranges::copy(std::exchange(source.split_columns, {}),
                      std::back_inserter(source.spare_splits));
  }
  if (source.remove) return absl::OkStatus();
  std::map<std::pair<uint32_t, std::string>, int64_t> balances;
  for (const std::filesystem::path& file : source.files) {
    CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(file));
    for (const std::string& name : source.split_columns) {
      CLEAVE_RETURN_IF_ERROR(table->Require(name).status());
    }
    CLEAVE_RETURN_IF_ERROR(WeighNumberedColumns(*table, source, balances));
  }
  std::erase_if(balances, [](const auto& column) { return column.second < 0; });
  if (balances.empty()) return absl::OkStatus();
  const bool stated = StatesOrdinarySplit(source) || !source.split_columns.empty();
  std::vector<std::string>& found = stated ? source.spare_splits : source.split_columns;
  CLEAVE_ASSIGN_OR_RETURN(const bool ordinary, HasOrdinarySplit(source));
  if (ordinary && !stated) found.emplace_back(kOrdinarySplit);
  for (const auto& [number, name] : balances | std::views::keys) {
    if (!HasName(found, name)) found.push_back(name);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> PreferSplitColumn(TableSource& source, const std::string& name) {
  if (source.split) return false;
  CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(source.files.front()));
  CLEAVE_ASSIGN_OR_RETURN(const int column, table->Find(name));
  if (column == kNoColumn || !table->columns()[column].has_text()) return false;
  int64_t balance = 0;
  // This runs for every job, so it stops at the first rows that tell.
  const absl::Status scanned = table->Scan({column}, [&](const RowBatch& batch) {
    balance = SplitNamesLessOthers(table->columns()[column], batch.columns[column]);
    return balance == 0 ? absl::OkStatus() : absl::CancelledError();
  });
  if (!absl::IsCancelled(scanned)) CLEAVE_RETURN_IF_ERROR(scanned);
  if (balance < 0 && !HasName(source.split_columns, name)) return false;
  std::erase_if(source.column_names, [&](const auto& mapped) {
    const bool splits = mapped.first == kOrdinarySplit || mapped.first.ends_with("_mask");
    if (splits) source.spare_splits.push_back(mapped.second);
    return splits;
  });
  source.split_columns.insert(source.split_columns.begin(), name);
  return true;
}

absl::StatusOr<std::vector<std::string>> SplitNames(const TableSources& sources) {
  std::vector<std::string> names;
  for (const TableSource* source : sources) {
    for (const std::string& name : source->split_columns) {
      if (!HasName(names, name)) names.push_back(name);
    }
  }
  for (const TableSource* source : sources) {
    if (names.empty() || HasName(names, kOrdinarySplit)) break;
    if (!source->split_columns.empty()) continue;
    CLEAVE_ASSIGN_OR_RETURN(const bool ordinary, HasOrdinarySplit(*source));
    if (ordinary) names.insert(names.begin(), kOrdinarySplit);
  }
  return names;
}

absl::StatusOr<SplitReader> SplitReader::Of(const Table& table, const TableSource& source,
                                            const std::vector<std::string>& names) {
  SplitReader reader;
  for (const std::string& name : names) {
    int column = kNoColumn;
    if (HasName(source.split_columns, name)) {
      CLEAVE_ASSIGN_OR_RETURN(column, table.Find(name));
    }
    // An append replaces the splits that it sends, so it sends only those that the file has.
    if (column == kNoColumn && source.appends) continue;
    reader.names_.push_back(Printable(name));
    reader.columns_.push_back(column);
  }
  reader.sends_names_ = reader.names_.size() > 1 || source.stores_several_splits;
  return reader;
}

absl::Status SplitReader::Read(const RowRun& run, v1::VertexChunk& chunk) const {
  if (names_.empty()) return absl::OkStatus();
  const std::string ordinary = chunk.splits();
  for (size_t i = 0; i < names_.size(); ++i) {
    std::string& splits = i == 0 ? *chunk.mutable_splits() : *chunk.add_more_splits();
    if (columns_[i] != kNoColumn) {
      CLEAVE_RETURN_IF_ERROR(run.Splits(columns_[i], splits));
    } else {
      splits = absl::EqualsIgnoreCase(names_[i], kOrdinarySplit) ? ordinary : "";
      splits.resize(run.rows(), v1::SPLIT_UNSPECIFIED);
    }
    if (sends_names_) chunk.add_split_names(names_[i]);
  }
  return absl::OkStatus();
}

}  // namespace cleave
