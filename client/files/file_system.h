#pragma once

// Access to users' files, which may be on this machine or in S3.
//
// Throughout client/files, a std::filesystem::path may hold s3://BUCKET/KEY. Such a path works with
// operator/, parent_path() and filename(). It must not reach absolute(), canonical() or any call of
// the operating system, so use the functions here.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace arrow::fs {
class FileSystem;
}  // namespace arrow::fs

namespace cleave {

// Whether it starts with any "SCHEME://".
bool IsUri(const std::filesystem::path& path);

// Normalises a path that a user gave. Call it before appending to the path or showing it. A plain
// path gives `base / path`, and file:// gives a local path. An s3:// URI loses Arrow's
// "KEY:SECRET@" and "?OPTIONS", which are remembered for its bucket. Other schemes are refused.
absl::StatusOr<std::filesystem::path> ResolvePath(const std::filesystem::path& path,
                                                  const std::filesystem::path& base = {});

struct Location {
  std::shared_ptr<arrow::fs::FileSystem> system;
  std::string path;  // As `system` wants it: absolute, or "BUCKET/KEY".
};

// The Arrow file system that has the path. The first path in S3 starts the AWS SDK.
absl::StatusOr<Location> Locate(const std::filesystem::path& path);

// Stops the AWS SDK if it was started. Call it before the process ends, with no file open.
void CloseFileSystems();

// Text that changes whenever the file is written.
absl::StatusOr<std::string> FileVersion(const std::filesystem::path& path);

struct FileEntry {
  std::filesystem::path path;
  bool is_file = false;
  bool is_folder = false;
  int64_t bytes = 0;
};

// LookUp, IsFile, IsFolder and ListFolder throw if S3 does not answer or a folder cannot be listed,
// since taking that for "no such file" would import part of a dataset. This runs `work`, and turns
// what they throw into a status.
absl::Status CatchListingErrors(absl::FunctionRef<absl::Status()> work);

// Neither a file nor a folder if there is nothing at `path`. Links are followed.
FileEntry LookUp(const std::filesystem::path& path);
inline bool IsFile(const std::filesystem::path& path) { return LookUp(path).is_file; }
inline bool IsFolder(const std::filesystem::path& path) { return LookUp(path).is_folder; }

// Sorted. Empty if there is no such folder.
std::vector<FileEntry> ListFolder(const std::filesystem::path& folder);

}  // namespace cleave
