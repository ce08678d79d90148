#pragma once

// Writes the tables of a job's results, whose bulk is lists of floats that are all equally long.
//
// Parquet gives every element of a list a repetition level and a definition level. Arrow's
// FileWriter computes, counts and encodes those one by one, which costs ten times what copying the
// floats does. Here such a column's levels are written directly, as two runs for each row. The file
// has the same schema, and all other columns go through Parquet's own ColumnWriter.

#include <cstdint>
#include <future>
#include <memory>
#include <string>

#include "arrow/io/interfaces.h"
#include "arrow/record_batch.h"
#include "parquet/metadata.h"
#include "parquet/properties.h"

namespace cleave {

// A column is flat, or a list of flat values, and has no nulls. Nothing is compressed. For one
// thread at a time.
class ParquetWriter {
 public:
  // A row group is held in memory until it has the properties' max_row_group_length, and may exceed
  // that by one batch. Another thread then writes it while the next one fills, so nothing else may
  // use `file` before Close.
  static arrow::Result<std::unique_ptr<ParquetWriter>> Open(
      std::shared_ptr<arrow::Schema> schema, std::shared_ptr<arrow::io::OutputStream> file,
      std::shared_ptr<parquet::WriterProperties> properties);

  const arrow::Schema& schema() const { return *schema_; }
  // `batch` must have that schema.
  arrow::Status Write(std::shared_ptr<arrow::RecordBatch> batch);
  // Ends the table, and leaves the file open.
  arrow::Status Close();

 private:
  ParquetWriter() = default;

  arrow::Status AwaitRowGroup() { return writing_.valid() ? writing_.get() : arrow::Status::OK(); }
  arrow::Status BeginRowGroup();
  arrow::Status WriteRowGroup(const arrow::RecordBatchVector& batches, int64_t rows);
  arrow::Status WriteColumn(const arrow::RecordBatchVector& batches, int column,
                            parquet::ColumnChunkMetaDataBuilder& metadata);

  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::io::OutputStream> file_;
  std::shared_ptr<parquet::WriterProperties> properties_;
  std::shared_ptr<parquet::SchemaDescriptor> descriptor_;
  std::unique_ptr<parquet::FileMetaDataBuilder> metadata_;
  arrow::RecordBatchVector held_;
  int64_t held_rows_ = 0;
  std::string page_;
  std::future<arrow::Status> writing_;  // Last, since its thread uses the rest.
};

}  // namespace cleave
