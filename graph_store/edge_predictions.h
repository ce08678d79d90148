#pragma once

// The predictions of an edge task. Workers name an edge by its key, which says where it lies in the
// dataset (see WriteResultsRequest.vertices). Shares hold those keys in place of vertex numbers.
// The commit looks up each edge's source and id, so that the results outlive the dataset.

#include <cstdint>
#include <vector>

#include "cleave/v1/catalog.pb.h"
#include "graph_store/datasets.h"

namespace cleave::store {

struct EdgeKey {
  static constexpr int kDestinationShift = 32;
  static constexpr int64_t kHeldOut = int64_t{1} << 31;

  int64_t destination() const { return number >> kDestinationShift; }
  bool held_out() const { return (number & kHeldOut) != 0; }
  int64_t place() const { return number & (kHeldOut - 1); }

  int64_t number;
};

// Writes to `copy` what names each predicted edge of `type`. FAILED_PRECONDITION unless the shares
// predict either every edge of that type that the files gave, or none. A row for an added reverse
// is left out, since workers cannot tell those in a dataset without edge labels or ids.
absl::Status CopyPredictedEdges(const Snapshot& snapshot, const StoredDataset& dataset,
                                int32_t type, const std::vector<int64_t>& shares, Draft& copy);

// Streams the rows by ascending key. `copy` is the results' copy of their dataset, with `outputs`.
// It holds the ids of the sources' type in memory.
absl::Status SendEdgePredictions(const Snapshot& snapshot, const StoredDataset& copy,
                                 const std::vector<int64_t>& shares,
                                 Sink<v1::DownloadResultsResponse> sink);

}  // namespace cleave::store
