#pragma once

// Writes an import's ids, labels and splits, and generates a split if the files have none.

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "graph_store/database.h"
#include "graph_store/import/input_vertices.h"

namespace cleave::store {

// With fewer labelled vertices than this, a generated split puts them all in training.
inline constexpr int64_t kFewestToSplit = 10;

// The v1::Splits that may be generated for a vertex.
struct SplitsOfId {
  uint8_t of_all = 0;       // Training, or with a chance of a tenth each, validation or test.
  uint8_t of_held_out = 0;  // Validation or test, with equal chances.
};

// They depend on nothing but the user's id, so they are the same for every seed, append and later
// import.
SplitsOfId SplitsForId(std::string_view id);

// Writes the ids whose codes are in `order`, and adds their digest to `description`, whose `count`
// must include them already.
absl::Status WriteIds(const ValueDictionary& ids, const std::vector<uint32_t>& order, int32_t type,
                      v1::VertexType& description, Draft& draft);

// Writes the times of the vertices in `order`, if there are any.
absl::Status WriteTimes(const std::vector<int64_t>& times, const std::vector<uint32_t>& order,
                        int32_t type, Draft& draft);

// Writes the ids, labels, splits and times of vertex type number `type`, frees them, and describes
// the type. Returns the stable id of each code.
absl::StatusOr<std::vector<uint32_t>> WriteVertices(InputVertices& input, int32_t type,
                                                    v1::VertexType& description, Draft& draft);

}  // namespace cleave::store
