#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "client/files/manifest.h"

namespace cleave {

using ChunkSink = std::function<absl::Status(const v1::ImportDatasetRequest&)>;

// The files of a user's dataset. Whatever is wrong with them is INVALID_ARGUMENT, and names the
// file and, where there is one, the row and column.
class DatasetFiles {
 public:
  // `path` is a folder or a dataset.yaml. Reads only the manifest and the list of files.
  static absl::StatusOr<DatasetFiles> Open(const std::filesystem::path& path,
                                           bool of_changes = false);

  // Changes when any file or the manifest does.
  const std::string& fingerprint() const { return fingerprint_; }
  // How the manifest asks for features to be stored. Chunks carry float32 regardless.
  Precision precision() const { return manifest_.precision; }

  // The vertices that Parquet and .npy files say they have. A bad file is left for Read to report.
  int64_t LeastVertices() const;

  // Sends every vertex chunk, then every edge chunk: no header and no commit. Stops at the sink's
  // first error, and returns it unchanged.
  absl::Status Read(const ChunkSink& sink) const;

 private:
  DatasetFiles(Manifest manifest, std::string fingerprint)
      : manifest_(std::move(manifest)), fingerprint_(std::move(fingerprint)) {}

  Manifest manifest_;
  std::string fingerprint_;
};

}  // namespace cleave
