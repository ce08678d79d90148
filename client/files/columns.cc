#include "client/files/columns.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/files/text.h"
#include "common/status.h"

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
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> ignored, IgnoredColumns(table, source));
  for (const std::string& role : optional) {
    if (roles.contains(role)) continue;
    CLEAVE_ASSIGN_OR_RETURN(const int column, table.Find(role));
    const bool taken = holder(column) != roles.end() || std::ranges::count(ignored, column) > 0;
    roles[role] = taken ? kNoColumn : column;
  }
  for (const char* mask : kMaskRoles) {
    if (roles.contains(mask)) roles["split"] = kNoColumn;
    if (source.split) roles.erase(mask);
  }
  if (source.split) roles["split"] = kNoColumn;
  return roles;
}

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

absl::StatusOr<std::vector<int>> IgnoredColumns(const Table& table, const TableSource& source) {
  std::vector<int> columns;
  for (const std::string& name : source.ignored) {
    CLEAVE_ASSIGN_OR_RETURN(columns.emplace_back(),
                            table.Require(name, " 'ignore' in dataset.yaml names it."));
  }
  return columns;
}

}  // namespace cleave
