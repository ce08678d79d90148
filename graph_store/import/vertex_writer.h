#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "common/graph/keyed_random.h"
#include "graph_store/database.h"
#include "graph_store/import/input_vertices.h"

namespace cleave::store {

// The split belongs to the dataset, so no job's seed changes it.
inline KeyedRandom SplitRandom(int32_t type) { return KeyedRandom(0, Purpose::kSplit).With(type); }

// Writes the ids with these codes, and adds a digest to `description`, which must count them.
absl::Status WriteIds(const ValueDictionary& ids, const std::vector<uint32_t>& order, int32_t type,
                      v1::VertexType& description, Draft& draft);

// Writes the ids, labels and splits of vertex type number `type`, frees them, and describes the
// type. Returns the stable id of each code.
absl::StatusOr<std::vector<uint32_t>> WriteVertices(InputVertices& input, int32_t type,
                                                    v1::VertexType& description, Draft& draft);

}  // namespace cleave::store
