#include "common/rpc/attempt_calls.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "cleave/v1/worker.pb.h"
#include "common/graph/limits.h"
#include "common/graph/waiting.h"
#include "common/job/validation/complete_config.h"
#include "common/job/validation/dataset_fit.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

// The synchronous API says that a call was cancelled only when asked.
void WatchForCancellation(const std::stop_token& body_ended, const grpc::ServerContext& context,
                          const std::stop_source& call) {
  constexpr std::chrono::milliseconds kPollInterval{20};
  while (!context.IsCancelled() && SleepUnlessStopped(kPollInterval, body_ended)) {
  }
  call.request_stop();
}

bool AgreesWithJob(const v1::Assignment& assignment, const JobPlan& job) {
  const auto within = [](int64_t value, int64_t most) { return value >= 0 && value <= most; };
  const int workers = job.parallel.workers;
  const int64_t micro_batches = MicroBatchesOf(assignment);
  return assignment.layout().parts() == job.parallel.parts &&
         assignment.samplers_size() == workers && assignment.workers_size() == workers &&
         micro_batches >= 1 && within(assignment.group(), micro_batches > 1 ? 0 : kMaxGroup) &&
         within(assignment.first_step(), job.training.steps) &&
         assignment.pause_step() <= job.training.steps && within(assignment.rank(), workers - 1);
}

bool DividesStepsAsAllowed(const v1::Assignment& assignment, const JobPlan& job) {
  const bool trains_whole = job.needs_whole_batches() && job.trains();
  if (job.sampling.selective() && assignment.group() > 1) return false;
  if (trains_whole && job.parallel.replicas() > 1) return false;
  return MicroBatchesOf(assignment) == 1 || !(trains_whole || job.trains_links());
}

bool SharesFitWorkers(const v1::Assignment& assignment, const ParallelPlan& parallel) {
  const auto is_share = [](double share) { return share >= 0 && share <= 1; };
  const auto is_count = [](int slices) { return slices > 0 && slices <= kMaxWorkers; };
  const auto& shares = assignment.replica_shares();
  const auto& slices = assignment.layout().slices();
  return (shares.empty() || shares.size() == parallel.replicas()) &&
         (slices.empty() || slices.size() == parallel.parts) &&
         std::ranges::all_of(shares, is_share) && std::ranges::all_of(slices, is_count);
}

}  // namespace

grpc::Status StatusOf(const std::function<void()>& body) {
  try {
    body();
    return grpc::Status::OK;
  } catch (const Suspended& error) {
    v1::TrainEnding ending;
    ending.set_suspended(true);
    return {grpc::StatusCode::CANCELLED, error.what(), ending.SerializeAsString()};
  } catch (const Aborted& error) {
    return ToGrpc(absl::AbortedError(error.what()));
  } catch (const std::invalid_argument& error) {
    return ToGrpc(absl::InvalidArgumentError(error.what()));
  } catch (const std::bad_alloc&) {
    return ToGrpc(absl::ResourceExhaustedError("out of memory"));
  } catch (const std::exception& error) {
    // libtorch puts a stack trace after the first line.
    const std::string_view message = error.what();
    return ToGrpc(absl::InternalError(message.substr(0, message.find('\n'))));
  }
}

bool IsSuspension(const grpc::Status& status) {
  v1::TrainEnding ending;
  return ending.ParseFromString(status.error_details()) && ending.suspended();
}

grpc::Status ServeCall(const grpc::ServerContext& context,
                       const std::function<void(const std::stop_token&)>& body) {
  const std::stop_source call;
  const std::jthread watcher(WatchForCancellation, std::cref(context), call);
  return StatusOf([&] { body(call.get_token()); });
}

void ThrowIfFailed(const grpc::Status& status, const std::string& peer_name) {
  if (status.ok()) return;
  const std::string message = peer_name + ": " + status.error_message();
  switch (status.error_code()) {
    case grpc::ABORTED:
    case grpc::CANCELLED:
    case grpc::DEADLINE_EXCEEDED:
    case grpc::UNAVAILABLE:
    case grpc::UNKNOWN:
      throw Aborted(message);
    default:
      throw std::runtime_error(message);
  }
}

void ThrowIfFailed(const absl::Status& status) {
  if (!status.ok()) throw std::invalid_argument(std::string(status.message()));
}

void CheckComplete(const v1::JobConfig& config) {
  const absl::StatusOr<v1::JobConfig> complete = CompleteJobConfig(config);
  ThrowIfFailed(complete.status());
  if (complete->ByteSizeLong() != config.ByteSizeLong()) {
    throw std::invalid_argument("the job's defaults are not filled in");
  }
}

JobPlan CompileAssignment(const v1::Assignment& assignment) {
  CheckComplete(assignment.config());
  absl::StatusOr<JobPlan> job = CheckAndCompile(assignment.config(), assignment.dataset());
  ThrowIfFailed(job.status());
  if (!AgreesWithJob(assignment, *job)) {
    throw std::invalid_argument("the assignment's job, layout, peers, step and rank do not agree");
  }
  if (!DividesStepsAsAllowed(assignment, *job)) {
    throw std::invalid_argument("the assignment divides its steps in a way that its job rules out");
  }
  if (!SharesFitWorkers(assignment, job->parallel)) {
    throw std::invalid_argument("the assignment's shares do not fit its workers");
  }
  return *std::move(job);
}

int64_t MicroBatchesOf(const v1::Assignment& assignment) {
  return assignment.has_memory() ? assignment.memory().micro_batches() : 1;
}

int64_t TrainingBatchesOf(const v1::Assignment& assignment, const JobPlan& job) {
  return (job.training.steps - assignment.first_step()) * MicroBatchesOf(assignment);
}

v1::ThreadPlan ThreadsOf(const v1::Assignment& assignment) {
  return assignment.rank() < assignment.threads_size() ? assignment.threads(assignment.rank())
                                                       : v1::ThreadPlan();
}

bool ExchangesAhead(const v1::Assignment& assignment) {
  return assignment.layout().parts() > 1 && !assignment.use_nccl() && !assignment.has_memory();
}

PrefetchDepth PrefetchDepthOf(const v1::Assignment& assignment) {
  // With groups, a worker queues a step before its previous one has ended, and so holds two.
  const bool holds_two = assignment.group() > 0 || ExchangesAhead(assignment);
  return {.group = std::max(assignment.group(), 1), .held = holds_two ? 2 : 1};
}

}  // namespace cleave
