#pragma once

#include <string>

#include "absl/status/status.h"
#include "cleave/v1/catalog.pb.h"
#include "common/graph/precision.h"

namespace cleave::store {

// Replaces `rounded` with the chunk's features, each rounded to the nearest value of `precision`,
// ties to even. Returns how many rows come before the first with a value that is then infinite.
int64_t RoundFeatures(const v1::VertexChunk& chunk, Precision precision, std::string& rounded);

// INVALID_ARGUMENT, naming the row's first such value.
absl::Status RefuseFeatures(const v1::VertexChunk& chunk, int64_t row, Precision precision);

}  // namespace cleave::store
