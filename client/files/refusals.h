#pragma once

// Recognises files that could be opened as tables but would give a wrong graph. Each check returns
// INVALID_ARGUMENT with advice, or OK.

#include <filesystem>
#include <set>

#include "absl/status/status.h"

namespace cleave {

// Refuses GraphML, GEXF and GML by their names, and says how to convert them.
absl::Status CheckNotMarkup(const std::filesystem::path& file);

// Refuses a folder whose files are not simply the rows of a table: one that Spark has not finished
// writing, or a Delta Lake, Iceberg or Hudi table, whose files keep deleted rows. For a partition's
// folder, the table above it is checked.
absl::Status CheckPlainParts(const std::set<std::filesystem::path>& folders);

}  // namespace cleave
