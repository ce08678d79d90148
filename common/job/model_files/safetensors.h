#pragma once

// The bytes of model.safetensors: a header's length, a JSON header, and then the tensors' values.
// Decoding takes untrusted bytes, and its INVALID_ARGUMENT is for the user.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "common/model/named_tensor.h"
#include "common/rpc/bytes.h"

namespace cleave {

// The encoders and the tensors' notes go in the file's metadata, so that the weights stay those
// that PyG expects. `encoders` may be null.
std::string EncodeSafetensors(const std::vector<NamedTensor>& tensors,
                              const v1::Encoders* encoders = nullptr);

// Takes only float32. The result has at least one tensor, and none is empty.
absl::StatusOr<std::vector<NamedTensor>> DecodeSafetensors(std::string_view file,
                                                           size_t most_bytes = kMaxModelBytes);

// `file` must have passed DecodeSafetensors. Nothing if it has no encoders, as PyG's own have not.
absl::StatusOr<std::optional<v1::Encoders>> DecodeEncoders(std::string_view file);

}  // namespace cleave
