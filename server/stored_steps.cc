// Reads the steps of a job that has ended from the store.

#include <nlohmann/json.hpp>

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/checkpoint/checkpoint_format.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "common/status.h"
#include "server/grpc_cluster.h"

namespace cleave {
namespace {

using StoredSteps = google::protobuf::RepeatedPtrField<v1::Step>;

void AppendStep(StoredSteps& steps, double loss, double seconds) {
  v1::Step& step = *steps.Add();
  step.set_step(steps.size());
  step.set_loss(loss);
  step.set_seconds(seconds);
}

void NoteValidation(StoredSteps& steps, int64_t step, double score) {
  if (step >= 1 && step <= steps.size()) steps[static_cast<int>(step - 1)].set_val_score(score);
}

absl::StatusOr<std::string> DownloadReport(const v1::Daemon& store, const std::string& job_id) {
  v1::DownloadResultsRequest request;
  request.set_job_id(job_id);
  grpc::ClientContext context;
  const auto stub = v1::CatalogService::NewStub(Connect(store.address()));
  const auto stream = stub->DownloadResults(&context, request);
  std::string report;
  // The predictions follow the report.
  v1::DownloadResultsResponse piece;
  while (!piece.has_predictions() && stream->Read(&piece)) report += piece.report();
  if (piece.has_predictions()) context.TryCancel();
  const absl::Status status = FromGrpc(stream->Finish());
  if (!piece.has_predictions()) CLEAVE_RETURN_IF_ERROR(status);
  return report;
}

absl::StatusOr<StoredSteps> StepsInReport(const v1::Daemon& store, const v1::Job& job) {
  CLEAVE_ASSIGN_OR_RETURN(const std::string text, DownloadReport(store, job.id()));
  try {
    const auto report = nlohmann::json::parse(text);
    StoredSteps steps;
    for (const auto& step : report.at("steps")) {
      AppendStep(steps, step.at("loss").get<double>(), step.at("seconds").get<double>());
    }
    for (const auto& validation : report.at("validations")) {
      const auto score = validation.find(job.config().eval().metric());
      if (score == validation.end() || !score->is_number()) continue;
      NoteValidation(steps, validation.at("step").get<int64_t>(), score->get<double>());
    }
    return steps;
  } catch (const nlohmann::json::exception& error) {
    return absl::DataLossError(absl::StrCat("the job's report is damaged: ", error.what()));
  }
}

absl::StatusOr<StoredSteps> StepsInCheckpoint(const v1::Daemon& store, const v1::Job& job) {
  // As checkpoint.proto has them.
  struct PackedStep {
    double loss;
    double seconds;
  };
  struct PackedValidation {
    int64_t step;
    double score;
  };
  v1::ReadCheckpointRequest request;
  request.set_job_id(job.id());
  grpc::ClientContext context;
  const auto stub = v1::GraphStoreService::NewStub(Connect(store.address()));
  const auto stream = stub->ReadCheckpoint(&context, request);
  std::string bytes;
  for (v1::ReadCheckpointResponse chunk; stream->Read(&chunk);) bytes += chunk.data();
  const absl::Status status = FromGrpc(stream->Finish());
  StoredSteps steps;
  if (absl::IsNotFound(status)) return steps;
  CLEAVE_RETURN_IF_ERROR(status);
  CLEAVE_ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, ParseCheckpoint(bytes));
  for (const auto& [loss, seconds] : ValuesIn<PackedStep>(checkpoint.steps())) {
    AppendStep(steps, loss, seconds);
  }
  for (const auto& [step, score] : ValuesIn<PackedValidation>(checkpoint.validations())) {
    NoteValidation(steps, step, score);
  }
  return steps;
}

}  // namespace

absl::StatusOr<StoredSteps> GrpcCluster::ReadSteps(const v1::Daemon& store, const v1::Job& job) {
  absl::StatusOr<StoredSteps> steps = job.state() == v1::JOB_STATE_SUCCEEDED
                                          ? StepsInReport(store, job)
                                          : StepsInCheckpoint(store, job);
  if (absl::IsUnavailable(steps.status())) return Blame(store, steps.status());
  return steps;
}

}  // namespace cleave
