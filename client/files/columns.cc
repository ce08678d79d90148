#include "client/files/columns.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/files/text.h"
#include "common/columns/columns.h"
#include "common/status.h"

namespace cleave {
namespace {

auto HolderOf(const Roles& roles, int column) {
  return std::ranges::find(roles, column, &Roles::value_type::second);
}

absl::Status AddRequiredRoles(const Table& table, const TableSource& source, Roles& roles) {
  for (const std::string& role : source.RequiredRoles()) {
    if (roles.contains(role)) continue;
    std::string advice = absl::StrCat(
        " If it has another name, say so in dataset.yaml: 'columns: {", role, ": NAME}'.");
    if (role == "time") advice += " Labels without times go in a file under 'nodes'.";
    if (!source.references.empty()) advice += " If the rows have no ids, say 'generate_ids: true'.";
    CLEAVE_ASSIGN_OR_RETURN(const int column, table.Require(role, advice));
    if (const auto holder = HolderOf(roles, column); holder != roles.end()) {
      return BadInput(table.name(), ": column '", role, "' is mapped to ", holder->first,
                      ", so 'columns' must also name one for ", role);
    }
    roles[role] = column;
  }
  return absl::OkStatus();
}

// A key may also be the id, in a table that adds a row to some of another table's.
absl::Status AddKeyRoles(const Table& table, const TableSource& source, Roles& roles) {
  for (const auto& [name, key] : source.references) {
    CLEAVE_ASSIGN_OR_RETURN(roles[KeyRole(name)],
                            key.inherited || source.remove
                                ? table.Find(name)
                                : table.Require(name, " 'references' in dataset.yaml names it."));
  }
  return absl::OkStatus();
}

// The column that is a vertex table's time if the manifest maps none.
absl::StatusOr<int> UsualTimeColumn(const Table& table, const TableSource& source) {
  if (!source.time_from.empty()) return kNoColumn;
  if (!source.appends) return MayBeTime(source, "time") ? table.Find("time") : kNoColumn;
  // An append's files are read as the dataset's were.
  const v1::Column* stored = source.StoredTime();
  if (stored == nullptr) return kNoColumn;
  CLEAVE_ASSIGN_OR_RETURN(const int column, table.Find(stored->name()));
  const bool is_feature = ColumnIndex(source.stored_columns).Find("time") != nullptr;
  return column != kNoColumn || is_feature ? column : table.Find("time");
}

absl::Status AddOptionalRoles(const Table& table, const TableSource& source, Roles& roles) {
  std::vector<std::string> optional = {"label", "split", "time"};
  if (source.of_edges) optional.insert(optional.end(), {"id", "type", "weight"});
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> ignored, IgnoredColumns(table, source));
  for (const std::string& role : optional) {
    if (roles.contains(role)) continue;
    CLEAVE_ASSIGN_OR_RETURN(const int column, role == "time" && !source.of_edges
                                                  ? UsualTimeColumn(table, source)
                                                  : table.Find(role));
    // A weight or a time that is to be predicted must not reach the model as well.
    const bool predicted = role != "label" && HasName(source.value_columns, role);
    const bool taken = predicted || HolderOf(roles, column) != roles.end() ||
                       std::ranges::count(ignored, column) > 0 ||
                       HasName(source.unstored_roles, role);
    roles[role] = taken ? kNoColumn : column;
  }
  return absl::OkStatus();
}

// Whether a column without a role is a feature only if the manifest says so.
bool IsBookkeeping(const Table& table, const TableSource& source, int column) {
  const std::string& name = table.columns()[column].name;
  if (IsRowIndex(name, column) || HasName({"label", "split"}, name) ||
      HasName(source.split_columns, name) || HasName(source.spare_splits, name)) {
    return true;
  }
  if (!source.of_edges || source.KindOf(name)) return false;
  // A type that the manifest overrides, a type as Neo4j's exports call it, and PyG's masks.
  static const std::vector<std::string> known = {"type",       "relationshipType", ":TYPE",
                                                 "_type",      "train_mask",       "val_mask",
                                                 "valid_mask", "test_mask"};
  return HasName(known, name) || HasName(source.unstored_roles, name) ||
         IsPlaceholder(source, name) || !table.Find(name).ok();
}

}  // namespace

bool HasName(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::any_of(
      names, [name](const std::string& other) { return absl::EqualsIgnoreCase(other, name); });
}

bool MayBeTime(const TableSource& source, std::string_view name) {
  return source.KindOf(name).value_or(v1::Column::KIND_TIMESTAMP) == v1::Column::KIND_TIMESTAMP;
}

bool IsRowIndex(const std::string& name, int column) {
  return (name.empty() && column == 0) || absl::StartsWithIgnoreCase(name, "Unnamed: 0") ||
         name.starts_with("__index_level_");
}

bool IsPlaceholder(const TableSource& source, const std::string& name) {
  return name.find_first_not_of("_-.?") == std::string::npos || name.starts_with("Unnamed: ") ||
         (!source.text.columns.empty() && HasName({"unused", "ignore", "ignored", "skip"}, name));
}

absl::StatusOr<Roles> FindRoles(const Table& table, const TableSource& source) {
  Roles roles;
  for (const auto& [role, name] : source.column_names) {
    CLEAVE_ASSIGN_OR_RETURN(roles[role], table.Require(name));
  }
  CLEAVE_RETURN_IF_ERROR(AddRequiredRoles(table, source, roles));
  if (source.generates_ids) roles["id"] = kNoColumn;
  CLEAVE_RETURN_IF_ERROR(AddKeyRoles(table, source, roles));
  CLEAVE_RETURN_IF_ERROR(AddOptionalRoles(table, source, roles));
  for (const char* mask : kMaskRoles) {
    if (roles.contains(mask)) roles["split"] = kNoColumn;
    if (source.split) roles.erase(mask);
  }
  if (source.split || !source.split_columns.empty()) roles["split"] = kNoColumn;
  if (source.of_edges && !source.type.empty()) roles["type"] = kNoColumn;
  return roles;
}

std::vector<int> ColumnsWithRoles(const Roles& roles) {
  std::vector<int> columns;
  for (const auto& [role, column] : roles) {
    if (column != kNoColumn) columns.push_back(column);
  }
  return columns;
}

absl::StatusOr<std::vector<int>> FeatureCandidates(const Table& table, const TableSource& source) {
  std::vector<int> columns;
  for (const auto& [name, kind] : source.kinds)
    CLEAVE_RETURN_IF_ERROR(table.Require(name).status());
  if (source.feature_columns) {
    for (const std::string& name : *source.feature_columns) {
      CLEAVE_ASSIGN_OR_RETURN(columns.emplace_back(), table.Require(name));
    }
    return columns;
  }
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> ignored, IgnoredColumns(table, source));
  std::set<int> taken(ignored.begin(), ignored.end());
  for (const auto& [role, column] : roles) taken.insert(column);
  for (const std::string& name : source.value_columns) {
    CLEAVE_ASSIGN_OR_RETURN(const int column, table.Require(name));
    taken.insert(column);
  }
  for (int column = 0; column < std::ssize(table.columns()); ++column) {
    if (!taken.contains(column) && !IsBookkeeping(table, source, column)) columns.push_back(column);
  }
  return columns;
}

absl::StatusOr<std::vector<int>> IgnoredColumns(const Table& table, const TableSource& source) {
  std::vector<int> columns;
  for (const std::string& name : source.ignored) {
    CLEAVE_ASSIGN_OR_RETURN(columns.emplace_back(),
                            table.Require(name, " 'ignore' in dataset.yaml names it."));
  }
  return columns;
}

}  // namespace cleave
