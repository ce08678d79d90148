#pragma once

// The calls that look up the user's own vertex ids. Samplers and workers otherwise use stable ids.
// The contracts of ReadIds and FindVertices are in graph_store.proto, and that of ListDestinations
// is in catalog.proto. Any number may run at once.

#include "absl/functional/function_ref.h"
#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/datasets.h"
#include "graph_store/stream.h"

namespace cleave::store {

absl::Status ReadIds(const Database& database, const v1::ReadIdsRequest& request,
                     Sink<v1::ReadIdsResponse> sink);

absl::Status FindVertices(const Database& database, const v1::FindVerticesRequest& request,
                          v1::FindVerticesResponse& response);

absl::Status ListDestinations(const Database& database, const v1::ListDestinationsRequest& request,
                              Sink<v1::ListDestinationsResponse> sink);

// Fills `column` with one chunk of a type's ids after another, and calls `send` for each.
absl::Status StreamIds(const Snapshot& snapshot, const StoredDataset& dataset, int32_t type,
                       v1::ValueColumn& column, absl::FunctionRef<absl::Status()> send);

}  // namespace cleave::store
