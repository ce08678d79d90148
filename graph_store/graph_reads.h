#pragma once

// Gathers the rows that samplers and workers ask for. graph_store.proto has the contracts.

#include "cleave/v1/graph_store.pb.h"
#include "graph_store/database.h"
#include "graph_store/stream.h"

namespace cleave::store {

absl::Status ReadVertices(const Database& database, const v1::ReadVerticesRequest& request,
                          Sink<v1::ReadVerticesResponse> sink);

absl::Status ReadTopology(const Database& database, const v1::ReadTopologyRequest& request,
                          Sink<v1::ReadTopologyResponse> sink);

absl::Status ReadFeatures(const Database& database, const v1::ReadFeaturesRequest& request,
                          Sink<v1::ReadFeaturesResponse> sink);

}  // namespace cleave::store
