// ParquetWriter's files, as Arrow's own reader sees them.

#include "client/files/parquet_writer.h"

#include <gtest/gtest.h>

#include <random>

#include "arrow/array/builder_nested.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/io/memory.h"
#include "arrow/table.h"
#include "client/files/arrow_columns.h"
#include "parquet/arrow/reader.h"

namespace cleave {
namespace {

// An id, a list of `width` floats, and lists of floats and of words of any length, even 0.
std::shared_ptr<arrow::RecordBatch> RandomResultRows(int64_t rows, int width,
                                                     std::mt19937& random) {
  arrow::MemoryPool* pool = arrow::default_memory_pool();
  arrow::Int64Builder ids;
  const auto even_values = std::make_shared<arrow::FloatBuilder>();
  const auto ragged_values = std::make_shared<arrow::FloatBuilder>();
  const auto words = std::make_shared<arrow::StringBuilder>();
  arrow::ListBuilder even(pool, even_values);
  arrow::ListBuilder ragged(pool, ragged_values);
  arrow::ListBuilder labels(pool, words);
  arrow::Status status;
  for (int64_t row = 0; row < rows; ++row) {
    status &= ids.Append(random()) & even.Append() & ragged.Append() & labels.Append();
    for (int i = 0; i < width; ++i) status &= even_values->Append(random() / 7.0F);
    for (int i = random() % 3; i > 0; --i) status &= ragged_values->Append(i);
    for (int i = random() % 3; i > 0; --i) status &= words->Append(std::to_string(random() % 5));
  }
  EXPECT_TRUE(status.ok());
  return BatchOf({{"id", *ids.Finish()},
                  {"even", *even.Finish()},
                  {"ragged", *ragged.Finish()},
                  {"labels", *labels.Finish()}});
}

TEST(ParquetWriter, WritesWhatArrowReadsBack) {
  std::mt19937 random(1);
  // From 65 on, the length of a row's run of levels takes two bytes, and from 8193 three.
  for (const int width : {1, 2, 47, 64, 65, 8193}) {
    SCOPED_TRACE(width);
    std::vector<std::shared_ptr<arrow::RecordBatch>> batches;
    for (const int rows : {3, 1, 9, 2, 1, 5}) {
      batches.push_back(RandomResultRows(rows + 1, width, random)->Slice(1));
    }
    const auto file = *arrow::io::BufferOutputStream::Create();
    const auto writer = *ParquetWriter::Open(
        batches[0]->schema(), file,
        parquet::WriterProperties::Builder().max_row_group_length(10)->build());
    for (const auto& batch : batches) ASSERT_TRUE(writer->Write(batch).ok());
    ASSERT_TRUE(writer->Close().ok());

    const auto reader = *parquet::arrow::OpenFile(
        std::make_shared<arrow::io::BufferReader>(*file->Finish()), arrow::default_memory_pool());
    EXPECT_EQ(reader->num_row_groups(), 2);
    const auto read = *reader->ReadTable();
    EXPECT_TRUE(read->Equals(**arrow::Table::FromRecordBatches(batches))) << read->ToString();
  }
}

}  // namespace
}  // namespace cleave
