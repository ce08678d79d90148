#pragma once

// Reads and checksums whole files, on this machine or in S3, by which OutputFolder recognises those
// that Cleave wrote.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace cleave {

// A file's size and zlib's CRC-32 of it.
struct FileDigest {
  void Add(std::string_view piece);
  bool operator==(const FileDigest&) const = default;

  int64_t bytes = 0;
  uint32_t crc32 = 0;
};

// These three read a file's bytes as they are, without decompressing them. INVALID_ARGUMENT names a
// file that cannot be read.
absl::Status ForEachPiece(const std::filesystem::path& file,
                          absl::FunctionRef<absl::Status(std::string_view)> take);
absl::StatusOr<FileDigest> DigestOf(const std::filesystem::path& file);
absl::StatusOr<std::string> ContentsOf(const std::filesystem::path& file);

}  // namespace cleave
