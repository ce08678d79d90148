#pragma once

// Reads the comments at the top of an edge list, in which SNAP and KONECT describe the graph.

#include <cstdint>
#include <optional>
#include <string>

#include "client/files/line_reader.h"

namespace cleave {

// What those comments say. A field keeps its default if they do not mention it.
struct EdgeListHeader {
  // The number of lines above the first row.
  int64_t lines = 0;
  bool has_rows = false;
  bool undirected = false;
  bool bipartite = false;
  // The number of edges that the file claims to have.
  std::optional<int64_t> edges;
  // Only in KONECT's files: the second word of their first line, such as "posweighted".
  std::optional<std::string> konect_weights;
  // How many lines lie above the first comment that could be an edge, such as "#ml #ai".
  std::optional<int64_t> first_tag;
};

// Leaves `lines` on the first that is neither blank nor a comment.
absl::StatusOr<EdgeListHeader> ReadEdgeListHeader(LineReader& lines);

}  // namespace cleave
