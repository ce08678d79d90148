#include "worker/service/worker_service.h"

#include <chrono>
#include <stdexcept>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/graph/waiting.h"
#include "common/rpc/attempt_calls.h"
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
          .times_waits = assignment.reports_effort()};
}

}  // namespace

WorkerService::WorkerService(WorkerOptions options, prometheus::Registry& metrics)
    : options_(std::move(options)), metrics_(metrics), parts_(metrics, "worker") {}

grpc::Status WorkerService::Train(grpc::ServerContext* context, const v1::TrainRequest* request,
                                  grpc::ServerWriter<v1::TrainResponse>* writer) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    const v1::Assignment& assignment = request->assignment();
    const JobPlan job = CompileAssignment(assignment);
    const std::unique_lock lock = LockDevice(stop);
    FreeMemoryFor(assignment, job);
    metrics_.busy.Set(1);
    const absl::Cleanup idle = [this] { metrics_.busy.Set(0); };
    AttemptWatch watch(assignment, options_.coordinator, stop);
    try {
      const std::string model =
          request->large_model()
              ? ReadModel(options_.coordinator, assignment.attempt(), watch.token())
              : request->model();
      RunAttempt({assignment, job, model, *writer, watch, metrics_});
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
  const std::shared_ptr<BatchSource> batches = BatchesOf(assignment, job, stop, Hosting::kAttempt);
  const std::shared_ptr<LoadedPart> part = PartOf(assignment, job, stop);
  const LoadedEdges edges = LoadEdges(assignment, job, processor, stop);
  const double loading_seconds = loading.seconds();
  std::optional<Checkpoint> start = LoadCheckpoint(assignment, stop);

  const std::unique_ptr<Device> device =
      MakeDevice(processor, RoundingNamed(assignment.config().train().precision()));
  const auto rendezvous = ConnectToRendezvous(options_.coordinator, assignment.attempt(), stop);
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
    const v1::Assignment& assignment = request->assignment();
    const JobPlan job = CompileAssignment(assignment);
    const std::unique_lock device_lock = LockDeviceUnlessBusy(stop);
    const std::scoped_lock predictor_lock(predictor_mutex_);
    if (!predictor_ || !predictor_->Serves(assignment)) {
      response->set_needs_model(request->model().empty());
      if (response->needs_model()) return;
      predictor_.reset();
      parts_.DropUnlessFor(assignment, PartVariant::Of(assignment, job));
      // The batches outlive this call, so they do not take its stop token.
      auto batches = BatchesOf(assignment, job, {}, Hosting::kStandby);
      predictor_.emplace(assignment, job, request->model(), options_.processor, options_.python,
                         std::move(batches), PartOf(assignment, job, stop), stop);
    }
    // A module that has failed, or was stopped halfway, cannot be asked again.
    absl::Cleanup forget = [&] {
      if (!job.model.Modules().empty()) predictor_.reset();
    };
    predictor_->Predict(assignment, job, request->vertices(), *response->mutable_rows(), stop);
    std::move(forget).Cancel();
  });
}

grpc::Status WorkerService::MeasureInterconnect(grpc::ServerContext* context,
                                                const v1::MeasureInterconnectRequest* request,
                                                v1::MeasureInterconnectResponse* response) {
  return ServeCall(*context, [&](const std::stop_token& stop) {
    const ProcessGroupOptions group = ProbeGroupOf(*request, options_.processor, options_.host);
    const std::unique_lock lock = LockDevice(stop);
    const std::unique_ptr<Device> device = MakeDevice(options_.processor);
    *response = ProbeInterconnect(
        group, *device, ConnectToRendezvous(options_.coordinator, request->attempt(), stop), stop);
  });
}

std::unique_lock<std::timed_mutex> WorkerService::LockDevice(const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + kWindDownLimit;
  std::unique_lock lock(device_mutex_, std::defer_lock);
  while (!lock.try_lock_for(kDeviceWaitSlice)) {
    ThrowIfStopped(stop);
    if (std::chrono::steady_clock::now() >= deadline) {
      throw std::runtime_error("an earlier job has not let go of this worker's device");
    }
  }
  return lock;
}

// Waits for other predictions, which are short, but not for a job.
std::unique_lock<std::timed_mutex> WorkerService::LockDeviceUnlessBusy(
    const std::stop_token& stop) {
  std::unique_lock lock(device_mutex_, std::defer_lock);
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
