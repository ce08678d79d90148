#pragma once

#include <string>

#include "absl/status/status.h"
#include "cleave/v1/catalog.pb.h"
#include "common/graph/precision.h"

namespace cleave::store {

// Replaces `rounded` with the chunk's features, each rounded to the nearest value of `precision`,
// ties to even. INVALID_ARGUMENT names the first that is not finite, before or after.
absl::Status RoundFeatures(const v1::VertexChunk& chunk, Precision precision, std::string& rounded);

}  // namespace cleave::store
