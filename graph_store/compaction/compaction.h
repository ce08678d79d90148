#pragma once

// Compaction of a dataset, as `cleave compact` asks for. Each append adds a layer that reads must
// merge (see datasets.h), so many appends cost time and space. This is unrelated to RocksDB's
// compaction.

#include "cleave/v1/catalog.pb.h"
#include "graph_store/database.h"

namespace cleave::store {

// Merges the layers, and frees the versions that are not to be kept. Reads and appends may go on
// meanwhile. If it fails midway, every version that is left is whole. catalog.proto has the
// contract.
absl::StatusOr<v1::CompactDatasetResponse> CompactDataset(Database& database,
                                                          const v1::CompactDatasetRequest& request);

}  // namespace cleave::store
