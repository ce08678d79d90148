#include "client/files/layout_file.h"

#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "arrow/csv/writer.h"
#include "arrow/io/compressed.h"
#include "arrow/io/file.h"
#include "arrow/memory_pool.h"
#include "arrow/record_batch.h"
#include "arrow/util/compression.h"
#include "client/files/arrow_columns.h"
#include "parquet/arrow/writer.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

class StagedFile final : public LayoutFile {
 public:
  StagedFile(const fs::path& path, v1::LayoutExport kind)
      : path_(path),
        staged_(path.parent_path() / absl::StrCat(".partial-", getpid())),
        name_(absl::AsciiStrToLower(path.filename().string())),
        kind_(kind) {}

  ~StagedFile() override {
    parquet_.reset();
    std::error_code ignored;
    fs::remove(staged_, ignored);
  }

  arrow::Status Open() {
    ARROW_ASSIGN_OR_RAISE(file_, arrow::io::FileOutputStream::Open(staged_.string()));
    if (!name_.ends_with(".gz")) return arrow::Status::OK();
    ARROW_ASSIGN_OR_RAISE(codec_, arrow::util::Codec::Create(arrow::Compression::GZIP));
    ARROW_ASSIGN_OR_RAISE(file_, arrow::io::CompressedOutputStream::Make(codec_.get(), file_));
    return arrow::Status::OK();
  }

  absl::Status Add(const v1::LayoutRows& rows) override { return Explain(Write(rows)); }
  absl::Status Finish() override { return Explain(Publish()); }

 private:
  absl::Status Explain(const arrow::Status& status) const {
    if (status.ok()) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat("cannot write ", path_.string(), ": ", status.message()));
  }

  arrow::Result<std::shared_ptr<arrow::RecordBatch>> ToBatch(const v1::LayoutRows& rows) const {
    const auto count = static_cast<int64_t>(rows.values().size() / sizeof(int32_t));
    const bool edges = kind_ == v1::LAYOUT_EXPORT_EDGE_PARTS;
    arrow::ArrayVector columns;
    arrow::FieldVector fields;
    const auto add = [&](const char* name, const std::shared_ptr<arrow::Array>& column) {
      columns.push_back(column);
      fields.push_back(arrow::field(name, column->type()));
    };
    if (edges) {
      ARROW_ASSIGN_OR_RAISE(const auto sources, IdArray(rows.sources(), count));
      add("src", sources);
    }
    ARROW_ASSIGN_OR_RAISE(const auto ids, IdArray(rows.ids(), count));
    add(edges ? "dst" : "id", ids);
    add(kind_ == v1::LAYOUT_EXPORT_POSITIONS ? "position" : "part",
        std::make_shared<arrow::Int32Array>(count, arrow::Buffer::FromString(rows.values())));
    return arrow::RecordBatch::Make(arrow::schema(fields), count, columns);
  }

  arrow::Status Write(const v1::LayoutRows& rows) {
    ARROW_ASSIGN_OR_RAISE(const auto batch, ToBatch(rows));
    const bool first = !std::exchange(begun_, true);
    if (name_.ends_with(".parquet")) {
      if (first) {
        ARROW_ASSIGN_OR_RAISE(parquet_, parquet::arrow::FileWriter::Open(
                                            *batch->schema(), arrow::system_memory_pool(), file_));
      }
      return parquet_->WriteRecordBatch(*batch);
    }
    arrow::csv::WriteOptions options;
    options.delimiter = absl::StripSuffix(name_, ".gz").ends_with(".tsv") ? '\t' : ',';
    options.include_header = first;
    options.quoting_header = arrow::csv::QuotingStyle::None;
    return arrow::csv::WriteCSV(*batch, options, file_.get());
  }

  arrow::Status Publish() {
    if (!begun_) return arrow::Status::Invalid("the server sent no rows");
    if (parquet_ != nullptr) ARROW_RETURN_NOT_OK(parquet_->Close());
    ARROW_RETURN_NOT_OK(file_->Close());
    std::error_code error;
    fs::rename(staged_, path_, error);
    return error ? arrow::Status::IOError(error.message()) : arrow::Status::OK();
  }

  const fs::path path_;
  const fs::path staged_;
  const std::string name_;
  const v1::LayoutExport kind_;
  bool begun_ = false;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::OutputStream> file_;
  std::unique_ptr<parquet::arrow::FileWriter> parquet_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LayoutFile>> LayoutFile::Create(const fs::path& path,
                                                               v1::LayoutExport kind) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error || !target.has_filename() ||
      (fs::exists(target, error) && !fs::is_regular_file(target, error))) {
    return BadInput("cannot write ", path.string(), ": it is not a plain file");
  }
  fs::create_directories(target.parent_path(), error);
  auto file = std::make_unique<StagedFile>(target, kind);
  if (const arrow::Status opened = file->Open(); !opened.ok()) {
    return BadInput("cannot write ", path.string(), ": ",
                    opened.detail() ? opened.detail()->ToString() : opened.message());
  }
  return file;
}

}  // namespace cleave
