#pragma once

// Which of a file's columns mean what.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/manifest.h"
#include "client/files/table.h"

namespace cleave {

// The column that holds "id", "src" and so on. Those that are absent, or that the manifest gives
// for every row, are kNoColumn.
using Roles = std::map<std::string, int>;

absl::StatusOr<Roles> FindRoles(const Table& table, const VertexSource& source);
absl::StatusOr<Roles> FindRoles(const Table& table, const EdgeSource& source);

// The row numbers that pandas and R write unasked.
bool IsRowIndex(const std::string& name, int column);

// Those that the manifest says to `ignore`, which the file must have.
absl::StatusOr<std::vector<int>> IgnoredColumns(const Table& table, const TableSource& source);

}  // namespace cleave
