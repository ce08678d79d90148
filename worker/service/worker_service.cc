#include "worker/service/worker_service.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/graph/waiting.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/memory_plan.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "worker/service/attempt_observer.h"
#include "worker/service/findings.h"
#include "worker/service/inference_attempt.h"
#include "worker/service/job_task.h"
#include "worker/service/ready_model.h"
#include "worker/trainer.h"

namespace cleave {
namespace {

// A cancelled attempt stops between layers, and one layer of an evaluation can span the graph.
constexpr std::chrono::minutes kWindDownLimit{10};

TrainerOptions OptionsOf(const v1::Assignment& assignment) {
  const v1::JobConfig& config = assignment.config();
  const v1::Dataset& dataset = assignment.dataset();
  const v1::TrainConfig& train = config.train();
  std::optional<Stopwatch> halted;
  if (assignment.halted_seconds() > 0) halted.emplace().Restart(assignment.halted_seconds());
  return {.model = ModelOptionsOf(config, dataset),
          .learning_rate = train.lr(),
          .weight_decay = train.weight_decay(),
          .steps = TotalSteps(config, dataset),
          .steps_per_epoch = StepsPerEpoch(config, dataset),
          .epochs_per_validation = config.eval().every(),
          .metric = MetricOf(config),
          .patience = train.has_patience() ? std::optional(train.patience()) : std::nullopt,
          .steps_per_checkpoint = train.checkpoint_every(),
          .checkpoint_at_end = train.checkpoint_seconds() > 0 || train.checkpoint_every() > 0,
          .pipelined = PrefetchDepthOf(assignment).held > 1,
          .activation_budget = SweepRoom(assignment),
          .pause_step = assignment.pause_step(),
          .halted = halted};
}

// Throws if even one vertex's does not.
bool FitsHalo(const v1::Assignment& assignment, const Batch& batch) {
  const int64_t room = assignment.memory().halo_bytes();
  v1::Halo halo;
  halo.add_vertices(batch.targets());
  for (int layer = assignment.config().model().layers() - 1; layer >= 0; --layer) {
    halo.add_edges(batch.Of(layer).sources.size());
    halo.add_vertices(batch.Of(layer).source_count());
  }
  const int64_t bytes = HaloBytes(assignment.config(), assignment.dataset(), halo);
  if (room == 0 || bytes <= room) return true;
  if (batch.targets() > 1) return false;
  throw std::invalid_argument(absl::StrCat(
      "one of these vertices depends on ", *halo.vertices().rbegin(),
      " others, which need an estimated ", FormatByteSize(bytes), ", and the worker has ",
      FormatByteSize(room), " for that; use 'cleave infer', which goes a layer at a time"));
}

}  // namespace

// What Compute keeps between calls.
struct WorkerService::Standby {
  Standby(const v1::ComputeRequest& request, const Processor& processor,
          std::shared_ptr<BatchSource> sampler, std::shared_ptr<LoadedPart> loaded)
      : name(request.assignment().attempt().job_id()),
        batches(std::move(sampler)),
        part(std::move(loaded)),
        device(MakeDevice(processor)),
        alone({}, *device, nullptr, {}),
        model(request.assignment(), request.model(), *device, alone, *part, *batches) {}

  const std::string name;
  const std::shared_ptr<BatchSource> batches;
  const std::shared_ptr<LoadedPart> part;
  const std::unique_ptr<Device> device;
  Collectives alone;
  ReadyModel model;
};

WorkerService::WorkerService(WorkerOptions options, prometheus::Registry& metrics)
    : options_(std::move(options)), metrics_(metrics), parts_(metrics, "worker") {}

WorkerService::~WorkerService() = default;

grpc::Status WorkerService::Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                                  grpc::ServerWriter<v1::TrainResponse>* writer) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    CheckAssignment(request->assignment());
    const std::unique_lock lock(device_in_use_, kWindDownLimit);
    if (!lock) throw std::runtime_error("an earlier job has not let go of this worker's device");
    MakeRoomFor(request->assignment());
    metrics_.busy.Set(1);
    const absl::Cleanup idle = [this] { metrics_.busy.Set(0); };
    AttemptWatch watch(request->assignment(), options_.coordinator, stop);
    try {
      v1::TrainRequest whole = *request;
      if (whole.large_model())
        whole.set_model(
            ReadModel(options_.coordinator, whole.assignment().attempt(), watch.token()));
      RunAttempt(whole, *writer, watch);
    } catch (const Aborted&) {
      watch.CheckPeers();
      throw;
    }
  });
}

