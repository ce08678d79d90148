#include "server/attempt_run.h"

#include <atomic>
#include <list>
#include <mutex>
#include <span>
#include <thread>
#include <utility>

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "cleave/v1/sampler.grpc.pb.h"
#include "cleave/v1/worker.grpc.pb.h"
#include "common/job/job_plan.h"
#include "common/job/outputs.h"
#include "common/job/planning/layout_choice.h"
#include "common/job/planning/strategy_choice.h"
#include "common/job/recommendations.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "server/balancer.h"

namespace cleave {
namespace {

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
    CLEAVE_RETURN_IF_ERROR(MakeAssignment());
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::HoldAttempt));
    ReportFirstStep();
    CLEAVE_RETURN_IF_ERROR(ProvideLayout());
    CLEAVE_RETURN_IF_ERROR(LoadAndStartWorkers());
    const absl::Status trained = monitor_.Await(static_cast<int>(plan_.workers.size()));
    if (suspended_) {
      return Ending{.speeds = balancer_ ? balancer_->verdict() : std::nullopt, .suspended = true};
    }
    CLEAVE_RETURN_IF_ERROR(trained);
    if (paused_) return Repartition();
    sink_("saving results", nullptr);
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::CommitResults));
    return Ending();
  }

 private:
  struct Call {
    int rank = 0;
    std::shared_ptr<grpc::Channel> channel;
    grpc::ClientContext context;
    std::jthread thread;
  };
  using Method = grpc::Status (AttemptCalls::*)(Call&);

  absl::Status MakeAssignment() {
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::GetDataset));
    if (dataset_.created_unix_ms() != plan_.dataset_created_unix_ms) {
      return absl::FailedPreconditionError("the job's dataset has been deleted");
    }
    if (plan_.encoders) *dataset_.mutable_encoders() = *plan_.encoders;
    if (IsInference(plan_.config)) {
      dataset_ = WithOutputs(dataset_, plan_.classes);
      // An edge's two ends may lie in different halos, and a halo has no cut-off.
      const bool layerwise = plan_.config.infer().strategy() == "layerwise" ||
                             PredictsEdgeLabels(plan_.config) || IsTemporal(plan_.config, dataset_);
      if (!layerwise && !RuleOutHalos(plan_.config, dataset_)) {
        CLEAVE_RETURN_IF_ERROR(MeasureHalos());
      }
    }
    const std::vector halos(computed_.halos().begin(), computed_.halos().end());
    CLEAVE_ASSIGN_OR_RETURN(assignment_, plan_.SharedAssignment(dataset_, halos));
    job_ = CompileJob(assignment_.config(), dataset_);
    return absl::OkStatus();
  }

  // Samplers load the topology while workers load the features. Under a memory budget they take
  // turns, since it leaves no room for both to hold what loading takes.
  absl::Status LoadAndStartWorkers() {
    const bool at_once = !assignment_.has_memory();
    const auto start_workers = [&] {
      if (assignment_.reports_effort()) balancer_.emplace(plan_, assignment_);
      StartAll(plan_.workers, &AttemptCalls::Train);
    };
    sink_("loading the graph", nullptr);
    StartAll(plan_.samplers, &AttemptCalls::HostAttempt);
    if (at_once) start_workers();
    CLEAVE_RETURN_IF_ERROR(monitor_.Await(static_cast<int>(plan_.samplers.size())));
    sink_("loading features", nullptr);
    plan_.announce_samplers();
    if (!at_once) start_workers();
    return absl::OkStatus();
  }

  absl::Status MeasureHalos() {
    sink_("measuring halos", nullptr);
    *layout_request_.mutable_layout()->mutable_config() =
        InHaloParts(plan_.config, dataset_, plan_.PairBudget());
    layout_request_.set_halos(true);
    const absl::Status measured = CallOne(plan_.samplers.front(), &AttemptCalls::ComputeLayout);
    if (measured.ok()) layout_request_.Clear();
    return measured;
  }

  absl::Status ProvideLayout() {
    if (IsImplied(assignment_.layout())) return absl::OkStatus();
    CLEAVE_RETURN_IF_ERROR(CallOne(plan_.store, &AttemptCalls::HasLayout));
    if (layout_.stored()) return absl::OkStatus();
    const v1::ParallelConfig& parallel = assignment_.config().parallel();
    if (!layout_.inherited() &&
        (NamesStoredLayout(parallel.partitioner()) || NamesStoredLayout(parallel.order()))) {
      ReplaceStoredLayout(assignment_);
      return ProvideLayout();
    }
    sink_(layout_.inherited() ? "updating the layout" : "partitioning", nullptr);
    *layout_request_.mutable_layout()->mutable_config() = JobOfLayout(assignment_);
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
    return Ending{WeighMove(job_, assignment_.pause_step(), computed_.current_traffic(),
                            computed_.layout().report().traffic())};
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

  // The call lasts as long as the daemon does.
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
      assignment_.set_finished_vertices(held.finished_vertices());
      // An earlier attempt with only one part may have trained past the pause.
      if (assignment_.pause_step() < held.checkpoint_step()) assignment_.clear_pause_step();
      monitor_.Report(plan_.store, absl::OkStatus());
    }
    grpc::Status status = stream->Finish();
    if (status.ok()) return {grpc::StatusCode::ABORTED, "the store let go of the job"};
    return status;
  }

  void ReportFirstStep() {
    const int64_t first = assignment_.first_step() + assignment_.finished_vertices();
    progress_ = plan_.progress;
    progress_.set_step(first);
    progress_.set_checkpoint_step(first);
    progress_.set_resumed_step(first);
    *progress_.mutable_decisions() = assignment_.decisions();
    sink_("starting", &progress_);
  }

  // Ranks infer at their own pace, so each one's vertices count.
  void ReportInferred(const v1::TrainResponse& news, v1::Effort& earlier) {
    const std::scoped_lock lock(progress_mutex_);
    progress_.set_step(progress_.step() + news.effort().vertices() - earlier.vertices());
    progress_.set_checkpoint_step(progress_.checkpoint_step() + news.effort().stored_vertices() -
                                  earlier.stored_vertices());
    earlier = news.effort();
    sink_(news.activity(), &progress_);
  }

  grpc::Status HasLayout(Call& call) {
    SetDeadline(call.context);
    v1::HasLayoutRequest request;
    *request.mutable_layout() = StoredKey(assignment_.layout());
    return v1::GraphStoreService::NewStub(call.channel)
        ->HasLayout(&call.context, request, &layout_);
  }

  grpc::Status ComputeLayout(Call& call) {
    *layout_request_.mutable_dataset() = dataset_;
    *layout_request_.mutable_store() = ToPeer(plan_.store);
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
    if (plan_.halted) request.mutable_assignment()->set_halted_seconds(plan_.halted->seconds());
    if (assignment_.first_step() == 0) {
      request.set_large_model(plan_.model.size() > JobModel::kBlockBytes);
      if (request.large_model()) {
        request.set_large_model_bytes(plan_.model.size());
      } else {
        request.set_model(plan_.model.tail());
      }
    }
    const auto stream = stub->Train(&call.context, request);
    v1::Effort inferred;
    for (v1::TrainResponse news; stream->Read(&news);) {
      if (job_.infers()) {
        ReportInferred(news, inferred);
      } else if (news.has_effort() && balancer_) {
        balancer_->Note(call.rank, news.effort());
      } else if (call.rank == 0) {
        if (!news.steps().empty()) plan_.record_steps(news.steps());
        sink_(news.activity(), news.has_progress() ? &news.progress() : nullptr);
        paused_ = news.paused();
      }
    }
    grpc::Status status = stream->Finish();
    if (IsSuspension(status)) suspended_ = true;
    return status;
  }

  grpc::Status CommitResults(Call& call) {
    v1::CommitResultsRequest request;
    *request.mutable_attempt() = plan_.attempt;
    *request.mutable_dataset() = plan_.config.dataset();
    *request.mutable_classes() = OutputsOf(job_.task, job_.target(), dataset_);
    request.set_embedding_width(Recommends(plan_.config) ? RecommendationWidth(plan_.config)
                                                         : job_.embedding_width);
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
  JobPlan job_;  // Of the assignment.
  v1::HasLayoutResponse layout_;
  v1::ComputeLayoutRequest layout_request_;
  v1::ComputeLayoutResponse computed_;
  bool paused_ = false;
  std::atomic<bool> suspended_ = false;
  std::optional<Balancer> balancer_;
  std::mutex progress_mutex_;
  v1::Progress progress_;
  std::list<Call> calls_;  // Last, so that the threads are joined first.
};

}  // namespace

absl::StatusOr<Ending> RunOverGrpc(const AttemptPlan& plan, AttemptMonitor& monitor,
                                   const ProgressSink& sink) {
  return AttemptCalls(plan, monitor, sink).Run();
}

}  // namespace cleave
