#pragma once

// Converts a chunk's float32 features to the precision in which the dataset stores them.

#include <string>

#include "absl/status/status.h"
#include "cleave/v1/catalog.pb.h"
#include "common/graph/precision.h"

namespace cleave::store {

// Replaces `rounded` with the chunk's features, each rounded to the nearest value of `precision`,
// ties to even. Returns the index of the first row with a value that is then infinite, or the
// number of rows if there is none.
int64_t RoundFeatures(const v1::VertexChunk& chunk, Precision precision, std::string& rounded);

// The INVALID_ARGUMENT error for such a row, which names its first infinite value.
absl::Status RefuseFeatures(const v1::VertexChunk& chunk, int64_t row, Precision precision);

}  // namespace cleave::store
