#pragma once

// Where output files are written until they are complete, so that a rename can publish them.

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

namespace cleave {

// A hidden folder named ".partial-XXXXXX", which the destructor removes with its contents. If the
// process is killed, the next StagingFolder that is made in the same parent removes it.
class StagingFolder {
 public:
  // Makes `parent` if need be. An error has only the system's reason, so the caller adds the path.
  static absl::StatusOr<std::unique_ptr<StagingFolder>> Create(const std::filesystem::path& parent);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  StagingFolder(std::filesystem::path path, int lock) : path_(std::move(path)), lock_(lock) {}

  std::filesystem::path path_;
  int lock_;  // Holds a flock, which tells other processes that the folder is in use.
};

// Calls fsync on a file, or on a folder to make its list of files durable.
absl::Status SyncToDisk(const std::filesystem::path& path);

}  // namespace cleave
