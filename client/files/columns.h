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

// The feature columns of one vertex type, for those of its `sources` that do not choose their own:
// "features", or else every numeric column that has no role.
//
// A text column is numeric if no fewer of its cells look like numbers than like words. So one bad
// cell gives an error when it is read, and does not cost the user a feature unnoticed.
absl::StatusOr<std::vector<std::string>> FindFeatureColumns(
    const std::vector<const VertexSource*>& sources);

}  // namespace cleave
