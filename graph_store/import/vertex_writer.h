#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "graph_store/database.h"
#include "graph_store/import/input_vertices.h"

namespace cleave::store {

// Writes the ids, labels and splits of vertex type number `type`, frees them, and describes the
// type. Returns the stable id of each code.
absl::StatusOr<std::vector<uint32_t>> WriteVertices(InputVertices& input, int32_t type,
                                                    v1::VertexType& description, Draft& draft);

}  // namespace cleave::store
