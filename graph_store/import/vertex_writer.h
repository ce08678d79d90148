#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "graph_store/database.h"
#include "graph_store/import/input_vertices.h"

namespace cleave::store {

// With fewer labelled vertices than this, a drawn split holds out none.
inline constexpr int64_t kFewestToSplit = 10;

// The v1::Split that is drawn for a vertex: a tenth each for validation and for test. It depends on
// nothing but the user's id, so no seed, append or later import moves a vertex out of training.
uint8_t DrawSplit(std::string_view id);

// Writes the ids with these codes, and adds a digest to `description`, which must count them.
absl::Status WriteIds(const ValueDictionary& ids, const std::vector<uint32_t>& order, int32_t type,
                      v1::VertexType& description, Draft& draft);

// Writes the ids, labels and splits of vertex type number `type`, frees them, and describes the
// type. Returns the stable id of each code.
absl::StatusOr<std::vector<uint32_t>> WriteVertices(InputVertices& input, int32_t type,
                                                    v1::VertexType& description, Draft& draft);

}  // namespace cleave::store
