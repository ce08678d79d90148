#include "server/grpc_cluster.h"

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/job/model_files/safetensors.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "server/attempt_run.h"

namespace cleave {
namespace {

// Work in proportion to a dataset has no deadline. Keepalive pings find a store that has gone.
enum class Wait { kBriefly, kWhileAlive };

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Ask(const v1::Daemon& store,
                             grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                          Response*),
                             const Request& request, Wait wait = Wait::kBriefly) {
  grpc::ClientContext context;
  if (wait == Wait::kBriefly) SetDeadline(context);
  Response response;
  const absl::Status status =
      FromGrpc((Stub(Connect(store.address())).*method)(&context, request, &response));
  if (status.ok()) return response;
  return absl::IsUnavailable(status) ? Blame(store, status) : status;
}

}  // namespace

absl::StatusOr<v1::Dataset> GrpcCluster::GetDataset(const v1::Daemon& store,
                                                    const v1::DatasetRef& dataset) {
  v1::GetDatasetRequest request;
  *request.mutable_dataset() = dataset;
  CLEAVE_ASSIGN_OR_RETURN(auto response,
                          Ask(store, &v1::CatalogService::Stub::GetDataset, request));
  return std::move(*response.mutable_dataset());
}

absl::StatusOr<v1::SurveyDatasetResponse> GrpcCluster::SurveyDataset(
    const v1::Daemon& store, const v1::SurveyDatasetRequest& request) {
  return Ask(store, &v1::GraphStoreService::Stub::SurveyDataset, request);
}

absl::StatusOr<TrainedModel> GrpcCluster::ReadModel(const v1::Daemon& store,
                                                    const std::string& job_id) {
  v1::DownloadResultsRequest request;
  request.set_job_id(job_id);
  grpc::ClientContext context;
  const auto stub = v1::CatalogService::NewStub(Connect(store.address()));
  const auto stream = stub->DownloadResults(&context, request);
  TrainedModel model;
  v1::DownloadResultsResponse piece;
  // The report follows the model. One that is too large is refused later.
  const auto has_enough = [&] {
    return piece.has_report() || model.weights.size() > kMaxModelBytes;
  };
  while (!has_enough() && stream->Read(&piece)) {
    if (piece.has_dataset()) model.classes = piece.dataset().outputs();
    model.weights += piece.model();
  }
  if (has_enough()) context.TryCancel();
  const absl::Status status = FromGrpc(stream->Finish());
  if (has_enough() || status.ok()) return model;
  return absl::IsUnavailable(status) ? Blame(store, status) : status;
}

absl::StatusOr<Ending> GrpcCluster::Run(const AttemptPlan& plan, AttemptMonitor& monitor,
                                        const ProgressSink& sink) {
  return RunOverGrpc(plan, monitor, sink);
}

absl::Status GrpcCluster::DeleteCheckpoint(const v1::Daemon& store, const std::string& job_id) {
  v1::DeleteCheckpointRequest request;
  request.set_job_id(job_id);
  return Ask(store, &v1::GraphStoreService::Stub::DeleteCheckpoint, request).status();
}

absl::Status GrpcCluster::DeleteResults(const v1::Daemon& store, const std::string& job_id) {
  v1::DeleteResultsRequest request;
  request.set_job_id(job_id);
  const absl::Status deleted =
      Ask(store, &v1::CatalogService::Stub::DeleteResults, request).status();
  return absl::IsNotFound(deleted) ? absl::OkStatus() : deleted;
}

absl::Status GrpcCluster::DeleteDataset(const v1::Daemon& store, const std::string& name) {
  v1::DeleteDatasetRequest request;
  request.set_name(name);
  return Ask(store, &v1::CatalogService::Stub::DeleteDataset, request).status();
}

absl::StatusOr<v1::CompactDatasetResponse> GrpcCluster::CompactDataset(
    const v1::Daemon& store, const v1::CompactDatasetRequest& request) {
  return Ask(store, &v1::CatalogService::Stub::CompactDataset, request, Wait::kWhileAlive);
}

absl::StatusOr<bool> GrpcCluster::HasResults(const v1::Daemon& store, const std::string& job_id) {
  v1::ListResultsRequest request;
  request.set_page_token(job_id);
  CLEAVE_ASSIGN_OR_RETURN(const auto page,
                          Ask(store, &v1::CatalogService::Stub::ListResults, request));
  return !page.results().empty() && page.results(0).job_id() == job_id;
}

}  // namespace cleave
