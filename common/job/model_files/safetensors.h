#pragma once

// The bytes of model.safetensors: a header's length, a JSON header, and then the tensors' values.
// Decoding takes untrusted bytes, and its INVALID_ARGUMENT is for the user.
//
// A table is a tensor of learned embeddings. Tables may not fit in memory, so here they are
// NamedTensors with a shape and no values, and their values are streamed.

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "common/job/model_files/model_file.h"
#include "common/model/named_tensor.h"

namespace cleave {

// The start of the file, up to the values of its tables, which the caller must append. Tables come
// last in `tensors`. The encoders and the tensors' notes go in the file's metadata, so that the
// weights stay those that PyG expects. `encoders` may be null.
std::string EncodeSafetensors(const std::vector<NamedTensor>& tensors,
                              const v1::Encoders* encoders = nullptr);

struct DecodedModel {
  std::vector<NamedTensor> tensors;
  std::map<std::string, int64_t> table_offsets;  // By name: where in the file its values start.
  // Nothing if the file has none, as PyG's own have not. Only their user needs them to be readable.
  absl::StatusOr<std::optional<v1::Encoders>> encoders = std::optional<v1::Encoders>();
};

// Takes only float32. The result has at least one tensor. `most_bytes` limits the values that are
// not in tables.
absl::StatusOr<DecodedModel> DecodeSafetensors(const ModelFile& file,
                                               int64_t most_bytes = kMaxModelBytes);

// Streams the first `rows` rows of one of the model's tables, which must have two dimensions.
// `take` gets some whole rows, after the number of the first.
absl::Status ReadTable(const ModelFile& file, const DecodedModel& model, const NamedTensor& table,
                       int64_t rows,
                       const std::function<absl::Status(int64_t, std::span<const float>)>& take);

}  // namespace cleave
