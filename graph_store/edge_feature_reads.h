#pragma once

// The read by which workers and loaders get the features and ids of edges. It streams as those of
// graph_reads.h do.

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/lane.h"
#include "graph_store/stream.h"

namespace cleave::store {

// Serves the call of this name in graph_store.proto, which has its contract.
absl::Status ReadEdgeFeatures(const Snapshot& snapshot, const Lane& lane,
                              const v1::ReadEdgeFeaturesRequest& request,
                              Sink<v1::ReadEdgeFeaturesResponse> sink);
inline absl::Status ReadEdgeFeatures(const Database& database,
                                     const v1::ReadEdgeFeaturesRequest& request,
                                     Sink<v1::ReadEdgeFeaturesResponse> sink) {
  return ReadEdgeFeatures(Snapshot(database), Lane(), request, sink);
}

}  // namespace cleave::store
