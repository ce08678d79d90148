#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "arrow/io/interfaces.h"
#include "arrow/util/compression.h"
#include "client/files/arrow_columns.h"
#include "parquet/arrow/writer.h"

namespace cleave {

// A table that a command saves: Parquet, TSV or else CSV by its name, and gzipped for ".gz". It
// appears whole, at Finish, or not at all.
class TableFile {
 public:
  // INVALID_ARGUMENT if it cannot be written.
  static absl::StatusOr<std::unique_ptr<TableFile>> Create(const std::filesystem::path& path);
  ~TableFile();

  // Every call has the same columns, and there is at least one.
  absl::Status Add(const arrow::Result<NamedArrays>& columns) { return Explain(Write(columns)); }
  absl::Status Finish() { return Explain(Publish()); }

 private:
  explicit TableFile(const std::filesystem::path& path);

  arrow::Status Open();
  arrow::Status Write(const arrow::Result<NamedArrays>& columns);
  arrow::Status Publish();
  absl::Status Explain(const arrow::Status& status) const;

  const std::filesystem::path path_;
  const std::filesystem::path staged_;
  const std::string name_;
  bool begun_ = false;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::OutputStream> file_;
  std::unique_ptr<parquet::arrow::FileWriter> parquet_;
};

}  // namespace cleave
