#pragma once

// Finds which of a file's columns has which role. A role is a meaning that Cleave knows, such as
// "id", "label", "src" or "weight". The manifest may map it to a column of another name.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/manifest.h"
#include "client/files/table.h"

namespace cleave {

// The index of the column for each role. It is kNoColumn if the file has none, or if the manifest
// gives one value for all rows.
using Roles = std::map<std::string, int>;

// INVALID_ARGUMENT if a required column, or one that the manifest names, is missing.
absl::StatusOr<Roles> FindRoles(const Table& table, const VertexSource& source);
absl::StatusOr<Roles> FindRoles(const Table& table, const EdgeSource& source);

// Whether the column at this index is the row numbers that pandas and R write by default.
bool IsRowIndex(const std::string& name, int column);

// The columns that the manifest says to `ignore`. It is an error if the file lacks one.
absl::StatusOr<std::vector<int>> IgnoredColumns(const Table& table, const TableSource& source);

}  // namespace cleave
