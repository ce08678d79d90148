#pragma once

// Reads a vertex type's table of targets. Every layer of a version has it in full, sorted by stable
// id and then by time.

#include <cstdint>
#include <vector>

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/datasets.h"

namespace cleave::store {

// The table's parallel arrays, in memory, as ReadTargets sends them.
struct StoredTargets {
  static absl::StatusOr<StoredTargets> Read(const Snapshot& snapshot, const StoredDataset& dataset,
                                            int32_t type);

  std::vector<int64_t> vertices;
  std::vector<int64_t> times;
  std::vector<int32_t> labels;
  std::vector<uint8_t> splits;
  std::vector<float> values;  // A row for each target, if the type has `value_names`.
};

// A v1::Split for each vertex of a type that has targets: training if any of its targets is, and
// otherwise none.
absl::StatusOr<std::vector<uint8_t>> SplitsOfTargetVertices(const Snapshot& snapshot,
                                                            const StoredDataset& dataset,
                                                            int32_t type);

// Serves the call of this name in graph_store.proto, which has its contract.
absl::Status ReadTargets(const Database& database, const v1::ReadTargetsRequest& request,
                         Sink<v1::ReadTargetsResponse> sink);

}  // namespace cleave::store
