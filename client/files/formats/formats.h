#pragma once

// Graphs as other programs save them.

#include <filesystem>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/table_chunks.h"

namespace cleave {

struct Sending {
  const ChunkSink& sink;
  const Note& note;
  bool with_vertices;  // False if a manifest's tables take their place.
  bool undirected;     // Whether the user asked for reverse edges.
  int64_t file_bytes;  // Of all the graph's files, as they are stored.
};

struct ForeignGraph {
  int64_t Bytes() const;

  std::vector<std::filesystem::path> files;
  // Sends its vertex chunks, and then its edge chunks.
  std::function<absl::Status(const Sending&)> send;
  std::string layout = {};  // What the names of its folders say, if anything.
};

// Whether `path` is neither a manifest nor a folder of Cleave's own tables, and its name or its
// contents say what it is instead.
bool HasForeignFormat(const std::filesystem::path& path);

// A format that is made of tables adds them to `manifest`.
absl::StatusOr<ForeignGraph> OpenForeignGraph(const GraphSource& source, Manifest& manifest);

}  // namespace cleave
