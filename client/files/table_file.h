#pragma once

// Writes a single table that a command produces, such as scored pairs or a layout.

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "arrow/io/interfaces.h"
#include "arrow/util/compression.h"
#include "client/files/arrow_columns.h"
#include "client/files/table_target.h"
#include "parquet/arrow/writer.h"

namespace cleave {

// The file's name chooses the format: Parquet, TSV or else CSV, gzipped if it ends in ".gz". It
// appears whole, at Finish, or not at all. In CSV and TSV, text that a spreadsheet would run as a
// formula gets an apostrophe before it. For one thread at a time.
class TableFile {
 public:
  // INVALID_ARGUMENT if it cannot be written, or would replace a user's file.
  static absl::StatusOr<std::unique_ptr<TableFile>> Create(TableTarget target);

  // In Parquet, the columns id, src and dst get this type, as InGivenType takes it.
  void SetIdType(std::string id_type) { id_type_ = std::move(id_type); }
  // Appends rows, or passes on the error of making them. Call it at least once, and always with the
  // same columns.
  absl::Status Add(const arrow::Result<NamedArrays>& columns) { return Explain(Write(columns)); }
  absl::Status Finish();

 private:
  TableFile(TableTarget target, std::unique_ptr<OutputFolder> folder);

  arrow::Status Open();
  arrow::Status Write(const arrow::Result<NamedArrays>& columns);
  arrow::Result<std::shared_ptr<arrow::Array>> AsPlainText(
      const std::shared_ptr<arrow::Array>& column);
  arrow::Status Close();
  absl::Status Explain(const arrow::Status& status) const;

  const TableTarget target_;
  const std::unique_ptr<OutputFolder> folder_;
  const std::string name_;  // In lower case.
  std::string id_type_;
  bool begun_ = false;
  int64_t formulas_ = 0;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::OutputStream> file_;
  std::unique_ptr<parquet::arrow::FileWriter> parquet_;
};

}  // namespace cleave
