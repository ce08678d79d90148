#include "worker/service/worker_service.h"

#include <chrono>
#include <stdexcept>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/graph/waiting.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/status.h"
#include "worker/service/inference_attempt.h"
#include "worker/service/interconnect_probe.h"
#include "worker/service/stored_checkpoint.h"
#include "worker/service/training_attempt.h"
#include "worker/torch/python_modules.h"

namespace cleave {
namespace {

// How long a new attempt waits for a cancelled one. That stops between layers, and one layer of an
// evaluation can span the graph.
constexpr std::chrono::minutes kWindDownLimit{10};
// How often a call that waits for the device looks at whether it should go on waiting.
constexpr std::chrono::milliseconds kDeviceWaitSlice{20};

ProcessGroupOptions ProcessGroupOf(const v1::Assignment& assignment, const JobPlan& job,
                                   const std::string& host) {
  return {.rank = assignment.rank(),
          .workers = job.parallel.workers,
          .parts = job.parallel.parts,
          .use_nccl = assignment.use_nccl(),
          .host = host,
          .times_waits = assignment.reports_effort(),
          .exchanges_bf16 = job.parallel.exchanges_bf16};
}

std::unique_lock<std::timed_mutex> LockForJob(std::timed_mutex& mutex,
                                              const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + kWindDownLimit;
  std::unique_lock lock(mutex, std::defer_lock);
  while (!lock.try_lock_for(kDeviceWaitSlice)) {
    ThrowIfStopped(stop);
    if (std::chrono::steady_clock::now() >= deadline) {
      throw std::runtime_error("an earlier job has not let go of this worker's device");
    }
  }
  return lock;
}

}  // namespace

WorkerService::WorkerService(WorkerOptions options, prometheus::Registry& metrics)
    : options_(std::move(options)), metrics_(metrics), parts_(metrics, "worker") {}

grpc::Status WorkerService::Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                                  grpc::ServerWriter<v1::TrainResponse>* writer) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    const v1::Assignment& assignment = request->assignment();
    const JobPlan job = CompileAssignment(assignment);
    const std::unique_lock lock = LockForJob(device_mutex_, stop);
    const std::unique_lock no_preview = LockForJob(transient_mutex_, stop);
    FreeMemoryFor(assignment, job);
    metrics_.busy.Set(1);
    const absl::Cleanup idle = [this] { metrics_.busy.Set(0); };
    AttemptWatch watch(assignment, options_.coordinator, stop);
    try {
      const auto model = ModelOfJob(options_.coordinator, *request, watch.token());
      RunAttempt({assignment, job, *model, *writer, watch, metrics_});
    } catch (const Aborted&) {
      // If the watch stopped the attempt, its reason says more.
      watch.CheckPeers();
      throw;
    }
  });
}

void WorkerService::RunAttempt(const AttemptCall& call) {
  const v1::Assignment& assignment = call.assignment;
  const JobPlan& job = call.job;
  const std::stop_token stop = call.watch.token();

  const Processor processor = options_.processor.WithThreadsUpTo(ThreadsOf(assignment).computing());
  std::optional<PythonModules> modules;
  if (!job.model.Modules().empty())
    modules.emplace(options_.python, job.model, processor, job.trains());

  const Stopwatch loading;
  const auto rendezvous = ConnectToRendezvous(options_.coordinator, assignment.attempt(), stop);
  const std::shared_ptr<LoadedPart> part = PartOf(assignment, job, stop);
  const LoadedEdges edges = LoadEdges(assignment, job, processor, stop);
  // The samplers have been loading meanwhile.
  AwaitKey(*rendezvous, kSamplersReadyKey, stop);
  const std::shared_ptr<BatchSource> batches = BatchesOf(assignment, job, stop, Hosting::kAttempt);
  const double loading_seconds = loading.seconds();
  std::optional<Checkpoint> start = LoadCheckpoint(assignment, stop);

  const std::unique_ptr<Device> device =
      MakeDevice(processor, RoundingNamed(assignment.config().train().precision()));
  Collectives collectives(ProcessGroupOf(assignment, job, options_.host), *device, rendezvous,
                          stop);
  v1::Assignment annotated = assignment;
  if (modules) {
    for (const std::string& warning :
         modules->Await(collectives, MicroBatchesOf(assignment) > 1, stop)) {
      annotated.add_warnings(warning);
    }
  }

  const AttemptContext attempt{
      {annotated, job, call.model, call.writer, call.watch, call.metrics, call.since_start},
      *batches,
      *part,
      edges,
      loading_seconds,
      *device,
      *rendezvous,
      collectives,
      modules ? &*modules : nullptr};
  if (job.infers()) {
    RunInference(attempt);
  } else {
    RunTraining(attempt, std::move(start));
  }
}