grpc::Status WorkerService::Compute(grpc::ServerContext* context, const v1::ComputeRequest* request,
                                    v1::ComputeResponse* response) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    const v1::Assignment& assignment = request->assignment();
    CheckAssignment(assignment);
    std::unique_lock lock(device_in_use_, std::defer_lock);
    while (!lock.try_lock_for(std::chrono::milliseconds(20))) {
      ThrowIfStopped(stop);
      if (metrics_.busy.Value() > 0) throw Aborted("a job has taken the worker");
    }
    const std::scoped_lock standing_by(standby_mutex_);
    if (standby_ == nullptr || standby_->name != assignment.attempt().job_id()) {
      response->set_needs_model(request->model().empty());
      if (response->needs_model()) return;
      standby_.reset();
      parts_.DropUnlessFor(assignment, PartVariant(assignment));
      auto batches = BatchesOf(assignment, {}, Hosting::kStandby);
      standby_ = std::make_unique<Standby>(*request, options_.processor, std::move(batches),
                                           PartOf(assignment, stop));
    }
    ReadyModel& model = standby_->model;
    const auto take = [&](const Computed& computed) {
      model.ToHost(computed,
                   [&](std::span<const int64_t> /*vertices*/, std::span<const float> rows) {
                     response->mutable_rows()->append(AsBytes(rows));
                   });
    };
    model.inference().Around(request->vertices(), take,
                             std::bind_front(FitsHalo, std::cref(assignment)));
  });
}

void WorkerService::MakeRoomFor(const v1::Assignment& assignment) {
  const std::scoped_lock lock(standby_mutex_);
  standby_.reset();
  parts_.DropUnlessFor(assignment, PartVariant(assignment));
}

std::shared_ptr<BatchSource> WorkerService::BatchesOf(const v1::Assignment& assignment,
                                                      const std::stop_token& stop,
                                                      Hosting hosting) const {
  std::shared_ptr<BatchSource> batches;
  if (options_.hosted_sampler) batches = options_.hosted_sampler(assignment, hosting);
  return batches != nullptr ? batches
                            : ConnectToSampler(assignment, options_.processor, stop, hosting);
}

std::shared_ptr<LoadedPart> WorkerService::PartOf(const v1::Assignment& assignment,
                                                  const std::stop_token& stop) {
  auto part = parts_.Get(assignment, PartVariant(assignment), [&] {
    const Stopwatch loading;
    LoadedPart loaded = LoadPart(assignment, options_.processor, stop);
    metrics_.loading.Increment(loading.seconds());
    return loaded;
  });
  ReleaseFreedMemory();
  return part;
}

void WorkerService::RunAttempt(const v1::TrainRequest& request,
                               grpc::ServerWriter<v1::TrainResponse>& writer, AttemptWatch& watch) {
  const v1::Assignment& assignment = request.assignment();
  const std::stop_token stop = watch.token();
  TrainerOptions trainer = OptionsOf(assignment);
  const ProcessGroupOptions team{assignment.rank(),
                         assignment.config().parallel().workers(),
                         assignment.layout().parts(),
                         assignment.use_nccl(),
                         options_.host,
                         assignment.reports_effort()};
  const Stopwatch loading;
  const std::shared_ptr<BatchSource> batches = BatchesOf(assignment, stop, Hosting::kAttempt);
  const std::shared_ptr<LoadedPart> part = PartOf(assignment, stop);
  const double loading_seconds = loading.seconds();
  std::optional<Checkpoint> start = LoadCheckpoint(assignment, stop);
  const std::unique_ptr<Device> device =
      MakeDevice(options_.processor.WithThreadsUpTo(ThreadsOf(assignment).computing()),
                 RoundingNamed(assignment.config().train().precision()));
  const auto rendezvous = ConnectToRendezvous(options_.coordinator, assignment.attempt(), stop);
  Collectives collectives(team, *device, rendezvous, stop);
  if (assignment.config().has_infer()) {
    ReadyModel model(assignment, request.model(), *device, collectives, *part, *batches);
    RunInference(request, model, collectives, {writer, watch, *rendezvous, metrics_},
                 loading_seconds);
    return;
  }
  trainer.initial_weights = SetEmbeddings(request.model(), LearnedRows::Fresh::kDrawn, *part);
  std::optional<Embeddings> embeddings;
  if (trainer.model.learns_inputs) embeddings.emplace(*device, part->learned, part->features);
  if (embeddings && start) RestoreEmbeddings(assignment, stop, *embeddings);
  const auto [task, edge_splits] = MakeTask(assignment, *device, collectives, part->labels, stop);
  const WorkerContext worker{*device, collectives,    *batches,
                             *task,   part->features, embeddings ? &*embeddings : nullptr};
  const v1::Assignment described =
      edge_splits ? WithEdgeSplits(assignment, *edge_splits) : assignment;
  AttemptObserver observer(described, trainer, writer, watch, metrics_);
  observer.Finish(cleave::Train(trainer, worker, observer, std::move(start)), edge_splits);
}

}  // namespace cleave
