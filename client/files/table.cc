#include "client/files/table.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "arrow/buffer.h"
#include "arrow/io/compressed.h"
#include "arrow/io/file.h"
#include "arrow/util/compression.h"
#include "client/files/table_formats.h"

namespace cleave {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
// "PAR1" alone might begin an id; the next byte opens Parquet's first Thrift structure.
constexpr std::string_view kParquetMagic = "PAR1\x15";

using File = std::shared_ptr<arrow::io::RandomAccessFile>;
using Stream = std::shared_ptr<arrow::io::InputStream>;

arrow::Result<bool> StartsWith(arrow::io::InputStream& stream, std::string_view magic) {
  ARROW_ASSIGN_OR_RAISE(const auto start, stream.Read(std::ssize(magic)));
  return std::string_view(*start) == magic;
}

// The file's contents from the start, unzipped.
arrow::Result<Stream> Contents(const File& file) {
  ARROW_RETURN_NOT_OK(file->Seek(0));
  ARROW_ASSIGN_OR_RAISE(const bool zipped, StartsWith(*file, kGzipMagic));
  ARROW_RETURN_NOT_OK(file->Seek(0));
  ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
  // A view, so that a stream which closes itself leaves the file open.
  ARROW_ASSIGN_OR_RAISE(Stream raw, arrow::io::RandomAccessFile::GetStream(file, 0, size));
  if (!zipped) return raw;
  static const auto gzip = arrow::util::Codec::Create(arrow::Compression::GZIP);
  ARROW_RETURN_NOT_OK(gzip.status());
  return arrow::io::CompressedInputStream::Make(gzip->get(), raw);
}

arrow::Result<bool> HoldsParquet(const File& file) {
  ARROW_ASSIGN_OR_RAISE(const Stream contents, Contents(file));
  return StartsWith(*contents, kParquetMagic);
}

// Parquet is read out of order, so a gzipped file is unzipped into a temporary one.
arrow::Result<File> Seekable(const File& file) {
  ARROW_RETURN_NOT_OK(file->Seek(0));
  ARROW_ASSIGN_OR_RAISE(const bool zipped, StartsWith(*file, kGzipMagic));
  if (!zipped) return file;
  ARROW_ASSIGN_OR_RAISE(const Stream contents, Contents(file));
  std::error_code unusable;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(unusable);
  if (unusable) return arrow::Status::IOError("TMPDIR: ", unusable.message());
  std::string path = folder / "cleave-unzipped-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return arrow::Status::IOError(path, ": ", std::strerror(errno));
  // Without a name, its space is freed however the process ends.
  unlink(path.c_str());
  ARROW_ASSIGN_OR_RAISE(const auto writer, arrow::io::FileOutputStream::Open(descriptor));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const auto block, contents->Read(int64_t{1} << 20));
    if (block->size() == 0) break;
    const arrow::Status written = writer->Write(block);
    if (!written.ok())
      return written.WithMessage("unzipping it into ", path, ": ", written.message());
  }
  return arrow::io::ReadableFile::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> Table::Open(const std::filesystem::path& path,
                                                   const std::vector<std::string>& column_names) {
  const std::string name = Printable(path.string());
  CLEAVE_ASSIGN_OR_RETURN(File file, ReadFrom(name, arrow::io::ReadableFile::Open(path.string())));
  CLEAVE_ASSIGN_OR_RETURN(const bool parquet, ReadFrom(name, HoldsParquet(file)));
  if (!parquet && path.extension() != ".parquet") {
    CLEAVE_ASSIGN_OR_RETURN(Stream contents, ReadFrom(name, Contents(file)));
    return OpenTextTable(name, std::move(contents), column_names);
  }
  if (!column_names.empty()) {
    return BadInput(name, ": Parquet names its own columns, so 'columns' must be a map, such as ",
                    "{", Printable(column_names[0]), ": NAME}, and not a list");
  }
  CLEAVE_ASSIGN_OR_RETURN(file, ReadFrom(name, Seekable(file)));
  return OpenParquetTable(name, file);
}

void Table::AddColumn(Column column) {
  column.name = std::string(absl::StripAsciiWhitespace(column.name));
  by_lower_case_name_.emplace(absl::AsciiStrToLower(column.name), columns_.size());
  columns_.push_back(std::move(column));
}

absl::StatusOr<int> Table::Find(std::string_view name) const {
  std::vector<int> exact;
  std::vector<int> any_case;
  const auto [first, last] = by_lower_case_name_.equal_range(absl::AsciiStrToLower(name));
  for (auto match = first; match != last; ++match) {
    (columns_[match->second].name == name ? exact : any_case).push_back(match->second);
  }
  const std::vector<int>& matches = exact.empty() ? any_case : exact;
  if (matches.size() <= 1) return matches.empty() ? kNoColumn : matches[0];
  return BadInput(name_, ": columns ", matches[0] + 1, " and ", matches[1] + 1, " are both called ",
                  Quoted(name));
}

absl::StatusOr<int> Table::Require(std::string_view name, std::string_view advice) const {
  CLEAVE_ASSIGN_OR_RETURN(const int column, Find(name));
  if (column != kNoColumn) return column;
  constexpr size_t kMostShown = 12;
  std::string present;
  for (size_t i = 0; i < std::min(columns_.size(), kMostShown); ++i) {
    absl::StrAppend(&present, i == 0 ? "" : ", ", Quoted(columns_[i].name));
  }
  if (columns_.size() > kMostShown) present += ", ...";
  if (header_row_ == 0) {
    return BadInput(name_, ": has no column ", Quoted(name), ", only ", present, ".", advice);
  }
  return BadInput(name_, ", row ", header_row_, ": the header has no column ", Quoted(name),
                  ", only ", present, ".", advice,
                  " If this line is a title, delete it or start it with '# '. If the file has no "
                  "header, list its columns in dataset.yaml: 'columns: [NAME, ...]'.");
}

absl::Status Table::BadCell(int64_t row_number, int column, std::string_view problem) const {
  const std::string& title = columns_[column].name;
  return BadInput(name_, ", row ", row_number, ", column ",
                  title.empty() ? absl::StrCat(column + 1) : Printable(title), ": ", problem);
}

absl::Status Table::BadType(int column, std::string_view needed) const {
  return BadInput(name_, ", column ", Printable(columns_[column].name), ": has the type ",
                  Printable(columns_[column].type_name), "; it must hold ", needed);
}

}  // namespace cleave
