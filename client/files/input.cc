#include "client/files/input.h"

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "arrow/buffer.h"
#include "arrow/filesystem/filesystem.h"
#include "arrow/io/buffered.h"
#include "arrow/io/compressed.h"
#include "arrow/io/file.h"
#include "arrow/memory_pool.h"
#include "arrow/util/compression.h"
#include "client/files/file_system.h"

namespace cleave {
namespace {

class MemberStream final : public arrow::io::InputStream {
 public:
  MemberStream(std::shared_ptr<zip> archive, zip_file_t* member, uint64_t stated_bytes)
      : archive_(std::move(archive)), member_(member, zip_fclose), stated_bytes_(stated_bytes) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Result<int64_t> Read(int64_t bytes, void* out) override {
    const int64_t read = zip_fread(member_.get(), out, bytes);
    if (read < 0) return arrow::Status::IOError(zip_file_strerror(member_.get()));
    position_ += read;
    if (std::cmp_less_equal(position_, stated_bytes_)) return read;
    return arrow::Status::IOError("it is larger than its archive says");
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
    std::string block(bytes, '\0');
    ARROW_ASSIGN_OR_RAISE(const int64_t read, Read(bytes, block.data()));
    block.resize(read);
    return arrow::Buffer::FromString(std::move(block));
  }

