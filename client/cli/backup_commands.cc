// `cleave backup` and `cleave restore`.
//
// A backup is a folder for each daemon, with the files of a RocksDB checkpoint, and a backup.json
// that gives every file's size and checksum.

#include <cstring>
#include <fstream>
#include <map>
#include <set>

#include "client/cli/json_answer.h"
#include "client/cli/services.h"
#include "client/cli/terminal.h"
#include "client/client.h"
#include "client/files/file_digest.h"
#include "client/files/staging_folder.h"
#include "common/job/byte_size.h"
#include "common/status.h"
#include "common/version.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr char kListing[] = "backup.json";

using Listing = std::map<std::string, FileDigest>;  // By "FOLDER/NAME".

// Copies files into a staging folder, from which they appear whole or not at all.
class Copier {
 public:
  explicit Copier(fs::path folder) : folder_(std::move(folder)) {}

  // A file's pieces are consecutive.
  absl::Status Add(const std::string& name, std::string_view piece) {
    if (name != name_) CLEAVE_RETURN_IF_ERROR(Begin(name));
    listing_[name].Add(piece);
    bytes_ += std::ssize(piece);
    ShowLiveLine("copied " + FormatByteSize(bytes_));
    return Check((file_ << piece).good());
  }

  absl::Status Finish() {
    ShowLiveLine("");
    CLEAVE_RETURN_IF_ERROR(End());
    for (const std::string& daemon : daemons_) CLEAVE_RETURN_IF_ERROR(SyncToDisk(folder_ / daemon));
    return absl::OkStatus();
  }

  const Listing& listing() const { return listing_; }
  const std::set<std::string>& daemons() const { return daemons_; }
  int64_t bytes() const { return bytes_; }

 private:
  absl::Status Begin(const std::string& name) {
    CLEAVE_RETURN_IF_ERROR(End());
    // The name comes from a server or from a file, and must not lead out of the folder.
    const fs::path path = name;
    if (std::ranges::distance(path) != 2 || path.is_absolute() ||
        std::ranges::count(path, "..") > 0) {
      return absl::DataLossError("the backup has a file named " + name);
    }
    name_ = name;
    daemons_.insert(path.parent_path());
    std::error_code reported_below;
    fs::create_directory(folder_ / path.parent_path(), reported_below);
    file_.open(folder_ / path, std::ios::binary);
    return Check(file_.good());
  }

  absl::Status End() {
    if (!file_.is_open()) return absl::OkStatus();
    file_.close();
    CLEAVE_RETURN_IF_ERROR(Check(file_.good()));
    return SyncToDisk(folder_ / name_);
  }

  absl::Status Check(bool written) const {
    if (written) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("cannot write ", name_, ": ", std::strerror(errno)));
  }

  const fs::path folder_;
  std::string name_;
  std::ofstream file_;
  Listing listing_;
  std::set<std::string> daemons_;
  int64_t bytes_ = 0;
};

// Nothing is ever replaced, so the folder must be new or empty.
absl::StatusOr<std::unique_ptr<StagingFolder>> StageIn(const fs::path& folder) {
  if (IsUri(folder)) return BadInput(folder.string(), " is not a folder on this machine");
  auto staging = StagingFolder::Create(folder);
  CLEAVE_RETURN_IF_ERROR(Annotate(staging.status(), "cannot write to " + folder.string()));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    // A freshly formatted volume has this folder, and still counts as empty.
    if (entry.path() == (*staging)->path() || entry.path().filename() == "lost+found") continue;
    return BadInput(folder.string(), " is not empty; name a new folder");
  }
  return staging;
}

absl::Status MoveOut(const StagingFolder& staging, const std::string& name) {
  const fs::path folder = staging.path().parent_path();
  std::error_code error;
  fs::rename(staging.path() / name, folder / name, error);
  return error ? absl::InternalError(absl::StrCat(name, ": ", error.message()))
               : SyncToDisk(folder);
}

