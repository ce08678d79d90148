#pragma once

// How a command gets from a path or a name to a dataset version on the server.

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/files/dataset_reader.h"

namespace cleave {

// Streams the files to the server, showing progress. Adds to `header` what the files say.
// `repeated` may be null, and is passed to Client::ImportDataset.
absl::StatusOr<v1::Dataset> ImportFiles(const Client& client, const DatasetFiles& files,
                                        v1::ImportHeader header, bool* repeated = nullptr);

// Names exactly this version, and none that later takes its name and number.
v1::DatasetRef VersionOf(const v1::Dataset& dataset);

// A job's `dataset`: a path if that exists, and otherwise the name of an imported dataset.
class DatasetSource {
 public:
  // `base` is what a relative path is relative to. Reads only the manifest.
  static absl::StatusOr<DatasetSource> Find(const std::string& dataset,
                                            const std::filesystem::path& base,
                                            const ReadOptions& options = {});
  // For a version that is stored already.
  static DatasetSource Pinned(const v1::DatasetRef& version);

  bool is_path() const { return files_.has_value(); }
  bool is_pinned() const { return pinned_.has_value(); }
  std::vector<std::filesystem::path> files() const {
    return is_path() ? files_->paths() : std::vector<std::filesystem::path>();
  }
  // What names the same dataset from any folder: an absolute path, or the name.
  std::string Portable() const { return is_path() ? path_.string() : name_; }

  // The stored version. Imports a path unless the server has these very files. With `to_train`, an
  // import stops early if neither vertices nor edges have labels to train on.
  absl::StatusOr<v1::DatasetRef> Resolve(const Client& client, int64_t memory_bytes,
                                         bool to_train = true) const;
  // As Resolve, for a source that is not pinned, but returns the whole description. It tells the
  // user what the import understood only if `summarize` is true.
  absl::StatusOr<v1::Dataset> Import(const Client& client, int64_t memory_bytes, bool to_train,
                                     bool summarize) const;

 private:
  std::string name_;
  std::filesystem::path path_;
  std::optional<DatasetFiles> files_;
  std::optional<v1::DatasetRef> pinned_;
};

}  // namespace cleave