 private:
  const std::shared_ptr<zip> archive_;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member_;
  const uint64_t stated_bytes_;
  int64_t position_ = 0;
};

arrow::Result<std::shared_ptr<arrow::io::ReadableFile>> CopyToScratch(
    arrow::io::InputStream& contents, uint64_t least_bytes) {
  std::error_code unusable;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(unusable);
  if (unusable) return arrow::Status::IOError("TMPDIR: ", unusable.message());
  if (least_bytes > std::filesystem::space(folder, unusable).available) {
    return arrow::Status::IOError("unzipping it needs ", least_bytes, " bytes, more than ",
                                  folder.string(), " has; set TMPDIR to a folder with room");
  }
  std::string path = folder / "cleave-unzipped-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return arrow::Status::IOError(path, ": ", std::strerror(errno));
  // Without a name, its space is freed however the process ends.
  unlink(path.c_str());
  ARROW_ASSIGN_OR_RAISE(const auto writer, arrow::io::FileOutputStream::Open(descriptor));
  while (true) {
    constexpr int64_t kCopyBytes = 1 << 20;
    ARROW_ASSIGN_OR_RAISE(const auto block, contents.Read(kCopyBytes));
    if (block->size() == 0) break;
    const arrow::Status written = writer->Write(block);
    if (!written.ok())
      return written.WithMessage("unzipping it into ", path, ": ", written.message());
  }
  return arrow::io::ReadableFile::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

// A stream does not own its codec.
template <arrow::Compression::type kType>
arrow::Result<arrow::util::Codec*> SharedCodec() {
  static const auto codec = arrow::util::Codec::Create(kType);
  ARROW_RETURN_NOT_OK(codec.status());
  return codec->get();
}

std::string ZipProblem(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string problem = zip_error_strerror(&error);
  zip_error_fini(&error);
  return problem;
}

}  // namespace

arrow::Result<bool> StartsWith(arrow::io::InputStream& stream, std::string_view magic) {
  ARROW_ASSIGN_OR_RAISE(const auto start, stream.Read(std::ssize(magic)));
  return std::string_view(*start) == magic;
}

bool Input::is_remote() const { return IsUri(path_); }

absl::StatusOr<Input::Stream> Input::Contents() const { return ReadFrom(name_, Unzipped()); }

absl::StatusOr<Input::File> Input::Seekable() const { return ReadFrom(name_, Unpacked()); }

absl::StatusOr<std::map<std::string, Input>> Input::Members() const {
  CLEAVE_ASSIGN_OR_RETURN(const auto file, ReadFrom(name_, OnDisk()));
  const int descriptor = fcntl(file->file_descriptor(), F_DUPFD_CLOEXEC, 0);
  int code = 0;
  zip* const opened = zip_fdopen(descriptor, 0, &code);
  if (opened == nullptr) {
    close(descriptor);
    return BadInput(name_, ": cannot be read as a whole zip archive: ", ZipProblem(code));
  }
  const std::shared_ptr<zip> archive(opened, zip_discard);
  std::map<std::string, Input> members;
  for (int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(opened, index, 0, &entry) != 0 || entry.name == nullptr) {
      return BadInput(name_, ": cannot be read: ", zip_strerror(opened));
    }
    Input member(name_ + "/" + entry.name);
    member.archive_ = archive;
    member.index_ = index;
    member.stated_bytes_ = entry.size;
    members.emplace(entry.name, std::move(member));
  }
  return members;
}

arrow::Result<Input::File> Input::Stored() const {
  if (!is_remote()) return arrow::io::ReadableFile::Open(path_.string());
  const absl::StatusOr<Location> location = Locate(path_);
  if (!location.ok()) return arrow::Status::IOError(location.status().message());
  return location->system->OpenInputFile(location->path);
}

arrow::Result<Input::Stream> Input::Raw() const {
  if (archive_ == nullptr) return Stored();
  zip_file_t* const member = zip_fopen_index(archive_.get(), index_, 0);
  if (member == nullptr) return arrow::Status::IOError(zip_strerror(archive_.get()));
  return std::make_shared<MemberStream>(archive_, member, stated_bytes_);
}

arrow::Result<arrow::util::Codec*> Input::FindCodec() const {
  ARROW_ASSIGN_OR_RAISE(const Stream raw, Raw());
  constexpr int64_t kLongestMagic = 10;
  ARROW_ASSIGN_OR_RAISE(const auto block, raw->Read(kLongestMagic));
  const std::string_view start(*block);
  if (start.starts_with("\xfd\x37zXZ")) {
    return arrow::Status::IOError("it is compressed with xz; unpack it, or use gzip or zstd");
  }
  if (start.starts_with("\x1f\x8b")) return SharedCodec<arrow::Compression::GZIP>();
  if (start.starts_with("\x28\xb5\x2f\xfd")) return SharedCodec<arrow::Compression::ZSTD>();
  if (start.starts_with("\x04\x22\x4d\x18")) return SharedCodec<arrow::Compression::LZ4_FRAME>();
  if (start.starts_with("BZh") && start.ends_with("1AY&SY"))
    return SharedCodec<arrow::Compression::BZ2>();
  return nullptr;
}

arrow::Result<Input::Stream> Input::Unzipped() const {
  ARROW_ASSIGN_OR_RAISE(arrow::util::Codec* const codec, FindCodec());
  ARROW_ASSIGN_OR_RAISE(Stream raw, Raw());
  if (codec == nullptr) return raw;
  if (is_remote()) {
    constexpr int64_t kBufferBytes = 1 << 20;
    // The decompressor reads 64 KiB at a time.
    ARROW_ASSIGN_OR_RAISE(raw, arrow::io::BufferedInputStream::Create(
                                   kBufferBytes, arrow::system_memory_pool(), raw));
  }
  return arrow::io::CompressedInputStream::Make(codec, raw);
}

arrow::Result<Input::File> Input::Unpacked() const {
  ARROW_ASSIGN_OR_RAISE(const arrow::util::Codec* const codec, FindCodec());
  if (archive_ == nullptr && codec == nullptr) return Stored();
  return OnDisk();
}

arrow::Result<std::shared_ptr<arrow::io::ReadableFile>> Input::OnDisk() const {
  ARROW_ASSIGN_OR_RAISE(const arrow::util::Codec* const codec, FindCodec());
  if (archive_ == nullptr && codec == nullptr && !is_remote()) {
    return arrow::io::ReadableFile::Open(path_.string());
  }
  ARROW_ASSIGN_OR_RAISE(const Stream contents, Unzipped());
  return CopyToScratch(*contents, stated_bytes_);
}

}  // namespace cleave
