#pragma once

// A dataset's description as the engine sees it. The engine numbers the vertices of all types
// together, type after type, much as PyG's to_homogeneous does.

#include <cstdint>
#include <string>
#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "common/graph/graph_types.h"

namespace cleave {

// The number of a type's first vertex. Past the last type, that is the count of all.
int64_t FirstVertex(const v1::Dataset& dataset, int type);

inline int64_t VertexCount(const v1::Dataset& dataset) {
  return FirstVertex(dataset, dataset.vertex_types_size());
}

// The result does not list the vertices that appends have removed. The dataset must have at most
// kMaxVertices.
GraphTypes TypesOf(const v1::Dataset& dataset);

// Digests of a type's ids, one for its import and one for each append that added some, by which
// learned embeddings are matched to their vertices. A type that was stored without any gets one
// that only this import has.
std::vector<std::string> IdDigests(const v1::Dataset& dataset, int type);

// For messages: the types' names in quotes, or the first few of many.
std::string ListVertexTypes(const v1::Dataset& dataset);
std::string ListEdgeTypes(const v1::Dataset& dataset);

}  // namespace cleave
