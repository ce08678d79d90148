#include "server/grpc_cluster.h"

#include <list>
#include <thread>

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "cleave/v1/worker.grpc.pb.h"
#include "common/graph/waiting.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "common/status.h"
#include "server/attempt_run.h"
#include "server/daemon_device.h"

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

// One worker's part in a measurement, on a thread of its own. Destruction cancels it.
class InterconnectCall {
 public:
  InterconnectCall(const v1::Daemon& worker, const v1::MeasureInterconnectRequest& request,
                   AttemptMonitor& monitor)
      : thread_([this, &worker, request, &monitor] {
          // The rounds are brief, but NCCL takes many seconds to connect a large group.
          constexpr std::chrono::seconds kDeadline{60};
          SetDeadline(context_, kDeadline);
          v1::WorkerService::Stub stub(Connect(worker.address()));
          monitor.Report(worker,
                         FromGrpc(stub.MeasureInterconnect(&context_, request, &response_)));
        }) {}
  ~InterconnectCall() { context_.TryCancel(); }

  // Once it has reported a success.
  ExchangeRates rates() const {
    return {response_.bytes_per_second(), response_.latency_seconds()};
  }

 private:
  grpc::ClientContext context_;
  v1::MeasureInterconnectResponse response_;
  std::jthread thread_;  // Last, since it uses the rest.
};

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
  return Ask(store, &v1::GraphStoreService::Stub::SurveyDataset, request, Wait::kWhileAlive);
}

absl::StatusOr<TrainedModel> GrpcCluster::ReadModel(const v1::Daemon& store,
                                                    const std::string& job_id, JobModel weights,
                                                    const Abandoned& abandoned) {
  v1::DownloadResultsRequest request;
  request.set_job_id(job_id);
  grpc::ClientContext context;
  const auto stub = v1::CatalogService::NewStub(Connect(store.address()));
  const auto stream = stub->DownloadResults(&context, request);
  TrainedModel model{std::move(weights), {}};
  v1::DownloadResultsResponse piece;
  absl::Status appended;
  // The report follows the model.
  const auto has_enough = [&] { return piece.has_report() || !appended.ok(); };
  while (!has_enough() && stream->Read(&piece)) {
    if (piece.has_dataset()) model.classes = piece.dataset().outputs();
    appended = abandoned() ? absl::CancelledError("the request was cancelled")
                           : model.weights.Append(piece.model());
  }
  if (has_enough()) context.TryCancel();
  const absl::Status status = FromGrpc(stream->Finish());
  CLEAVE_RETURN_IF_ERROR(appended);
  if (has_enough() || status.ok()) return model;
  return absl::IsUnavailable(status) ? Blame(store, status) : status;
}

absl::StatusOr<ExchangeRates> GrpcCluster::MeasureInterconnect(const v1::Attempt& attempt,
                                                               std::span<const v1::Daemon> workers,
                                                               const Abandoned& abandoned) {
  // Not the attempt's own monitor, since a failure here does not end the attempt.
  AttemptMonitor monitor;
  const std::jthread watcher([&](const std::stop_token& stop) {
    constexpr std::chrono::milliseconds kPollInterval{50};
    while (SleepUnlessStopped(kPollInterval, stop)) {
      if (abandoned()) monitor.Stop(absl::CancelledError("the attempt has ended"));
    }
  });
  v1::MeasureInterconnectRequest request;
  *request.mutable_attempt() = attempt;
  request.set_workers(static_cast<int>(workers.size()));
  request.set_use_nccl(CanUseNccl(workers));
  std::list<InterconnectCall> calls;
  for (const v1::Daemon& worker : workers) {
    request.set_rank(static_cast<int>(calls.size()));
    calls.emplace_back(worker, request, monitor);
  }
  CLEAVE_RETURN_IF_ERROR(monitor.Await(request.workers()));
  return calls.front().rates();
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
