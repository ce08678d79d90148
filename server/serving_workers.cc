#include "server/serving_workers.h"

#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "common/job/job_config.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

constexpr std::chrono::seconds kFreeWorkerWait{10};
constexpr std::chrono::milliseconds kServingPoll{50};
// A load may be what kills a worker, and must not go on to kill them all.
constexpr int kMostFailedLoads = 2;

// The worker or its sampler has gone, or a job has taken them.
bool AnotherWorkerMayDo(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsAborted(status) || absl::IsCancelled(status);
}

// As a job on one worker would have it, and with the rest of its memory budget for halos.
absl::StatusOr<v1::Assignment> ServingAssignment(AttemptPlan& plan, const ServedModel& model) {
  CLEAVE_ASSIGN_OR_RETURN(plan.config, LimitToWorkers(plan, model.dataset));
  CLEAVE_ASSIGN_OR_RETURN(v1::Assignment assignment, plan.SharedAssignment(model.dataset));
  if (assignment.has_memory()) {
    v1::MemoryPlan& memory = *assignment.mutable_memory();
    memory.set_halo_bytes(BudgetForHalo(model.job, memory, plan.PairBudget()));
  }
  return assignment;
}

bool HasRoomForTwo(const AttemptPlan& plan, const JobPlan& job) {
  const int64_t budget = plan.PairBudget().bytes;
  return budget == 0 || 2 * BytesWithoutBudget(job) <= budget;
}

}  // namespace

absl::StatusOr<v1::ComputeResponse> ServingWorkers::Compute(const Call& call,
                                                            v1::ComputeRequest request) {
  const std::vector<std::string> modules = ModulesOf(call.model.config);
  const std::string kept = IsPreview(call.model.dataset) ? "" : call.model.key;
  const Clock::time_point deadline = Clock::now() + kFreeWorkerWait;
  absl::Status failure;
  for (int failed_loads = 0; failed_loads < kMostFailedLoads && !call.context.IsCancelled();) {
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<IdlePair> pairs, coordinator_.IdlePairs(modules));
    if (!pairs.empty()) {
      std::unique_lock lock(mutex_);
      const IdlePair& pair = placement_.Choose(pairs, call.model.key, Clock::now());
      const bool last_resort = placement_.IsSuspect(pair, Clock::now());
      placement_.Begin(pair, kept, Clock::now());
      lock.unlock();
      if (!failure.ok() && !last_resort) metrics_.failovers.Increment();
      bool loaded = false;
      absl::StatusOr<v1::ComputeResponse> response = ComputeOn(pair, call, request, loaded);
      const bool failed = AnotherWorkerMayDo(response.status()) && !call.context.IsCancelled();
      lock.lock();
      placement_.End(pair, failed, Clock::now());
      if (!failed) return response;
      failure = response.status();
      failed_loads += loaded ? 1 : 0;
      if (!last_resort && Clock::now() < deadline + kLeaseDuration) continue;
    }
    if (Clock::now() >= deadline) break;
    std::this_thread::sleep_for(kServingPoll);
  }
  CLEAVE_RETURN_IF_ERROR(failure);
  return absl::ResourceExhaustedError(absl::StrCat(
      "no worker ", modules.empty() ? "" : "that allows the model's modules ",
      "is free: each has a job, or none is registered. One that is started with --serve-only takes "
      "no job"));
}

absl::StatusOr<v1::ComputeResponse> ServingWorkers::ComputeOn(const IdlePair& pair,
                                                              const Call& call,
                                                              v1::ComputeRequest& request,
                                                              bool& loaded) {
  request.mutable_assignment()->mutable_attempt()->set_job_id(
      absl::StrCat("predict-", call.model.key, pair.sampler.instance(), call.store.instance()));
  // Even a preview, which no worker has yet, asks first: that finds a dead worker cheaply.
  CLEAVE_ASSIGN_OR_RETURN(v1::ComputeResponse response, Ask(pair, call, request));
  if (!response.needs_model()) return response;
  std::unique_lock loading(*call.model.loading, std::defer_lock);
  while (!loading.try_lock_for(kServingPoll)) {
    if (call.context.IsCancelled()) return absl::CancelledError("the caller went away");
  }
  // Another call may have loaded it meanwhile.
  CLEAVE_ASSIGN_OR_RETURN(response, Ask(pair, call, request));
  if (!response.needs_model()) return response;
  loaded = true;
  return Load(pair, call, request);
}

absl::StatusOr<v1::ComputeResponse> ServingWorkers::Ask(const IdlePair& pair, const Call& call,
                                                        const v1::ComputeRequest& request) {
  const auto context = grpc::ClientContext::FromServerContext(call.context);
  grpc::CompletionQueue queue;
  v1::ComputeResponse response;
  grpc::Status status;
  v1::WorkerService::Stub worker(channels_.To(pair.worker));
  const auto asked = worker.AsyncCompute(context.get(), request, &queue);
  asked->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  // A frozen process or a lost host closes no connection, and pings take long to find that out.
  while (queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kServingPoll) ==
         grpc::CompletionQueue::TIMEOUT) {
    if (ShouldLeave(pair, call)) context->TryCancel();
  }
  CLEAVE_RETURN_IF_ERROR(BlameUnlessInput(pair.worker, status));
  return response;
}

bool ServingWorkers::ShouldLeave(const IdlePair& pair, const Call& call) {
  const auto pairs = coordinator_.IdlePairs(ModulesOf(call.model.config));
  if (!pairs.ok()) return false;
  const auto own = std::ranges::find(*pairs, pair.Identity(), &IdlePair::Identity);
  if (own == pairs->end() || !own->silent) return false;
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(
      *pairs, [&](const IdlePair& other) { return !placement_.IsSuspect(other, Clock::now()); });
}

absl::StatusOr<v1::ComputeResponse> ServingWorkers::Load(const IdlePair& pair, const Call& call,
                                                         v1::ComputeRequest request) {
  AttemptPlan plan;
  plan.attempt = request.assignment().attempt();
  plan.config = call.model.config;
  plan.store = call.store;
  plan.workers = {pair.worker};
  plan.samplers = {pair.sampler};
  const bool is_preview = IsPreview(call.model.dataset);
  request.set_transient(is_preview && HasRoomForTwo(plan, call.model.job));
  CLEAVE_ASSIGN_OR_RETURN(*request.mutable_assignment(), ServingAssignment(plan, call.model));
  CLEAVE_ASSIGN_OR_RETURN(const std::string_view weights, call.weights());
  (is_preview ? metrics_.changed_loads : metrics_.stored_loads).Increment();

  const auto context = grpc::ClientContext::FromServerContext(call.context);
  v1::LoadAndComputeResponse response;
  v1::WorkerService::Stub worker(channels_.To(pair.worker));
  const auto stream = worker.LoadAndCompute(context.get(), &response);
  v1::LoadAndComputeRequest piece;
  // If a write fails, the call's status says why.
  bool open = true;
  for (size_t index = 0; open && index < ChunkCount(weights); ++index) {
    piece.set_model(ChunkOf(weights, index));
    open = stream->Write(piece);
  }
  *piece.mutable_compute() = std::move(request);
  if (open) stream->WriteLast(piece, {});
  CLEAVE_RETURN_IF_ERROR(BlameUnlessInput(pair.worker, stream->Finish()));
  return std::move(*response.mutable_computed());
}

}  // namespace cleave
