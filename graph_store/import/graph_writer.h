#pragma once

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "graph_store/database.h"
#include "graph_store/import/input_graph.h"

namespace cleave::store {

absl::Status CheckDescriptionSize(const v1::Dataset& dataset);

// Gives `graph` its stable ids, writes its arrays to `draft`, and describes its vertex and edge
// types. What it writes depends neither on the order in which rows came nor on the budget. Uses
// `graph` up, and throws as a spool does.
absl::StatusOr<v1::Dataset> WriteGraph(InputGraph& graph, bool require_trainable, Draft& draft);

}  // namespace cleave::store
