#include "client/cli/served_request.h"

#include <utility>

#include "client/cli/terminal.h"
#include "common/status.h"

namespace cleave {
namespace {

// They travel in one message, with the ids.
constexpr size_t kMostChangesBytes = size_t{48} << 20;

// Reads them as `cleave append` does.
absl::Status AddChanges(const std::string& path, const Client& client,
                        v1::PredictRequest& request) {
  CLEAVE_ASSIGN_OR_RETURN(DatasetFiles files, DatasetFiles::Open(path, {.of_changes = true}));
  CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset stored, client.GetDataset(request.config().dataset()));
  files.ConformTo(stored);
  size_t bytes = 0;
  const auto add = [&](const v1::ImportDatasetRequest& chunk) {
    bytes += chunk.ByteSizeLong();
    if (bytes > kMostChangesBytes) {
      return BadInput("the changes of --with are over ", kMostChangesBytes >> 20,
                      " MiB; store them with 'cleave append'");
    }
    *request.add_changes() = chunk;
    return absl::OkStatus();
  };
  return files.Read(add, [](const std::string& note) { Say("note: " + note); });
}

}  // namespace

absl::StatusOr<v1::PredictRequest> ServedRequest(const Arguments& arguments, Job& job,
                                                 const Client& client) {
  if (job.weights != nullptr) CLEAVE_RETURN_IF_ERROR(CheckServable(job.weights->size()));
  CLEAVE_RETURN_IF_ERROR(job.ResolveDataset(client));
  v1::PredictRequest request;
  request.mutable_ids()->Assign(arguments.ids.begin(), arguments.ids.end());
  request.set_model_job_id(job.model.model_job_id());
  if (job.weights != nullptr) {
    CLEAVE_ASSIGN_OR_RETURN(*request.mutable_model(), job.weights->Read(0, job.weights->size()));
  }
  *request.mutable_classes() = job.model.classes();
  *request.mutable_config() = job.config;
  if (!arguments.predict.changes.empty()) {
    CLEAVE_RETURN_IF_ERROR(AddChanges(arguments.predict.changes, client, request));
  }
  return request;
}

}  // namespace cleave
