#include "client/files/columns.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/files/text.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

absl::StatusOr<Roles> FindRoles(const Table& table, const TableSource& source,
                                std::initializer_list<std::string> required,
                                std::initializer_list<std::string> optional) {
  Roles roles;
  for (const auto& [role, name] : source.column_names) {
    CLEAVE_ASSIGN_OR_RETURN(roles[role], table.Require(name));
  }
  const auto holder = [&](int column) {
    return std::ranges::find(roles, column, &Roles::value_type::second);
  };
  for (const std::string& role : required) {
    if (roles.contains(role)) continue;
    const std::string advice = absl::StrCat(
        " If it has another name, say so in dataset.yaml: 'columns: {", role, ": NAME}'.");
    CLEAVE_ASSIGN_OR_RETURN(const int column, table.Require(role, advice));
    if (holder(column) != roles.end()) {
      return BadInput(table.name(), ": column '", role, "' is mapped to ", holder(column)->first,
                      ", so 'columns' must also name one for ", role);
    }
    roles[role] = column;
  }
  for (const std::string& role : optional) {
    if (roles.contains(role)) continue;
    CLEAVE_ASSIGN_OR_RETURN(const int column, table.Find(role));
    const bool taken = holder(column) != roles.end();
    roles[role] = taken ? kNoColumn : column;
  }
  for (const char* mask : kMaskRoles) {
    if (roles.contains(mask)) roles["split"] = kNoColumn;
    if (source.split) roles.erase(mask);
  }
  if (source.split) roles["split"] = kNoColumn;
  return roles;
}

// What a column's cells look like, over every file of a vertex type.
struct Tally {
  std::string name;
  int64_t numbers = 0;
  int64_t words = 0;
};

class FeatureSurvey {
 public:
  absl::Status Add(Table& table, const VertexSource& source) {
    CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
    std::set<int> taken;
    for (const auto& [role, column] : roles) taken.insert(column);
    for (const std::string& name : source.value_columns) {
      CLEAVE_ASSIGN_OR_RETURN(const int column, table.Require(name));
      taken.insert(column);
    }
    // A later file may order its columns, and spell them, another way.
    std::map<int, size_t> tally_of;
    for (size_t i = 0; i < tallies_.size(); ++i) {
      CLEAVE_ASSIGN_OR_RETURN(const int column, table.Find(tallies_[i].name));
      if (column != kNoColumn) tally_of[column] = i;
    }
    std::vector<int> untyped;
    for (int column = 0; column < std::ssize(table.columns()); ++column) {
      const auto& [name, type, type_name] = table.columns()[column];
      if (taken.contains(column) || IsRowIndex(name, column)) continue;
      if (absl::EqualsIgnoreCase(name, "label") || absl::EqualsIgnoreCase(name, "split")) continue;
      if (!name.empty() && tally_of.emplace(column, tallies_.size()).second) {
        tallies_.push_back({name});
      }
      if (type == ColumnType::kUntyped) untyped.push_back(column);
      if (!name.empty() && (type == ColumnType::kInteger || type == ColumnType::kReal)) {
        ++tallies_[tally_of[column]].numbers;
      }
    }
    if (untyped.empty()) return absl::OkStatus();
    return table.Scan(untyped, [&](const RowBatch& batch) {
      for (const int column : untyped) {
        const Cells& cells = batch.columns[column];
        const auto tally = tally_of.find(column);
        if (tally != tally_of.end()) {
          Count(cells, tallies_[tally->second]);
        } else if (!cells.text.empty()) {
          const size_t row = std::ranges::upper_bound(cells.ends, 0U) - cells.ends.begin();
          return table.BadCell(batch.row_numbers[row], column,
                               "has a value, but the header gives the column no name");
        }
      }
      return absl::OkStatus();
    });
  }

  std::vector<std::string> NumericColumns() const {
    std::vector<std::string> names;
    for (const Tally& tally : tallies_) {
      if (tally.numbers > 0 && tally.numbers >= tally.words) names.push_back(tally.name);
    }
    return names;
  }

 private:
  static void Count(const Cells& cells, Tally& tally) {
    for (size_t row = 0; row < cells.ends.size(); ++row) {
      const std::string_view text = cells.Text(row);
      const bool digit_first = !text.empty() && absl::ascii_isdigit(text[0]);
      if (!digit_first && LooksAbsent(text)) continue;
      ++(LooksLikeNumber(text) ? tally.numbers : tally.words);
    }
  }

  std::vector<Tally> tallies_;
};

}  // namespace

bool IsRowIndex(const std::string& name, int column) {
  return (name.empty() && column == 0) || absl::StartsWithIgnoreCase(name, "Unnamed: 0") ||
         name.starts_with("__index_level_");
}

absl::StatusOr<Roles> FindRoles(const Table& table, const VertexSource& source) {
  return FindRoles(table, source, {"id"}, {"label", "split"});
}

absl::StatusOr<Roles> FindRoles(const Table& table, const EdgeSource& source) {
  CLEAVE_ASSIGN_OR_RETURN(
      Roles roles, FindRoles(table, source, {"src", "dst"}, {"type", "weight", "time", "split"}));
  if (!source.type.empty()) roles["type"] = kNoColumn;
  return roles;
}

absl::StatusOr<std::vector<std::string>> FindFeatureColumns(
    const std::vector<const VertexSource*>& sources) {
  FeatureSurvey survey;
  for (const VertexSource* source : sources) {
    if (source->remove || source->feature_columns || !source->feature_file.empty()) continue;
    for (const std::filesystem::path& file : source->files) {
      CLEAVE_ASSIGN_OR_RETURN(const auto table, source->Open(file));
      CLEAVE_ASSIGN_OR_RETURN(const int list, table->Find("features"));
      if (list != kNoColumn) return std::vector<std::string>{"features"};
      CLEAVE_RETURN_IF_ERROR(survey.Add(*table, *source));
    }
  }
  return survey.NumericColumns();
}

}  // namespace cleave
