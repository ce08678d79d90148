#pragma once

// Finds which of a file's columns has which role. A role is a meaning that Cleave knows, such as
// "id", "label", "src" or "weight". The manifest may map it to a column of another name.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/manifest.h"
#include "client/files/table.h"

namespace cleave {

// The index of the column for each role. It is kNoColumn if the file has none, or if the manifest
// gives one value for all rows.
using Roles = std::map<std::string, int>;

// The role of a column that is a foreign key.
inline constexpr std::string_view kKeyRolePrefix = "key ";
inline std::string KeyRole(const std::string& column) {
  return std::string(kKeyRolePrefix) + column;
}

// Whether the manifest's `kinds` lets this column of a vertex table be its time.
bool MayBeTime(const TableSource& source, std::string_view name);

// INVALID_ARGUMENT if a required column, or one that the manifest names, is missing.
absl::StatusOr<Roles> FindRoles(const Table& table, const TableSource& source);

// The indices of the columns that have a role.
std::vector<int> ColumnsWithRoles(const Roles& roles);

// The columns that the manifest lists as features, or else those that have no other use and are not
// ignored.
absl::StatusOr<std::vector<int>> FeatureCandidates(const Table& table, const TableSource& source);

// Whether `names` has `name`, in any case.
bool HasName(const std::vector<std::string>& names, std::string_view name);

// Whether the column at this index is the row numbers that pandas and R write by default.
bool IsRowIndex(const std::string& name, int column);

// Whether a name only holds a column's place, as "_" does in the manifest's list of columns.
bool IsPlaceholder(const TableSource& source, const std::string& name);

// The columns that the manifest says to `ignore`. It is an error if the file lacks one.
absl::StatusOr<std::vector<int>> IgnoredColumns(const Table& table, const TableSource& source);

}  // namespace cleave
