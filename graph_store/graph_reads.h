#pragma once

// The reads by which samplers and workers load a graph: its labels and splits, its in-edges and its
// features. Each function serves the call of the same name in graph_store.proto, which has its
// contract. They stream messages of about a megabyte to `sink`, and stop at its first error. Each
// reads one version throughout, and any number may run at once. Those that take a lane send only
// its share.

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/lane.h"
#include "graph_store/stream.h"

namespace cleave::store {

absl::Status ReadVertices(const Snapshot& snapshot, const Lane& lane,
                          const v1::ReadVerticesRequest& request,
                          Sink<v1::ReadVerticesResponse> sink);
inline absl::Status ReadVertices(const Database& database, const v1::ReadVerticesRequest& request,
                                 Sink<v1::ReadVerticesResponse> sink) {
  return ReadVertices(Snapshot(database), Lane(), request, sink);
}

absl::Status ReadTopology(const Snapshot& snapshot, const Lane& lane,
                          const v1::ReadTopologyRequest& request,
                          Sink<v1::ReadTopologyResponse> sink);
inline absl::Status ReadTopology(const Database& database, const v1::ReadTopologyRequest& request,
                                 Sink<v1::ReadTopologyResponse> sink) {
  return ReadTopology(Snapshot(database), Lane(), request, sink);
}

absl::Status ReadFeatures(const Snapshot& snapshot, const Lane& lane,
                          const v1::ReadFeaturesRequest& request,
                          Sink<v1::ReadFeaturesResponse> sink);
inline absl::Status ReadFeatures(const Database& database, const v1::ReadFeaturesRequest& request,
                                 Sink<v1::ReadFeaturesResponse> sink) {
  return ReadFeatures(Snapshot(database), Lane(), request, sink);
}

}  // namespace cleave::store
