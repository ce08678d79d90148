#include "client/files/parquet_writer.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/memory/memory.h"
#include "arrow/array.h"
#include "arrow/extension_type.h"
#include "common/rpc/bytes.h"
#include "parquet/arrow/schema.h"
#include "parquet/column_page.h"
#include "parquet/column_writer.h"
#include "parquet/exception.h"
#include "parquet/file_writer.h"

namespace cleave {
namespace {

// Definition levels count the optional or repeated fields that are present on the way to a value.
constexpr int16_t kFlatValueLevel = 1;
constexpr int16_t kEmptyListLevel = 1;
constexpr int16_t kListElementLevel = 3;
// Repetition levels.
constexpr int16_t kStartsRow = 0;
constexpr int16_t kContinuesList = 1;

// The length of each list, if they are of floats and all equally long. Otherwise 0.
int32_t FloatListWidth(const arrow::Array& column) {
  if (column.type_id() != arrow::Type::LIST) return 0;
  const auto& lists = static_cast<const arrow::ListArray&>(column);
  if (lists.value_type()->id() != arrow::Type::FLOAT) return 0;
  for (int64_t row = 1; row < lists.length(); ++row) {
    if (lists.value_length(row) != lists.value_length(0)) return 0;
  }
  return lists.value_length(0);
}

// `count` times the same level, in Parquet's run-length encoding.
std::string LevelRun(int16_t level, int32_t count) {
  if (count == 0) return "";
  std::array<uint8_t, 2 * sizeof(count)> header = {};
  uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(
      static_cast<uint32_t>(count) << 1, header.data());
  return std::string(header.data(), end) + static_cast<char>(level);
}

// Levels are preceded by their size in bytes.
void AppendLevelRuns(const std::string& runs, int64_t times, std::string& page) {
  page += AsBytes(std::array{static_cast<uint32_t>(runs.size() * times)});
  for (int64_t i = 0; i < times; ++i) page += runs;
}

// `page` is a buffer to reuse.
void WriteFloatLists(const arrow::ListArray& lists, parquet::PageWriter& pages, std::string& page) {
  const int32_t width = lists.value_length(0);
  const auto count = static_cast<int32_t>(lists.length() * width);
  const float* values = static_cast<const arrow::FloatArray&>(*lists.values()).raw_values();
  page.clear();
  AppendLevelRuns(LevelRun(kStartsRow, 1) + LevelRun(kContinuesList, width - 1), lists.length(),
                  page);
  AppendLevelRuns(LevelRun(kListElementLevel, count), 1, page);
  page += AsBytes(std::span(values + lists.value_offset(0), count));
  pages.WriteDataPage(parquet::DataPageV1(std::make_shared<arrow::Buffer>(page), count,
                                          parquet::Encoding::PLAIN, parquet::Encoding::RLE,
                                          parquet::Encoding::RLE, std::ssize(page)));
}

arrow::Status WriteAnyLists(const arrow::ListArray& lists, parquet::ColumnWriter& writer,
                            parquet::ArrowWriteContext& context) {
  std::vector<int16_t> definitions;
  std::vector<int16_t> repetitions;
  for (int64_t row = 0; row < lists.length(); ++row) {
    const int32_t length = lists.value_length(row);
    definitions.resize(definitions.size() + std::max(length, 1),
                       length == 0 ? kEmptyListLevel : kListElementLevel);
    repetitions.push_back(kStartsRow);
    repetitions.resize(definitions.size(), kContinuesList);
  }
  ARROW_ASSIGN_OR_RAISE(const auto values, lists.Flatten());
  return writer.WriteArrow(definitions.data(), repetitions.data(), std::ssize(definitions), *values,
                           &context, /*leaf_field_nullable=*/true);
}

arrow::Status WriteAnyColumn(const arrow::Array& column, parquet::ColumnWriter& writer,
                             parquet::ArrowWriteContext& context) {
  if (column.type_id() == arrow::Type::LIST) {
    return WriteAnyLists(static_cast<const arrow::ListArray&>(column), writer, context);
  }
  const arrow::Array& values = column.type_id() == arrow::Type::EXTENSION
                                   ? *static_cast<const arrow::ExtensionArray&>(column).storage()
                                   : column;
  const std::vector definitions(values.length(), kFlatValueLevel);
  return writer.WriteArrow(definitions.data(), nullptr, values.length(), values, &context,
                           /*leaf_field_nullable=*/true);
}

}  // namespace

arrow::Result<std::unique_ptr<ParquetWriter>> ParquetWriter::Open(
    std::shared_ptr<arrow::Schema> schema, std::shared_ptr<arrow::io::OutputStream> file,
    std::shared_ptr<parquet::WriterProperties> properties) {
  auto writer = absl::WrapUnique(new ParquetWriter());
  ARROW_RETURN_NOT_OK(
      parquet::arrow::ToParquetSchema(schema.get(), *properties, &writer->descriptor_));
  ARROW_RETURN_NOT_OK(file->Write(parquet::kParquetMagic, sizeof(parquet::kParquetMagic)));
  writer->metadata_ = parquet::FileMetaDataBuilder::Make(writer->descriptor_.get(), properties);
  writer->schema_ = std::move(schema);
  writer->file_ = std::move(file);
  writer->properties_ = std::move(properties);
  return writer;
}

arrow::Status ParquetWriter::Write(std::shared_ptr<arrow::RecordBatch> batch) {
  if (batch->num_rows() == 0) return arrow::Status::OK();
  held_rows_ += batch->num_rows();
  held_.push_back(std::move(batch));
  return held_rows_ < properties_->max_row_group_length() ? arrow::Status::OK() : BeginRowGroup();
}

arrow::Status ParquetWriter::Close() {
  if (!held_.empty()) ARROW_RETURN_NOT_OK(BeginRowGroup());
  ARROW_RETURN_NOT_OK(AwaitRowGroup());
  PARQUET_CATCH_NOT_OK(parquet::WriteFileMetaData(*metadata_->Finish(), file_.get()));
  return arrow::Status::OK();
}

arrow::Status ParquetWriter::BeginRowGroup() {
  ARROW_RETURN_NOT_OK(AwaitRowGroup());
  writing_ = std::async(std::launch::async, &ParquetWriter::WriteRowGroup, this,
                        std::exchange(held_, {}), std::exchange(held_rows_, 0));
  return arrow::Status::OK();
}

arrow::Status ParquetWriter::WriteRowGroup(const arrow::RecordBatchVector& batches, int64_t rows) {
  BEGIN_PARQUET_CATCH_EXCEPTIONS
  parquet::RowGroupMetaDataBuilder& group = *metadata_->AppendRowGroup();
  group.set_num_rows(rows);
  ARROW_ASSIGN_OR_RAISE(const int64_t start, file_->Tell());
  for (int column = 0; column < schema_->num_fields(); ++column) {
    ARROW_RETURN_NOT_OK(WriteColumn(batches, column, *group.NextColumnChunk()));
  }
  ARROW_ASSIGN_OR_RAISE(const int64_t end, file_->Tell());
  group.Finish(end - start);
  return arrow::Status::OK();
  END_PARQUET_CATCH_EXCEPTIONS
}

arrow::Status ParquetWriter::WriteColumn(const arrow::RecordBatchVector& batches, int column,
                                         parquet::ColumnChunkMetaDataBuilder& metadata) {
  arrow::MemoryPool* const pool = properties_->memory_pool();
  auto pages =
      parquet::PageWriter::Open(file_, parquet::Compression::UNCOMPRESSED, &metadata,
                                /*row_group_ordinal=*/-1, /*column_chunk_ordinal=*/-1, pool);
  const auto has_float_lists = [&](const auto& batch) {
    return FloatListWidth(*batch->column(column)) > 0;
  };
  if (std::ranges::all_of(batches, has_float_lists)) {
    for (const auto& batch : batches) {
      WriteFloatLists(static_cast<const arrow::ListArray&>(*batch->column(column)), *pages, page_);
    }
    pages->Close(/*has_dictionary=*/false, /*fallback=*/false);
    return arrow::Status::OK();
  }
  const auto writer = parquet::ColumnWriter::Make(&metadata, std::move(pages), properties_.get());
  const auto arrow_properties = parquet::default_arrow_writer_properties();
  parquet::ArrowWriteContext context(pool, arrow_properties.get());
  for (const auto& batch : batches) {
    ARROW_RETURN_NOT_OK(WriteAnyColumn(*batch->column(column), *writer, context));
  }
  writer->Close();
  return arrow::Status::OK();
}

}  // namespace cleave
