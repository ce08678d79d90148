#pragma once

// The formats that Table::Open chooses between. `name` is the file as messages show it.

#include <memory>
#include <string>
#include <vector>

#include "arrow/io/interfaces.h"
#include "arrow/result.h"
#include "client/files/table.h"
#include "client/files/text.h"
#include "common/rpc/status.h"

namespace cleave {

absl::StatusOr<std::unique_ptr<Table>> OpenParquetTable(
    const std::string& name, const std::shared_ptr<arrow::io::RandomAccessFile>& file);

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(const std::string& name,
                                                     std::shared_ptr<arrow::io::InputStream> stream,
                                                     const std::vector<std::string>& column_names);

// The value of an Arrow call that reads the file `name`.
template <typename T>
absl::StatusOr<T> ReadFrom(std::string_view name, arrow::Result<T> result) {
  if (result.ok()) return std::move(result).ValueUnsafe();
  return BadInput(name, ": cannot be read: ", Printable(result.status().message()));
}

}  // namespace cleave
