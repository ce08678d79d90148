#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "common/job/model_files/model_file.h"

namespace cleave {

// Opens a user's safetensors file, on this machine or in S3, and reads none of it yet.
// INVALID_ARGUMENT, now or from a read, names a file that cannot be read.
absl::StatusOr<std::shared_ptr<const ModelFile>> OpenWeights(const std::filesystem::path& path);

}  // namespace cleave
