#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "client/cli/job_calls.h"
#include "client/files/job_file.h"

namespace cleave {

// A trained model, read from the user's files.
struct SavedModel {
  // Takes the folder of a job's results, or a safetensors file of PyG's, or a folder with only
  // that.
  static absl::StatusOr<SavedModel> Read(const std::filesystem::path& path);

  // Has one worker predict every vertex of `other`'s dataset, within its budget.
  absl::StatusOr<std::unique_ptr<HelperJob>> Embed(const Client& client,
                                                   const v1::JobConfig& other) const;

  std::shared_ptr<const ModelFile> weights;
  JobFile job;          // Without a job.yaml, it has only the model that the weights suggest.
  v1::Classes classes;  // Empty without a report.json.
};

}  // namespace cleave
