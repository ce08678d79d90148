#pragma once

// The entry point of imports and appends. It reads the client's stream, and hands the rows to
// import/ for a whole graph, or to append/ for changes to the latest version.

#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/prediction.pb.h"
#include "graph_store/database.h"
#include "graph_store/stream.h"

namespace cleave::store {

// Stores the stream's rows as the dataset's next version, whole or not at all. If the latest
// version has these very rows already, as after a client's retry, it returns that one.
// catalog.proto has the full contract. Several calls may run at once.
absl::StatusOr<v1::ImportDatasetResponse> ImportDataset(Database& database,
                                                        Source<v1::ImportDatasetRequest> source);

// Makes a preview of an append (see previews.h), which lasts until `use` returns. prediction.proto
// has the contract.
absl::Status PreviewAppend(Database& database, const v1::PreviewAppendRequest& request,
                           Sink<v1::PreviewAppendResponse> use);

}  // namespace cleave::store
