#pragma once

// The formats that Table::Open chooses between.

#include <memory>

#include "client/files/input.h"
#include "client/files/table.h"

namespace cleave {

absl::StatusOr<std::unique_ptr<Table>> OpenParquetTable(const Input& input);

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(const Input& input,
                                                     const TextOptions& options);

// The lines above the first that has the `required` names; 0 if none near the top has them.
absl::StatusOr<int64_t> CountTitleLines(const Input& input, const TextOptions& options);

// Adds columns that have one value in every row, unless the table has them.
std::unique_ptr<Table> WithConstants(std::unique_ptr<Table> table,
                                     const std::map<std::string, std::string>& constants);

}  // namespace cleave
