#pragma once

// Reads graphs as other programs save them: OGB, DGL's CSV, GraphBolt, SNAP and KONECT, Matrix
// Market and METIS. Each format's reader, declared in readers.h, gives the same chunks that tables
// would.

#include <filesystem>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/table_chunks.h"

namespace cleave {

// Where a format's reader sends its chunks and notes, and what the user asked of it.
struct Sending {
  const ChunkSink& sink;
  const Note& note;
  bool with_vertices;  // False if a manifest's tables take their place.
  bool undirected;     // Whether the user asked for reverse edges.
  int64_t file_bytes;  // Of all the graph's files, as they are stored.
};

// A graph that has been found but not yet read.
struct ForeignGraph {
  // The total size of `files`.
  int64_t Bytes() const;

  std::vector<std::filesystem::path> files;
  // Reads the files, and sends the vertex chunks and then the edge chunks.
  std::function<absl::Status(const Sending&)> send;
  std::string layout = {};  // What the names of its folders say, if anything.
  bool may_label_edges = false;
};

// Whether `path` is neither a manifest nor a folder of Cleave's own tables, and its name or its
// contents say what it is instead.
bool HasForeignFormat(const std::filesystem::path& path);

// Recognises the format, unless `source` names it, and finds the files. A format that consists of
// plain tables adds them to `manifest`, so that they are read as a user's own would be.
absl::StatusOr<ForeignGraph> OpenForeignGraph(const GraphSource& source, Manifest& manifest);

}  // namespace cleave
