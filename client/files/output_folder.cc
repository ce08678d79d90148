#include "client/files/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "arrow/filesystem/filesystem.h"
#include "arrow/io/interfaces.h"
#include "arrow/result.h"
#include "client/files/file_digest.h"
#include "client/files/file_system.h"
#include "client/files/old_results.h"
#include "client/files/text.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr char kRecord[] = ".cleave-files.json";

absl::Status CannotWrite(const fs::path& folder, std::string_view why) {
  return BadInput("cannot write results to ", Printable(folder.string()), ": ", Printable(why));
}

absl::Status FromArrow(const arrow::Status& status) {
  return status.ok() ? absl::OkStatus() : absl::InternalError(status.message());
}

nlohmann::json ToJson(FileDigest digest) {
  return {{"bytes", digest.bytes}, {"crc32", digest.crc32}};
}

// Null unless it is a JSON object.
nlohmann::json ReadObject(const fs::path& file) {
  nlohmann::json value =
      nlohmann::json::parse(ContentsOf(file).value_or(""), nullptr, /*allow_exceptions=*/false);
  return value.is_object() ? std::move(value) : nlohmann::json();
}

// Which of a folder's files may go.
class Ownership {
 public:
  Ownership(fs::path folder, const Paths& inputs) : folder_(std::move(folder)), inputs_(inputs) {
    const nlohmann::json record = ReadObject(folder_ / kRecord);
    if (record.contains("files") && record["files"].is_object()) files_ = record["files"];
  }

  nlohmann::json& files() { return files_; }

  // OK if there is nothing of this name to lose.
  absl::Status CheckMayGo(const std::string& name) const {
    const fs::path path = folder_ / name;
    FileEntry entry;
    CLEAVE_RETURN_IF_ERROR(CatchListingErrors([&] {
      entry = LookUp(path);
      return absl::OkStatus();
    }));
    const auto refuse = [&](std::string_view why) {
      return BadInput("would replace ", Printable(path.string()), ", which ", why,
                      "; choose another --out, or move it away");
    };
    if (entry.is_folder) return refuse("is a folder");
    if (entry.bytes == 0) return absl::OkStatus();
    const auto is_this = [&](const fs::path& input) {
      std::error_code absent;
      return IsUri(path) ? input == path : fs::equivalent(input, path, absent);
    };
    if (std::ranges::any_of(inputs_, is_this)) return refuse("is one of this command's inputs");
    if (!files_.contains(KeyOf(name))) {
      if (!files_.contains("report.json") && IsInOldResults(folder_, name)) return absl::OkStatus();
      return refuse("Cleave has no record of writing");
    }
    CLEAVE_ASSIGN_OR_RETURN(const FileDigest digest, DigestOf(path));
    if (files_[KeyOf(name)] == ToJson(digest)) return absl::OkStatus();
    return refuse("has been changed since Cleave wrote it");
  }

  // A file's name need not be UTF-8, which JSON's keys are.
  static std::string KeyOf(const std::string& name) { return Printable(name); }

 private:
  const fs::path folder_;
  const Paths& inputs_;
  nlohmann::json files_ = nlohmann::json::object();
};

absl::Status Upload(const fs::path& file, const fs::path& uri) {
  CLEAVE_ASSIGN_OR_RETURN(const Location location, Locate(uri));
  const auto stream = location.system->OpenOutputStream(location.path);
  CLEAVE_RETURN_IF_ERROR(FromArrow(stream.status()));
  absl::Status sent = ForEachPiece(
      file, [&](std::string_view piece) { return FromArrow((*stream)->Write(piece)); });
  if (sent.ok()) return FromArrow((*stream)->Close());
  ARROW_UNUSED((*stream)->Abort());
  return sent;
}

absl::Status Delete(const fs::path& path) {
  CLEAVE_ASSIGN_OR_RETURN(const Location location, Locate(path));
  const auto found = location.system->GetFileInfo(location.path);
  CLEAVE_RETURN_IF_ERROR(FromArrow(found.status()));
  return found->IsFile() ? FromArrow(location.system->DeleteFile(location.path)) : absl::OkStatus();
}

