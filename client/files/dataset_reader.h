#pragma once

// The entry point for reading a user's dataset. It turns files of any supported format into the
// chunks of rows that ImportDataset sends to the store. The "manifest" is dataset.yaml.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/files/formats/formats.h"

namespace cleave {

// What a command's flags say about a dataset's files.
struct ReadOptions {
  // Whether the files are an append's changes, which need not have edges.
  bool of_changes = false;
  // The name of another program's format. If it is empty, the path has to tell.
  std::string format = {};
  bool undirected = false;  // Of all its edges.
  // A job's `split`. The edge tables that have such a split column are read with that one.
  std::string split = {};
};

// The ReadOptions::split that edge tables were read with, by the files' fingerprint or by that of a
// dataset imported from them. Empty if they had no such column.
std::string EdgeSplitIn(std::string_view fingerprint);

// The edge types that a vertex type's foreign keys made, without their reverses.
std::vector<const v1::EdgeType*> KeysOf(const v1::Dataset& dataset, int vertex_type);

// The files of a user's dataset. Whatever is wrong with them is INVALID_ARGUMENT, and names the
// file and, where there is one, the row and column.
class DatasetFiles {
 public:
  // `path` is a folder, a dataset.yaml, or a graph in another format, here or in S3. Reads only the
  // manifest, or that format's, and the list of files.
  static absl::StatusOr<DatasetFiles> Open(const std::filesystem::path& path,
                                           const ReadOptions& options = {});

  // For an append: makes Read give each column the kind that it has in the dataset, and not infer
  // one.
  void ConformTo(const v1::Dataset& dataset);

  // The files that Read will read, so that a command can avoid overwriting them.
  std::vector<std::filesystem::path> paths() const;
  // Changes when any file or the manifest does.
  const std::string& fingerprint() const { return fingerprint_; }
  // How the manifest asks for features to be stored. Chunks carry float32 regardless.
  Precision precision() const { return manifest_.precision; }

  // A cheap lower bound on the vertices, from the headers of Parquet and .npy files. A bad file is
  // left for Read to report.
  int64_t LeastVertices() const;

  // Whether any edge may have a label, by the files' headers. A bad file is left for Read to
  // report.
  bool LabelsEdges() const;

  // Sends every vertex chunk, then every edge chunk: no header and no commit. Stops at the
  // first error of `send`, and returns it unchanged.
  absl::Status Read(const ChunkSink& send, const Note& note = [](const std::string&) {}) const;

 private:
  DatasetFiles() = default;
  absl::Status Find(const std::filesystem::path& path, const ReadOptions& options);

  Manifest manifest_;
  ForeignGraph graph_;
  int64_t graph_bytes_ = 0;
  std::string fingerprint_;
};

}  // namespace cleave
