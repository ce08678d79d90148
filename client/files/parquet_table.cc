#include <algorithm>
#include <numeric>
#include <utility>

#include "arrow/array.h"
#include "arrow/io/file.h"
#include "arrow/memory_pool.h"
#include "arrow/record_batch.h"
#include "arrow/util/key_value_metadata.h"
#include "client/files/arrow_cells.h"
#include "client/files/table_formats.h"
#include "nlohmann/json.hpp"
#include "parquet/arrow/reader.h"
#include "parquet/arrow/schema.h"
#include "parquet/file_reader.h"
#include "parquet/metadata.h"
#include "parquet/schema.h"

namespace cleave {
namespace {

// Small, since a batch is copied several times on its way into a chunk.
constexpr int64_t kBatchBytes = int64_t{1} << 20;

struct ParquetFile {
  std::unique_ptr<parquet::arrow::FileReader> reader;
  // The types that its writer had, and those that `reader` gives.
  std::shared_ptr<arrow::Schema> written;
  std::shared_ptr<arrow::Schema> stored;
};

arrow::Result<ParquetFile> OpenFile(const Input::File& bytes, bool remote) {
  // Arrow's own allocator holds on to tens of MiB that it has freed.
  arrow::MemoryPool* const pool = arrow::system_memory_pool();
  // Either default would hold a whole row group, or the whole file, in memory.
  parquet::ReaderProperties pages(pool);
  pages.enable_buffered_stream();
  if (remote) pages.set_buffer_size(kBatchBytes);
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches;
  batches.set_pre_buffer(false);
  // As nanoseconds, INT96 times wrap around after the year 2262.
  batches.set_coerce_int96_timestamp_unit(arrow::TimeUnit::SECOND);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(bytes, pages));

  ParquetFile file;
  const std::shared_ptr<parquet::FileMetaData> footer = builder.raw_reader()->metadata();
  const auto& notes = footer->key_value_metadata();
  batches.set_arrow_extensions_enabled(true);
  ARROW_RETURN_NOT_OK(
      parquet::arrow::FromParquetSchema(footer->schema(), batches, notes, &file.written));
  // Values are read in Parquet's own few types. Arrow would otherwise restore its writer's, and
  // then fails on a fixed-size list or a tensor that is null. It has no option for this.
  batches.set_arrow_extensions_enabled(false);
  if (notes != nullptr && notes->Contains("ARROW:schema")) {
    ARROW_RETURN_NOT_OK(
        std::const_pointer_cast<arrow::KeyValueMetadata>(notes)->Delete("ARROW:schema"));
  }
  ARROW_ASSIGN_OR_RAISE(file.reader, builder.memory_pool(pool)->properties(batches)->Build());
  ARROW_RETURN_NOT_OK(file.reader->GetSchema(&file.stored));
  return file;
}

// pandas saves an index of evenly spaced integers as a note, and not as a column.
struct RangeIndex {
  std::string name;
  int64_t start;
  int64_t step;
};

std::optional<RangeIndex> FindRangeIndex(const parquet::FileMetaData& footer) {
  if (footer.key_value_metadata() == nullptr) return std::nullopt;
  try {
    const auto note =
        nlohmann::json::parse(footer.key_value_metadata()->Get("pandas").ValueOr("{}"));
    const nlohmann::json& index = note.at("index_columns").at(0);
    const RangeIndex range = {index.at("name"), index.at("start"), index.at("step")};
    // A file that holds only some of a frame's rows may still have the whole frame's note.
    const __int128 span = static_cast<__int128>(index.at("stop").get<int64_t>()) - range.start;
    if (range.step == 0) return std::nullopt;
    const __int128 rows = (span + range.step + (range.step > 0 ? -1 : 1)) / range.step;
    return rows == footer.num_rows() ? std::optional(range) : std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;  // It has no index, or one that is a column or has no name.
  }
}

class ParquetTable : public Table {
 public:
  ParquetTable(const std::string& name, ParquetFile file)
      : Table(name),
        reader_(std::move(file.reader)),
        stored_columns_(file.stored->num_fields()),
        index_(FindRangeIndex(*reader_->parquet_reader()->metadata())) {
    for (int i = 0; i < stored_columns_; ++i) {
      AddColumn(DescribeField(*file.written->field(i), *file.stored->field(i)->type()));
    }
    if (index_ && Find(index_->name).value_or(0) == kNoColumn) {
      AddColumn({Printable(index_->name), ColumnType::kInteger, "int64"});
    }
  }

  int64_t StatedRows() const override { return reader_->parquet_reader()->metadata()->num_rows(); }

