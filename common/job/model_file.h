#pragma once

// model.safetensors.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"
#include "common/model/named_tensor.h"
#include "common/rpc/bytes.h"

namespace cleave {

// DistMult's vector for each edge type.
inline constexpr char kDecoderWeights[] = "decoder.weight";

// The encoders go in the file's metadata, so that the weights stay those that PyG expects.
std::string EncodeSafetensors(const std::vector<NamedTensor>& tensors,
                              const v1::Encoders* encoders = nullptr);

// Takes only float32.
absl::StatusOr<std::vector<NamedTensor>> DecodeSafetensors(std::string_view file,
                                                           size_t most_bytes = kMaxModelBytes);

// Those of a file that DecodeSafetensors takes, if it has any.
absl::StatusOr<std::optional<v1::Encoders>> DecodeEncoders(std::string_view file);

// A prediction carries its model in one message.
absl::Status CheckSmallEnoughToPredict(std::string_view file);

// What the names and shapes of weights tell of their model: one of the four built in.
absl::StatusOr<v1::ModelConfig> RecognizeModel(const std::vector<NamedTensor>& tensors);

// The width of the last layer's output, or 0 if `tensors` do not say.
int64_t CountLogits(const std::vector<NamedTensor>& tensors, int layers);

// Notes on the weights which vertices and types they are for.
void NoteDataset(std::vector<NamedTensor>& tensors, const v1::JobConfig& config,
                 const v1::Dataset& dataset);

// INVALID_ARGUMENT names a weight that is missing, left over, not finite, or of another shape than
// the job and the dataset need. Embeddings may lack the vertices of later appends. Takes a complete
// job, and a dataset with the model's outputs.
absl::Status CheckModelFits(const std::vector<NamedTensor>& tensors, const v1::JobConfig& config,
                            const v1::Dataset& dataset);

}  // namespace cleave