grpc::Status WorkerService::Compute(grpc::ServerContext* context, const v1::ComputeRequest* request,
                                    v1::ComputeResponse* response) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    if (request->transient() && !request->model().empty()) {
      ComputeTransient(*request, *response, stop);
      return;
    }
    const v1::Assignment& assignment = request->assignment();
    const std::unique_lock device_lock = LockUnlessBusy(device_mutex_, stop);
    const std::scoped_lock predictor_lock(predictor_mutex_);
    if (!predictor_ || !predictor_->Serves(assignment)) {
      response->set_needs_model(request->model().empty());
      if (response->needs_model()) return;
      const JobPlan job = CompileAssignment(assignment);
      predictor_.reset();
      parts_.DropUnlessFor(assignment, PartVariant::Of(assignment, job));
      // The batches outlive this call, so they do not take its stop token.
      auto batches = BatchesOf(assignment, job, {}, Hosting::kStandby);
      predictor_.emplace(assignment, job, request->model(), options_.processor, options_.python,
                         std::move(batches), PartOf(assignment, job, stop), stop);
    }
    absl::Cleanup forget = [&] {
      if (!predictor_->SurvivesFailure()) predictor_.reset();
    };
    predictor_->Answer(*request, *response, stop);
    std::move(forget).Cancel();
  });
}

void WorkerService::ComputeTransient(const v1::ComputeRequest& request,
                                     v1::ComputeResponse& response, const std::stop_token& stop) {
  const v1::Assignment& assignment = request.assignment();
  const JobPlan job = CompileAssignment(assignment);
  const std::unique_lock lock = LockUnlessBusy(transient_mutex_, stop);
  const absl::Cleanup release = [] { ReleaseFreedMemory(); };
  auto batches = options_.transient_sampler ? options_.transient_sampler(assignment)
                                            : BatchesOf(assignment, job, stop, Hosting::kStandby);
  auto part = std::make_shared<LoadedPart>(LoadPart(assignment, job, options_.processor, stop));
  OnlinePredictor(assignment, job, request.model(), options_.processor, options_.python,
                  std::move(batches), std::move(part), stop)
      .Answer(request, response, stop);
}

grpc::Status WorkerService::LoadAndCompute(grpc::ServerContext* context,
                                           grpc::ServerReader<v1::LoadAndComputeRequest>* reader,
                                           v1::LoadAndComputeResponse* response) {
  std::string model;
  v1::LoadAndComputeRequest piece;
  while (reader->Read(&piece) && !piece.has_compute()) {
    const absl::Status servable = CheckServable(std::ssize(model) + std::ssize(piece.model()));
    if (!servable.ok()) return ToGrpc(servable);
    model += piece.model();
  }
  if (!piece.has_compute()) return ToGrpc(BadInput("the stream ended without its request"));
  piece.mutable_compute()->set_model(std::move(model));
  return Compute(context, &piece.compute(), response->mutable_computed());
}

grpc::Status WorkerService::MeasureInterconnect(grpc::ServerContext* context,
                                                const v1::MeasureInterconnectRequest* request,
                                                v1::MeasureInterconnectResponse* response) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    const ProcessGroupOptions group = ProbeGroupOf(*request, options_.processor, options_.host);
    const std::unique_lock lock = LockForJob(device_mutex_, stop);
    const std::unique_ptr<Device> device = MakeDevice(options_.processor);
    *response = ProbeInterconnect(
        group, *device, ConnectToRendezvous(options_.coordinator, request->attempt(), stop), stop);
  });
}

// Waits for other predictions, which are short, but not for a job.
std::unique_lock<std::timed_mutex> WorkerService::LockUnlessBusy(
    std::timed_mutex& mutex, const std::stop_token& stop) const {
  std::unique_lock lock(mutex, std::defer_lock);
  while (!lock.try_lock_for(kDeviceWaitSlice)) {
    ThrowIfStopped(stop);
    if (metrics_.busy.Value() > 0) throw Aborted("a job has taken the worker");
  }
  return lock;
}

void WorkerService::FreeMemoryFor(const v1::Assignment& assignment, const JobPlan& job) {
  const std::scoped_lock lock(predictor_mutex_);
  predictor_.reset();
  parts_.DropUnlessFor(assignment, PartVariant::Of(assignment, job));
}

std::shared_ptr<BatchSource> WorkerService::BatchesOf(const v1::Assignment& assignment,
                                                      const JobPlan& job,
                                                      const std::stop_token& stop,
                                                      Hosting hosting) const {
  std::shared_ptr<BatchSource> batches;
  if (options_.hosted_sampler) batches = options_.hosted_sampler(assignment, hosting);
  return batches != nullptr ? batches
                            : ConnectToSampler(assignment, job, options_.processor, stop, hosting);
}

std::shared_ptr<LoadedPart> WorkerService::PartOf(const v1::Assignment& assignment,
                                                  const JobPlan& job, const std::stop_token& stop) {
  auto part = parts_.Get(assignment, PartVariant::Of(assignment, job), [&] {
    const Stopwatch loading;
    LoadedPart loaded = LoadPart(assignment, job, options_.processor, stop);
    metrics_.loading.Increment(loading.seconds());
    return loaded;
  });
  ReleaseFreedMemory();
  return part;
}

}  // namespace cleave
