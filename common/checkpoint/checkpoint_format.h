#pragma once

// The stored form of a checkpoint, which workers write and which both they and the coordinator
// read. checkpoint.proto describes its fields. The store treats it as opaque bytes.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cleave/v1/checkpoint.pb.h"

namespace cleave {

inline constexpr int kCheckpointFormat = 2;

// Marks the message with the current format. RESOURCE_EXHAUSTED if it is over protobuf's limit of
// 2 GiB, since nothing could parse it.
absl::StatusOr<std::string> SerializeCheckpoint(v1::Checkpoint checkpoint);

// Takes a checkpoint of any released format, and returns it in the current one. DATA_LOSS if it is
// damaged or of a later format.
absl::StatusOr<v1::Checkpoint> ParseCheckpoint(std::string_view bytes);

// The length of one vertex's record of learned embeddings. Its number counts as one float, and its
// embedding at the best validation comes last.
constexpr int64_t EmbeddingRecordFloats(int64_t width, int64_t optimizer_states) {
  return 1 + (2 + optimizer_states) * width;
}

}  // namespace cleave
