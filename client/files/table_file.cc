#include "client/files/table_file.h"

#include <unistd.h>

#include "absl/memory/memory.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "arrow/csv/writer.h"
#include "arrow/io/compressed.h"
#include "arrow/io/file.h"
#include "arrow/memory_pool.h"

namespace cleave {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<TableFile>> TableFile::Create(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error || !target.has_filename() ||
      (fs::exists(target, error) && !fs::is_regular_file(target, error))) {
    return BadInput("cannot write ", path.string(), ": it is not a plain file");
  }
  fs::create_directories(target.parent_path(), error);
  auto file = absl::WrapUnique(new TableFile(target));
  if (const arrow::Status opened = file->Open(); !opened.ok()) {
    return BadInput("cannot write ", path.string(), ": ",
                    opened.detail() ? opened.detail()->ToString() : opened.message());
  }
  return file;
}

TableFile::TableFile(const fs::path& path)
    : path_(path),
      staged_(path.parent_path() / absl::StrCat(".partial-", getpid())),
      name_(absl::AsciiStrToLower(path.filename().string())) {}

TableFile::~TableFile() {
  parquet_.reset();
  std::error_code ignored;
  fs::remove(staged_, ignored);
}

arrow::Status TableFile::Open() {
  ARROW_ASSIGN_OR_RAISE(file_, arrow::io::FileOutputStream::Open(staged_.string()));
  if (!name_.ends_with(".gz")) return arrow::Status::OK();
  ARROW_ASSIGN_OR_RAISE(codec_, arrow::util::Codec::Create(arrow::Compression::GZIP));
  ARROW_ASSIGN_OR_RAISE(file_, arrow::io::CompressedOutputStream::Make(codec_.get(), file_));
  return arrow::Status::OK();
}

absl::Status TableFile::Explain(const arrow::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("cannot write ", path_.string(), ": ", status.message()));
}

arrow::Status TableFile::Write(const arrow::Result<NamedArrays>& columns) {
  ARROW_RETURN_NOT_OK(columns.status());
  const auto batch = BatchOf(*columns);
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

arrow::Status TableFile::Publish() {
  if (!begun_) return arrow::Status::Invalid("the server sent no rows");
  if (parquet_ != nullptr) ARROW_RETURN_NOT_OK(parquet_->Close());
  ARROW_RETURN_NOT_OK(file_->Close());
  std::error_code error;
  fs::rename(staged_, path_, error);
  return error ? arrow::Status::IOError(error.message()) : arrow::Status::OK();
}

}  // namespace cleave
