#include "client/files/staging_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "absl/memory/memory.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".partial-";
constexpr std::string_view kRandomPart = "XXXXXX";
constexpr std::string_view kMarker = ".cleave-staging";

// A name like a staging folder's may be the user's own. One of version 0.2.0 has no marker, and
// holds only results.
bool IsStaging(const fs::directory_entry& entry) {
  static constexpr std::array kResults = {"embeddings.parquet",  "job.yaml",    "model.safetensors",
                                          "predictions.parquet", "report.html", "report.json"};
  const std::string name = entry.path().filename();
  std::error_code ignored;
  if (!name.starts_with(kPrefix) || name.size() != kPrefix.size() + kRandomPart.size() ||
      !entry.is_directory(ignored)) {
    return false;
  }
  return fs::exists(entry.path() / kMarker, ignored) ||
         std::ranges::all_of(fs::directory_iterator(entry.path(), ignored), [](const auto& file) {
           return std::ranges::count(kResults, file.path().filename().string()) > 0;
         });
}

void RemoveAbandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (!IsStaging(entry)) continue;
    const int lock = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (lock < 0) continue;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry.path(), ignored);
    close(lock);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<StagingFolder>> StagingFolder::Create(const fs::path& parent) {
  std::error_code error;
  fs::create_directories(parent, error);
  if (error) return BadInput(error.message());
  RemoveAbandoned(parent);
  // It gets its name only once it is locked, or another process might take it for abandoned.
  std::string unlocked = parent / absl::StrCat(".cleave-", kRandomPart);
  if (mkdtemp(unlocked.data()) == nullptr) return BadInput(std::strerror(errno));
  auto folder =
      absl::WrapUnique(new StagingFolder(unlocked, open(unlocked.c_str(), O_RDONLY | O_CLOEXEC)));
  flock(folder->lock_, LOCK_EX);
  std::ofstream(folder->path_ / kMarker).close();
  const fs::path named =
      parent / absl::StrCat(kPrefix, unlocked.substr(unlocked.size() - kRandomPart.size()));
  fs::rename(unlocked, named, error);
  if (error) return BadInput(error.message());
  folder->path_ = named;
  return folder;
}

StagingFolder::~StagingFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  close(lock_);
}

absl::Status SyncToDisk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  // Some file systems cannot sync a folder.
  const int error = descriptor < 0 || (fsync(descriptor) != 0 && errno != EINVAL) ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  return error == 0 ? absl::OkStatus() : absl::InternalError(std::strerror(error));
}

}  // namespace cleave
