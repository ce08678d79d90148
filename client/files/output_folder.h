#pragma once

// Saving files in a user's folder, here or in S3, without harm to any that Cleave did not write.
//
// The folder's ".cleave-files.json" records the size and checksum of each file that Cleave has
// saved there. A file is replaced or removed only if it still matches, and the command is not
// reading it.

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/file_digest.h"
#include "client/files/staging_folder.h"

namespace cleave {

using Paths = std::vector<std::filesystem::path>;

// Open it, write each file to its Staged path, and then Publish. If it is destroyed before that,
// the staged files are discarded. `inputs` are the files that the command reads. For one thread at
// a time.
class OutputFolder {
 public:
  // Finds out, without leaving anything, whether files of these names could be saved.
  static absl::Status Check(const std::filesystem::path& folder,
                            const std::vector<std::string>& names, const Paths& inputs);

  // Makes the folder if need be. INVALID_ARGUMENT if it cannot be written to.
  static absl::StatusOr<std::unique_ptr<OutputFolder>> Open(const std::filesystem::path& folder,
                                                            Paths inputs);

  // Where to write a file until Publish. It is always on this machine.
  std::filesystem::path Staged(const std::string& name) const { return staging_->path() / name; }

  // Spares Publish from reading a staged file to checksum it.
  void NoteDigest(const std::string& name, FileDigest digest) { digests_[name] = digest; }

  // Moves those of `names` that have been staged into the folder, in order, and removes Cleave's
  // earlier files of the other names. The last name is removed first and moved in last, so its
  // presence shows that all files are of one run. INVALID_ARGUMENT, with nothing changed, if a
  // user's file is in the way. Call it once.
  absl::Status Publish(const std::vector<std::string>& names);

 private:
  OutputFolder(std::filesystem::path folder, Paths inputs, std::unique_ptr<StagingFolder> staging)
      : folder_(std::move(folder)), inputs_(std::move(inputs)), staging_(std::move(staging)) {}

  absl::Status Replace(const std::vector<std::string>& names);
  absl::Status MoveIn(const std::string& name);

  const std::filesystem::path folder_;
  const Paths inputs_;
  std::unique_ptr<StagingFolder> staging_;
  std::map<std::string, FileDigest> digests_;
};

}  // namespace cleave
