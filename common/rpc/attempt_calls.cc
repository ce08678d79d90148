#include "common/rpc/attempt_calls.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/graph/limits.h"
#include "common/graph/waiting.h"
#include "common/job/job_config.h"
#include "common/job/job_fit.h"
#include "common/job/model_config.h"
#include "common/job/task_config.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

// The synchronous API says that a call was cancelled only when asked.
void WatchForCancellation(const std::stop_token& body_ended, const grpc::ServerContext& context,
                          const std::stop_source& call) {
  while (!context.IsCancelled() && SleepUnlessStopped(std::chrono::milliseconds(20), body_ended)) {
  }
  call.request_stop();
}

}  // namespace

grpc::Status StatusOf(const std::function<void()>& body) {
  try {
    body();
    return grpc::Status::OK;
  } catch (const Suspended& error) {
    return ToGrpc(absl::CancelledError(error.what()));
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

void CheckAssignment(const v1::Assignment& assignment) {
  const v1::JobConfig& config = assignment.config();
  CheckComplete(config);
  ThrowIfFailed(CheckUsable(config, assignment.dataset()));
  const int workers = config.parallel().workers();
  if (assignment.layout().parts() != PartCount(config) || assignment.samplers_size() != workers ||
      assignment.workers_size() != workers || MicroBatchesOf(assignment) < 1 || assignment.group() < 0 ||
      assignment.group() > (MicroBatchesOf(assignment) > 1 ? 0 : kMaxGroup) ||
      assignment.first_step() < 0 ||
      assignment.first_step() > TotalSteps(config, assignment.dataset()) ||
      assignment.pause_step() > TotalSteps(config, assignment.dataset()) || assignment.rank() < 0 ||
      assignment.rank() >= workers) {
    throw std::invalid_argument("the assignment's job, layout, peers, step and rank do not agree");
  }
  const bool learns = LearnsInputs(config, assignment.dataset()) && !config.has_infer();
  if ((DrawsSelectively(config) && assignment.group() > 0) ||
      (learns && PartCount(config) < workers) ||
      ((learns || TrainsLinks(config)) && MicroBatchesOf(assignment) > 1)) {
    throw std::invalid_argument("the assignment divides its steps in a way that its job rules out");
  }
  const v1::LayoutKey& layout = assignment.layout();
  const auto is_share = [](double share) { return share >= 0 && share <= 1; };
  const auto is_count = [](int slices) { return slices > 0 && slices <= kMaxWorkers; };
  const auto& shares = assignment.replica_shares();
  if ((!shares.empty() && shares.size() != workers / layout.parts()) ||
      (!layout.slices().empty() && layout.slices_size() != layout.parts()) ||
      !std::ranges::all_of(shares, is_share) || !std::ranges::all_of(layout.slices(), is_count)) {
    throw std::invalid_argument("the assignment's shares do not fit its workers");
  }
}

int64_t MicroBatchesOf(const v1::Assignment& assignment) {
  return assignment.has_memory() ? assignment.memory().micro_batches() : 1;
}

int64_t TrainingBatchesOf(const v1::Assignment& assignment) {
  const int64_t steps = TotalSteps(assignment.config(), assignment.dataset());
  return (steps - assignment.first_step()) * MicroBatchesOf(assignment);
}

v1::ThreadPlan ThreadsOf(const v1::Assignment& assignment) {
  return assignment.rank() < assignment.threads_size() ? assignment.threads(assignment.rank())
                                                       : v1::ThreadPlan();
}

PrefetchDepth PrefetchDepthOf(const v1::Assignment& assignment) {
  return assignment.group() == 0 ? PrefetchDepth() : PrefetchDepth{.group = assignment.group(), .held = 2};
}

}  // namespace cleave
