#pragma once

// model.safetensors.

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/named_tensor.h"

namespace cleave {

// Of a model that a job starts from, which travels in one message.
inline constexpr size_t kMaxModelBytes = 60 << 20;

std::string EncodeSafetensors(const std::vector<NamedTensor>& tensors);

// Takes only float32.
absl::StatusOr<std::vector<NamedTensor>> DecodeSafetensors(std::string_view file);

// INVALID_ARGUMENT if the file is unreadable, or for other features or classes than the dataset's.
// Takes a complete job, and a dataset that it can train on.
absl::Status CheckModelFits(std::string_view file, const v1::JobConfig& config,
                            const v1::Dataset& dataset);

}  // namespace cleave