absl::Status Probe(const fs::path& folder) {
  if (IsUri(folder)) {
    CLEAVE_RETURN_IF_ERROR(CatchListingErrors(
        [&] { return IsFile(folder) ? BadInput("it is a file") : absl::OkStatus(); }));
    const fs::path probe = folder / absl::StrCat(".cleave-probe-", getpid());
    CLEAVE_RETURN_IF_ERROR(Upload("/dev/null", probe));
    return Delete(probe);
  }
  std::error_code ignored;
  fs::path existing = fs::absolute(folder);
  while (fs::symlink_status(existing, ignored).type() == fs::file_type::not_found) {
    existing = existing.parent_path();
  }
  std::string probe = existing / ".cleave-XXXXXX";
  if (mkdtemp(probe.data()) == nullptr) return BadInput(std::strerror(errno));
  rmdir(probe.c_str());
  return absl::OkStatus();
}

}  // namespace

absl::Status OutputFolder::Check(const fs::path& folder, const std::vector<std::string>& names,
                                 const Paths& inputs) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path resolved, ResolvePath(folder));
  if (const absl::Status probed = Probe(resolved); !probed.ok()) {
    return CannotWrite(resolved, probed.message());
  }
  const Ownership ownership(resolved, inputs);
  for (const std::string& name : names) CLEAVE_RETURN_IF_ERROR(ownership.CheckMayGo(name));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<OutputFolder>> OutputFolder::Open(const fs::path& folder,
                                                                 Paths inputs) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path resolved, ResolvePath(folder));
  auto staging = StagingFolder::Create(
      IsUri(resolved) ? fs::temp_directory_path() / absl::StrCat("cleave-uploads-", getuid())
                      : resolved);
  if (!staging.ok()) return CannotWrite(resolved, staging.status().message());
  return absl::WrapUnique(new OutputFolder(resolved, std::move(inputs), *std::move(staging)));
}

absl::Status OutputFolder::Publish(const std::vector<std::string>& names) {
  // Commands that save in one folder lock it to update its record. They wait only a few seconds,
  // since the user may hold a flock on it for reasons of their own.
  constexpr int kMostTries = 500;
  const int lock = IsUri(folder_) ? -1 : open(folder_.c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup unlock = [lock] {
    if (lock >= 0) close(lock);
  };
  for (int tries = 0; lock >= 0 && tries < kMostTries && flock(lock, LOCK_EX | LOCK_NB) != 0 &&
                      errno == EWOULDBLOCK;
       ++tries) {
    constexpr std::chrono::milliseconds kRetryPause{10};
    std::this_thread::sleep_for(kRetryPause);
  }
  absl::Status replaced = Replace(names);
  staging_.reset();
  if (absl::IsInvalidArgument(replaced)) return replaced;
  return Annotate(replaced, "cannot save in " + Printable(folder_.string()));
}

absl::Status OutputFolder::Replace(const std::vector<std::string>& names) {
  Ownership ownership(folder_, inputs_);
  std::vector<std::string> staged;
  std::vector<std::string> stale;
  for (const std::string& name : names) {
    const absl::Status may_go = ownership.CheckMayGo(name);
    if (IsFile(Staged(name))) {
      CLEAVE_RETURN_IF_ERROR(may_go);
      staged.push_back(name);
    } else if (may_go.ok()) {
      stale.push_back(name);
    }
  }
  for (const std::string& name : stale) ownership.files().erase(Ownership::KeyOf(name));
  for (const std::string& name : staged) {
    if (!digests_.contains(name)) {
      CLEAVE_ASSIGN_OR_RETURN(digests_[name], DigestOf(Staged(name)));
    }
    ownership.files()[Ownership::KeyOf(name)] = ToJson(digests_[name]);
  }
  if (!(std::ofstream(Staged(kRecord))
        << nlohmann::json{{"files", ownership.files()}}.dump(1) << '\n'
        << std::flush)) {
    return absl::InternalError(std::strerror(errno));
  }
  if (names.size() > 1) stale.insert(stale.begin(), names.back());
  for (const std::string& name : stale) CLEAVE_RETURN_IF_ERROR(Delete(folder_ / name));
  CLEAVE_RETURN_IF_ERROR(MoveIn(kRecord));
  for (const std::string& name : staged) CLEAVE_RETURN_IF_ERROR(MoveIn(name));
  return IsUri(folder_) ? absl::OkStatus() : SyncToDisk(folder_);
}

absl::Status OutputFolder::MoveIn(const std::string& name) {
  if (IsUri(folder_)) return Upload(Staged(name), folder_ / name);
  // Sync first, since the command may delete the store's copy of the results next.
  CLEAVE_RETURN_IF_ERROR(SyncToDisk(Staged(name)));
  std::error_code error;
  fs::rename(Staged(name), folder_ / name, error);
  return error ? absl::InternalError(absl::StrCat(name, ": ", error.message())) : absl::OkStatus();
}

}  // namespace cleave
