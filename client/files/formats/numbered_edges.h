#pragma once

// Sends the edges of a NumberedGraph.

#include <map>
#include <string>
#include <vector>

#include "client/files/formats/numbered_graph.h"

namespace cleave {

using VertexCounts = std::map<std::string, int64_t>;  // By type.

// `files` has the graph's own edges first, and then the lists of each split's pairs.
absl::Status SendNumberedEdges(const std::vector<NumberedGraph::Edges>& files,
                               const VertexCounts& counts, const Sending& sending);

}  // namespace cleave
