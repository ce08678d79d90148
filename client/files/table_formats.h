#pragma once

// The implementations of Table. Only Table::Open and the manifest's sources should need these.

#include <memory>

#include "client/files/input.h"
#include "client/files/table.h"

namespace cleave {

absl::StatusOr<std::unique_ptr<Table>> OpenParquetTable(const Input& input);

// Reads CSV and other delimited text. Arrow cuts the fields. Finding the delimiter and the header
// is Cleave's own, since edge lists have runs of blanks, comments and ids such as "#tag".
absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(const Input& input,
                                                     const TextOptions& options);

// How many lines, such as a spreadsheet's title, lie above the header, which is the first line with
// all of `options.required`. 0 if no line near the top has them.
absl::StatusOr<int64_t> CountTitleLines(const Input& input, const TextOptions& options);

// Wraps a table to add columns that have one value in every row, as a Hive-style partition's
// folders give them. `constants` maps names to values. A column that the table has already is not
// added.
std::unique_ptr<Table> WithConstants(std::unique_ptr<Table> table,
                                     const std::map<std::string, std::string>& constants);

}  // namespace cleave
