#pragma once

// Writes a job's results folder: the model, the report and its page, the job file, and the tables
// of predictions and embeddings.

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/job.pb.h"
#include "client/files/output_folder.h"

namespace cleave {

// Saves results as they are downloaded. Files appear whole, at Finish, or not at all. `inputs` are
// the files that the command reads, which are never replaced. For one thread at a time.
class ResultsWriter {
 public:
  // Finds out before the job runs whether its results could be saved, as OutputFolder::Check does.
  static absl::Status Check(const std::filesystem::path& folder, const v1::JobConfig& job,
                            const Paths& inputs);
  // Makes `folder` if need be. INVALID_ARGUMENT if it cannot be written to.
  static absl::StatusOr<std::unique_ptr<ResultsWriter>> Create(const std::filesystem::path& folder,
                                                               const Paths& inputs = {});

  virtual ~ResultsWriter() = default;

  // Takes the messages in the order in which DownloadResults sends them.
  virtual absl::Status Add(const v1::DownloadResultsResponse& piece) = 0;

  // Replaces an earlier run's results, and removes those of its files that this job does not have.
  virtual absl::Status Finish(const std::string& job_yaml) = 0;
};

}  // namespace cleave
