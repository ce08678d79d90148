#pragma once

// Opens the bytes of a user's file, wherever it lies and however it is compressed.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "arrow/io/type_fwd.h"
#include "arrow/result.h"
#include "arrow/util/type_fwd.h"
#include "client/files/text.h"
#include "common/status.h"

struct zip;

namespace cleave {

// Names a file on this machine or in S3, or a member of a zip archive. It opens nothing until it is
// read, and is cheap to copy. Contents that are gzip, bzip2, zstd or LZ4 are decompressed.
class Input {
 public:
  using Stream = std::shared_ptr<arrow::io::InputStream>;
  using File = std::shared_ptr<arrow::io::RandomAccessFile>;

  explicit Input(const std::filesystem::path& path)
      : name_(Printable(path.string())), path_(path) {}

  // As messages show it.
  const std::string& name() const { return name_; }

  // Whether each read is a request over the network.
  bool is_remote() const;

  // A new stream of the decompressed contents, from the start.
  absl::StatusOr<Stream> Contents() const;
  // The same with random access. A compressed file or an archive's member is first unpacked into
  // TMPDIR.
  absl::StatusOr<File> Seekable() const;
  // Opens it as a zip archive, such as a .npz file, and returns its members by their paths.
  absl::StatusOr<std::map<std::string, Input>> Members() const;

 private:
  arrow::Result<File> Stored() const;
  arrow::Result<Stream> Raw() const;
  // Null if it is not compressed.
  arrow::Result<arrow::util::Codec*> FindCodec() const;
  arrow::Result<Stream> Unzipped() const;
  arrow::Result<File> Unpacked() const;
  // As Unpacked, but always with a file descriptor.
  arrow::Result<std::shared_ptr<arrow::io::ReadableFile>> OnDisk() const;

  std::string name_;
  std::filesystem::path path_;
  // Only for a member.
  std::shared_ptr<zip> archive_;
  uint64_t index_ = 0;
  uint64_t stated_bytes_ = 0;
};

arrow::Result<bool> StartsWith(arrow::io::InputStream& stream, std::string_view magic);

// Converts the result of an Arrow call that read the file `name`. An error becomes
// INVALID_ARGUMENT, and names the file.
template <typename T>
absl::StatusOr<T> ReadFrom(std::string_view name, arrow::Result<T> result) {
  if (result.ok()) return std::move(result).ValueUnsafe();
  return BadInput(name, ": cannot be read: ", Printable(result.status().message()));
}

}  // namespace cleave
