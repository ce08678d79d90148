#pragma once

// The second half of an import: sorting what InputGraph has collected, and writing it.

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "graph_store/database.h"
#include "graph_store/import/input_graph.h"

namespace cleave::store {

// INVALID_ARGUMENT if the description is too large to travel in a message, as when a column of
// quantities was taken for millions of classes.
absl::Status CheckDescriptionSize(const v1::Dataset& dataset);

// Gives the vertices their stable ids, writes all arrays to `draft`, and returns a description of
// the vertex and edge types. What it writes depends neither on the order of the rows nor on the
// memory budget. With `require_trainable`, it refuses a graph on which node classification could
// not train. It consumes `graph`. Run it under CatchScratchErrors.
absl::StatusOr<v1::Dataset> WriteGraph(InputGraph& graph, bool require_trainable, Draft& draft);

}  // namespace cleave::store