absl::Status WriteListing(const Listing& listing, const fs::path& path) {
  Json json = {{"version", kVersion}, {"files", Json::object()}};
  for (const auto& [name, digest] : listing) {
    json["files"][name] = {{"bytes", digest.bytes}, {"crc32", digest.crc32}};
  }
  if (std::ofstream(path) << json.dump(1) << '\n' << std::flush) return SyncToDisk(path);
  return absl::InternalError(absl::StrCat("cannot write ", kListing, ": ", std::strerror(errno)));
}

absl::StatusOr<Listing> ReadListing(const fs::path& backup) try {
  const Json json = Json::parse(ContentsOf(backup / kListing).value_or(""));
  Listing listing;
  for (const auto& [name, file] : json.at("files").items()) {
    listing[name] = {file.at("bytes"), file.at("crc32")};
  }
  return listing;
} catch (const Json::exception&) {
  return BadInput(backup.string(), " is not a whole backup: its ", kListing,
                  " is missing or damaged");
}

Answer Describe(std::string_view done, const fs::path& folder, const Copier& copier,
                std::string_view advice) {
  const auto shards = std::ssize(copier.daemons()) - 1;
  return MakeAnswer(Aligned({{absl::StrCat(done, " ", FormatByteSize(copier.bytes()), " in ",
                                           folder.string(), advice)}}),
                    {{"out", Absolute(folder)}, {"bytes", copier.bytes()}, {"shards", shards}});
}

}  // namespace

absl::Status BackupCommand(const Invocation& call) {
  const fs::path folder = call.arguments.path;
  CLEAVE_ASSIGN_OR_RETURN(const auto staging, StageIn(folder));
  CLEAVE_ASSIGN_OR_RETURN(const auto services, Services::Open(call.arguments.server,
                                                              StoreNeed::kDatasets, {}, call.stop));
  Copier copier(staging->path());
  CLEAVE_RETURN_IF_ERROR(services->Blame(
      Client(services->address(), call.stop.token()).Backup([&](const v1::BackupResponse& piece) {
        return piece.file().empty() ? absl::OkStatus() : copier.Add(piece.file(), piece.data());
      })));
  CLEAVE_RETURN_IF_ERROR(copier.Finish());
  CLEAVE_RETURN_IF_ERROR(WriteListing(copier.listing(), staging->path() / kListing));
  for (const std::string& daemon : copier.daemons())
    CLEAVE_RETURN_IF_ERROR(MoveOut(*staging, daemon));
  CLEAVE_RETURN_IF_ERROR(MoveOut(*staging, kListing));
  call.print(Describe("saved", folder, copier, ""));
  return absl::OkStatus();
}

absl::Status RestoreCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path backup, ResolvePath(call.arguments.path));
  CLEAVE_ASSIGN_OR_RETURN(const Listing listing, ReadListing(backup));
  const fs::path folder = call.arguments.data;
  CLEAVE_ASSIGN_OR_RETURN(const auto staging, StageIn(folder));
  Copier copier(staging->path());
  for (const auto& [name, digest] : listing) {
    CLEAVE_RETURN_IF_ERROR(copier.Add(name, ""));
    CLEAVE_RETURN_IF_ERROR(ForEachPiece(backup / name, [&](std::string_view piece) {
      return call.stop.cause().ok() ? copier.Add(name, piece) : call.stop.cause();
    }));
    if (copier.listing().at(name) != digest) {
      return BadInput((backup / name).string(), " is damaged; nothing has been restored");
    }
  }
  CLEAVE_RETURN_IF_ERROR(copier.Finish());
  for (const std::string& daemon : copier.daemons())
    CLEAVE_RETURN_IF_ERROR(MoveOut(*staging, daemon));
  call.print(Describe("restored", folder, copier,
                      copier.daemons().size() == 2
                          ? "; give that folder to 'cleave up --data'"
                          : "; each of its folders is the --data of one daemon"));
  return absl::OkStatus();
}

}  // namespace cleave
