#include "server/grpc_cluster.h"

#include <list>
#include <span>
#include <thread>
#include <utility>

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "cleave/v1/sampler.grpc.pb.h"
#include "cleave/v1/worker.grpc.pb.h"
#include "common/job/layout_choice.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace cleave {
namespace {

using Channel = std::shared_ptr<grpc::Channel>;

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Ask(const v1::Daemon& store,
                             grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                          Response*),
                             const Request& request) {
  grpc::ClientContext context;
  SetDeadline(context);
  Response response;
  const absl::Status status =
      FromGrpc((Stub(Connect(store.address())).*method)(&context, request, &response));
  if (status.ok()) return response;
  return absl::IsUnavailable(status) ? Blame(store, status) : status;
}

// The calls of one attempt. Each runs on a thread of its own while Run waits on the monitor, so
// that any failure interrupts any stage. Destruction cancels those still open.
class AttemptCalls {
 public:
  AttemptCalls(const AttemptPlan& plan, AttemptMonitor& monitor, const ProgressSink& sink)
      : plan_(plan), monitor_(monitor), sink_(sink) {}

  ~AttemptCalls() {
    for (Call& call : calls_) call.context.TryCancel();
  }

  absl::StatusOr<Ending> Run() {
    // Otherwise the death of a daemon that is waiting for its turn would show only in its lease.
    StartAll(plan_.workers, &AttemptCalls::WatchHealth);
    StartAll(plan_.samplers, &AttemptCalls::WatchHealth);
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::GetDataset));
    if (dataset_.created_unix_ms() != plan_.dataset_created_unix_ms) {
      return absl::FailedPreconditionError("the job's dataset has been deleted");
    }
    CLEAVE_ASSIGN_OR_RETURN(assignment_, plan_.SharedAssignment(dataset_));
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::HoldAttempt));
    ReportFirstStep();
    CLEAVE_RETURN_IF_ERROR(ProvideLayout());
    sink_("loading the graph", nullptr);
    CLEAVE_RETURN_IF_ERROR(CallAll(plan_.samplers, &AttemptCalls::HostAttempt));
    sink_("loading features", nullptr);
    CLEAVE_RETURN_IF_ERROR(CallAll(plan_.workers, &AttemptCalls::Train));
    if (paused_) return Repartition();
    sink_("saving results", nullptr);
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::CommitResults));
    return Ending();
  }

 private:
  struct Call {
    int rank = 0;
    Channel channel;
    grpc::ClientContext context;
    std::jthread thread;
  };
  using Method = grpc::Status (AttemptCalls::*)(Call&);

  absl::Status ProvideLayout() {
    if (IsImplied(assignment_.layout())) return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::HasLayout));
    if (has_layout_) return absl::OkStatus();
    const v1::ParallelConfig& parallel = assignment_.config().parallel();
    if (NamesStoredLayout(parallel.partitioner()) || NamesStoredLayout(parallel.order())) {
      ReplaceStoredLayout(assignment_);
      return ProvideLayout();
    }
    sink_("partitioning", nullptr);
    *layout_request_.mutable_layout()->mutable_config() = assignment_.config();
    return CallOne(plan_.samplers.front(), &AttemptCalls::ComputeLayout);
  }

  absl::StatusOr<Ending> Repartition() {
    constexpr int64_t kTrafficSteps = 4;
    sink_("repartitioning", nullptr);
    v1::MakeLayoutRequest& wanted = *layout_request_.mutable_layout();
    *wanted.mutable_config() = assignment_.config();
    wanted.mutable_config()->mutable_parallel()->set_order(plan_.config.parallel().order());
    *wanted.mutable_config() = WithEmbedPart(wanted.config());
    *wanted.mutable_embeddings() = plan_.attempt;
    wanted.set_traffic_steps(kTrafficSteps);
    *layout_request_.mutable_current() = assignment_.layout();
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.samplers.front(), &AttemptCalls::ComputeLayout));
    return Ending{WeighMove(assignment_.config(), dataset_, assignment_.pause_step(),
                            computed_.current_traffic(), computed_.layout().report().traffic())};
  }

  absl::Status CallOne(const v1::Daemon& daemon, Method method) {
    return CallAll({&daemon, 1}, method);
  }

  absl::Status CallAll(std::span<const v1::Daemon> daemons, Method method) {
    StartAll(daemons, method);
    return monitor_.Await(static_cast<int>(daemons.size()));
  }

  void StartAll(std::span<const v1::Daemon> daemons, Method method) {
    int rank = 0;
    for (const v1::Daemon& daemon : daemons) {
      Call& call = calls_.emplace_back();
      call.rank = rank++;
      call.channel = Connect(daemon.address());
      call.thread = std::jthread([this, &daemon, &call, method] {
        monitor_.Report(daemon, FromGrpc((this->*method)(call)));
      });
    }
  }

  // Lasts as long as the daemon does.
  grpc::Status WatchHealth(Call& call) {
    const auto stub = grpc::health::v1::Health::NewStub(call.channel);
    const auto stream = stub->Watch(&call.context, {});
    for (grpc::health::v1::HealthCheckResponse health; stream->Read(&health);) {
    }
    grpc::Status status = stream->Finish();
    return status.ok() ? grpc::Status(grpc::StatusCode::UNAVAILABLE, "it stopped serving") : status;
  }

  grpc::Status GetDataset(Call& call) {
    SetDeadline(call.context);
    v1::GetDatasetRequest request;
    *request.mutable_dataset() = plan_.config.dataset();
    v1::GetDatasetResponse response;
    grpc::Status status =
        v1::CatalogService::NewStub(call.channel)->GetDataset(&call.context, request, &response);
    dataset_ = std::move(*response.mutable_dataset());
    return status;
  }

  // Like HostAttempt it stays open, which also shows the store's death at once.
  grpc::Status HoldAttempt(Call& call) {
    v1::HoldAttemptRequest request;
    *request.mutable_attempt() = plan_.attempt;
    const auto stub = v1::GraphStoreService::NewStub(call.channel);
    const auto stream = stub->HoldAttempt(&call.context, request);
    if (v1::HoldAttemptResponse held; stream->Read(&held)) {
      assignment_.set_first_step(held.checkpoint_step());
      // An attempt on one part may have gone past it.
      if (assignment_.pause_step() < held.checkpoint_step()) assignment_.clear_pause_step();
      monitor_.Report(plan_.store, absl::OkStatus());
    }
    grpc::Status status = stream->Finish();
    if (status.ok()) return {grpc::StatusCode::ABORTED, "the store let go of the job"};
    return status;
  }

  void ReportFirstStep() {
    v1::Progress progress = plan_.progress;
    progress.set_step(assignment_.first_step());
    progress.set_checkpoint_step(assignment_.first_step());
    progress.set_resumed_step(assignment_.first_step());
    *progress.mutable_decisions() = assignment_.decisions();
    sink_("starting", &progress);
  }

  grpc::Status HasLayout(Call& call) {
    SetDeadline(call.context);
    v1::HasLayoutRequest request;
    *request.mutable_layout() = assignment_.layout();
    v1::HasLayoutResponse response;
    grpc::Status status =
        v1::GraphStoreService::NewStub(call.channel)->HasLayout(&call.context, request, &response);
    has_layout_ = response.stored();
    return status;
  }

  grpc::Status ComputeLayout(Call& call) {
    *layout_request_.mutable_dataset() = dataset_;
    *layout_request_.mutable_store() = assignment_.store();
    const auto stub = v1::SamplerService::NewStub(call.channel);
    const auto stream = stub->ComputeLayout(&call.context, layout_request_);
    for (v1::ComputeLayoutResponse response; stream->Read(&response);) computed_ = response;
    return stream->Finish();
  }

  // Reports success once the sampler is ready. The call then stays open, so any end is a failure.
  grpc::Status HostAttempt(Call& call) {
    const auto stub = v1::SamplerService::NewStub(call.channel);
    const auto stream = stub->HostAttempt(&call.context, Request<v1::HostAttemptRequest>(call));
    v1::HostAttemptResponse ready;
    if (stream->Read(&ready)) monitor_.Report(plan_.samplers[call.rank], absl::OkStatus());
    grpc::Status status = stream->Finish();
    if (status.ok()) return {grpc::StatusCode::ABORTED, "the sampler stopped serving the job"};
    return status;
  }

  grpc::Status Train(Call& call) {
    const auto stub = v1::WorkerService::NewStub(call.channel);
    auto request = Request<v1::TrainRequest>(call);
    if (assignment_.first_step() == 0) request.set_model(plan_.model);
    const auto stream = stub->Train(&call.context, request);
    for (v1::TrainResponse news; stream->Read(&news);) {
      if (call.rank != 0) continue;
      sink_(news.activity(), news.has_progress() ? &news.progress() : nullptr);
      paused_ = news.paused();
    }
    return stream->Finish();
  }

  grpc::Status CommitResults(Call& call) {
    v1::CommitResultsRequest request;
    *request.mutable_attempt() = plan_.attempt;
    *request.mutable_dataset() = plan_.config.dataset();
    v1::CommitResultsResponse response;
    return v1::GraphStoreService::NewStub(call.channel)
        ->CommitResults(&call.context, request, &response);
  }

  template <typename Message>
  Message Request(const Call& call) const {
    Message request;
    *request.mutable_assignment() = assignment_;
    request.mutable_assignment()->set_rank(call.rank);
    return request;
  }

  const AttemptPlan& plan_;
  AttemptMonitor& monitor_;
  const ProgressSink& sink_;
  v1::Dataset dataset_;
  v1::Assignment assignment_;
  bool has_layout_ = false;
  v1::ComputeLayoutRequest layout_request_;
  v1::ComputeLayoutResponse computed_;
  bool paused_ = false;
  std::list<Call> calls_;  // Last, so that the threads are joined first.
};

}  // namespace

absl::StatusOr<v1::Dataset> GrpcCluster::GetDataset(const v1::Daemon& store,
                                                    const v1::DatasetRef& dataset) {
  v1::GetDatasetRequest request;
  *request.mutable_dataset() = dataset;
  CLEAVE_ASSIGN_OR_RETURN(const auto response,
                          Ask(store, &v1::CatalogService::Stub::GetDataset, request));
  return response.dataset();
}

absl::StatusOr<Ending> GrpcCluster::Run(const AttemptPlan& plan, AttemptMonitor& monitor,
                                        const ProgressSink& sink) {
  return AttemptCalls(plan, monitor, sink).Run();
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

}  // namespace cleave