  absl::Status Scan(const std::vector<int>& wanted, const BatchVisitor& visit) override {
    std::vector<int> fields = wanted;
    std::ranges::sort(fields);
    fields.erase(std::ranges::unique(fields).begin(), fields.end());
    for (const int field : fields) {
      if (columns()[field].type == ColumnType::kOther) {
        return BadType(field, "numbers, text or lists of numbers");
      }
    }
    const bool wants_index = std::erase(fields, stored_columns_) > 0;
    CLEAVE_ASSIGN_OR_RETURN(const auto stream, ReadFrom(name(), OpenStream(fields)));
    RowBatch batch;
    batch.columns.resize(columns().size());
    for (int64_t next_row = 1;;) {
      CLEAVE_ASSIGN_OR_RETURN(const auto records, ReadFrom(name(), stream->Next()));
      if (records == nullptr) return absl::OkStatus();
      const int64_t step = RowsAtATime(*records);
      for (int64_t first = 0; first < records->num_rows(); first += step) {
        const auto some = step < records->num_rows() ? records->Slice(first, step) : records;
        batch.row_numbers.resize(some->num_rows());
        std::iota(batch.row_numbers.begin(), batch.row_numbers.end(), next_row);
        next_row += some->num_rows();
        for (int i = 0; i < std::ssize(fields); ++i) {
          CLEAVE_RETURN_IF_ERROR(Fill(*some->column(i), fields[i], batch));
        }
        if (wants_index) FillIndex(batch);
        CLEAVE_RETURN_IF_ERROR(visit(batch));
      }
    }
  }

 private:
  // Sparse vectors take far more space as cells than in the file.
  static int64_t RowsAtATime(const arrow::RecordBatch& records) {
    int64_t items = 0;
    for (const auto& column : records.columns()) items += LongestSparseVector(*column);
    if (items == 0) return records.num_rows();
    return std::max<int64_t>(1, kBatchBytes / (items * int64_t{sizeof(float)}));
  }

  void FillIndex(RowBatch& batch) const {
    std::vector<int64_t>& integers = batch.columns[stored_columns_].integers = batch.row_numbers;
    for (int64_t& value : integers) {
      value = static_cast<int64_t>(index_->start + static_cast<__int128>(value - 1) * index_->step);
    }
  }

  arrow::Result<std::unique_ptr<arrow::RecordBatchReader>> OpenStream(
      const std::vector<int>& fields) {
    const std::shared_ptr<parquet::FileMetaData> file = reader_->parquet_reader()->metadata();
    const parquet::SchemaDescriptor& schema = *file->schema();
    std::vector<int> leaves;
    for (int leaf = 0; leaf < schema.num_columns(); ++leaf) {
      const int field = schema.group_node()->FieldIndex(*schema.GetColumnRoot(leaf));
      if (std::ranges::binary_search(fields, field)) leaves.push_back(leaf);
    }
    std::vector<int> groups(file->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    int64_t values = 0;
    for (const int index : groups) {
      const auto group = file->RowGroup(index);
      for (const int leaf : leaves) values += group->ColumnChunk(leaf)->num_values();
    }
    constexpr int64_t kValueBytes = sizeof(double);
    const int64_t row_bytes =
        kValueBytes * std::max<int64_t>(1, values / std::max(file->num_rows(), 1L));
    reader_->set_batch_size(std::max<int64_t>(1, BatchBytes(leaves.size()) / row_bytes));
    return reader_->GetRecordBatchReader(groups, leaves);
  }

  absl::Status Fill(const arrow::Array& array, int field, RowBatch& batch) const {
    const Column& column = columns()[field];
    Cells& cells = batch.columns[field];
    if (const arrow::Status status = CopyCells(array, column, cells); !status.ok()) {
      return BadInput(name(), ", column ", column.name, ": ", Printable(status.message()));
    }
    if (column.type != ColumnType::kText) return absl::OkStatus();
    for (size_t row = 0; row < cells.ends.size(); ++row) {
      if (IsText(cells.Text(row))) continue;
      return BadCell(batch.row_numbers[row], field, Quoted(cells.Text(row)) + " is not UTF-8 text");
    }
    return absl::OkStatus();
  }

  std::unique_ptr<parquet::arrow::FileReader> reader_;
  int stored_columns_;  // The index, if it is a column, comes after these.
  std::optional<RangeIndex> index_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenParquetTable(const Input& input) {
  const std::string& name = input.name();
  CLEAVE_ASSIGN_OR_RETURN(const Input::File bytes, input.Seekable());
  CLEAVE_ASSIGN_OR_RETURN(ParquetFile file, ReadFrom(name, OpenFile(bytes, input.is_remote())));
  return std::make_unique<ParquetTable>(name, std::move(file));
}

}  // namespace cleave
