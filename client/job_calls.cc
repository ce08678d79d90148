// Client's calls about jobs: submitting, following and ending them, and asking a model online.

#include <algorithm>
#include <utility>

#include "cleave/v1/coordinator.grpc.pb.h"
#include "cleave/v1/prediction.grpc.pb.h"
#include "client/client.h"
#include "client/connection.h"
#include "common/job/model_files/model_file.h"
#include "common/rpc/bytes.h"
#include "common/rpc/sha256.h"

namespace cleave {
namespace {

using Coordinator = v1::CoordinatorService::Stub;

bool HasEnded(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_SUCCEEDED || job.state() == v1::JOB_STATE_FAILED ||
         job.state() == v1::JOB_STATE_CANCELLED;
}

}  // namespace

absl::StatusOr<v1::Job> Client::SubmitJob(const v1::JobConfig& config,
                                          const std::string& request_id,
                                          const std::string& model) const {
  v1::SubmitJobRequest request;
  request.set_request_id(request_id);
  request.set_model(model);
  *request.mutable_config() = config;
  return SubmitJob(request);
}

absl::StatusOr<v1::Job> Client::SubmitJob(const v1::SubmitJobRequest& request,
                                          const ModelFile* weights) const {
  CLEAVE_ASSIGN_OR_RETURN(auto coordinator, connection_->MakeUploadStub<Coordinator>(stop_));
  StoppableContext context(stop_);
  const UploadWatchdog watchdog = connection_->Watch(context);
  if (weights == nullptr && request.model().size() <= kMaxModelBytesInMessage) {
    v1::SubmitJobResponse response;
    CLEAVE_RETURN_IF_ERROR(connection_->Explain(
        watchdog.Outcome(coordinator.SubmitJob(&context, request, &response))));
    return response.job();
  }
  const ModelInMemory in_request(request.model());
  const ModelFile& model = weights != nullptr ? *weights : in_request;
  v1::SubmitLargeJobResponse response;
  const auto stream = coordinator.SubmitLargeJob(&context, &response);
  v1::SubmitLargeJobRequest piece;
  // If a write fails, the call's status says why.
  bool open = true;
  absl::Status read = model.Stream(0, model.size(), [&](std::string_view bytes) {
    piece.set_model(bytes);
    open = stream->Write(piece);
    return open ? absl::OkStatus() : absl::CancelledError();
  });
  if (open && !read.ok()) {
    context.TryCancel();
    stream->Finish();
    return read;
  }
  *piece.mutable_job() = request;
  piece.mutable_job()->clear_model();
  if (open) stream->WriteLast(piece, {});
  CLEAVE_RETURN_IF_ERROR(connection_->Explain(watchdog.Outcome(stream->Finish())));
  return response.job();
}

absl::StatusOr<v1::Job> Client::GetJob(const std::string& id) const {
  v1::GetJobRequest request;
  request.set_job_id(id);
  CLEAVE_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(stop_, &Coordinator::GetJob, request));
  return response.job();
}

absl::StatusOr<std::vector<v1::Job>> Client::ListJobs() const {
  return connection_->List<v1::Job>(stop_, &Coordinator::ListJobs, &v1::ListJobsResponse::jobs);
}

absl::StatusOr<v1::Job> Client::CancelJob(const std::string& id) const {
  v1::CancelJobRequest request;
  request.set_job_id(id);
  CLEAVE_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(stop_, &Coordinator::CancelJob, request));
  return response.job();
}

absl::StatusOr<v1::Job> Client::ResumeJob(const std::string& id) const {
  v1::ResumeJobRequest request;
  request.set_job_id(id);
  CLEAVE_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(stop_, &Coordinator::ResumeJob, request));
  return response.job();
}

absl::Status Client::DeleteJob(const std::string& id) const {
  v1::DeleteJobRequest request;
  request.set_job_id(id);
  return connection_->Call(stop_, &Coordinator::DeleteJob, request).status();
}

absl::StatusOr<v1::Job> Client::WatchJob(
    const std::string& id, const std::function<void(const v1::Job&)>& on_change) const {
  v1::WatchJobRequest request;
  request.set_job_id(id);
  CLEAVE_ASSIGN_OR_RETURN(auto coordinator, connection_->MakeStub<Coordinator>(stop_));
  StoppableContext context(stop_);
  const auto stream = coordinator.WatchJob(&context, request);
  v1::Job job;
  CLEAVE_RETURN_IF_ERROR(
      connection_->Drain<v1::WatchJobResponse>(context, *stream, [&](const auto& response) {
        job = response.job();
        on_change(job);
        return absl::OkStatus();
      }));
  if (!HasEnded(job)) return absl::UnavailableError("the coordinator stopped reporting job " + id);
  return job;
}

int64_t CountWorkersForJobs(const std::vector<v1::Daemon>& daemons) {
  return std::ranges::count_if(daemons, [](const v1::Daemon& daemon) {
    return daemon.role() == v1::ROLE_WORKER && !daemon.serve_only();
  });
}

absl::StatusOr<v1::PredictResponse> Client::Predict(v1::PredictRequest request) const {
  CLEAVE_ASSIGN_OR_RETURN(auto predictions,
                          connection_->MakeUploadStub<v1::PredictionService::Stub>(stop_));
  v1::PredictResponse response;
  CLEAVE_RETURN_IF_ERROR(CallWithModel(request, [&] {
    StoppableContext context(stop_);
    const UploadWatchdog watchdog = connection_->Watch(context);
    return connection_->Explain(
        watchdog.Outcome(predictions.Predict(&context, request, &response)));
  }));
  return response;
}

absl::Status Client::CallWithModel(v1::PredictRequest& request,
                                   const std::function<absl::Status()>& call) const {
  // Other clients' uploads may push this one out before it is used.
  constexpr int kMostUploads = 3;
  if (request.model().empty()) return call();
  const std::string model = std::exchange(*request.mutable_model(), {});
  request.set_model_sha256(Sha256(model));
  absl::Status status = call();
  for (int uploads = 0; uploads < kMostUploads && absl::IsFailedPrecondition(status); ++uploads) {
    CLEAVE_RETURN_IF_ERROR(UploadModel(model));
    status = call();
  }
  return status;
}

absl::Status Client::UploadModel(const std::string& model) const {
  CLEAVE_ASSIGN_OR_RETURN(auto predictions,
                          connection_->MakeUploadStub<v1::PredictionService::Stub>(stop_));
  StoppableContext context(stop_);
  const UploadWatchdog watchdog = connection_->Watch(context);
  v1::UploadModelResponse response;
  const auto stream = predictions.UploadModel(&context, &response);
  v1::UploadModelRequest piece;
  for (size_t index = 0; index < ChunkCount(model); ++index) {
    piece.set_model(ChunkOf(model, index));
    // If a write fails, the call's status says why.
    if (!stream->Write(piece)) break;
  }
  stream->WritesDone();
  return connection_->Explain(watchdog.Outcome(stream->Finish()));
}

}  // namespace cleave
