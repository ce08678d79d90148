#pragma once

// The calls of an attempt, which is one run of a job on one set of daemons. The engine throws and
// takes stop tokens, while gRPC has statuses and contexts: this converts between the two, and
// checks the assignment that starts an attempt.

#include <grpcpp/client_context.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "cleave/v1/assignment.pb.h"
#include "common/graph/batch.h"
#include "common/job/job_plan.h"

namespace cleave {

// The rendezvous key with which the coordinator asks an attempt to checkpoint and end.
inline constexpr char kSuspendKey[] = "suspend";
// The one with which it says that every sampler has loaded its part, and hosts the attempt.
inline constexpr char kSamplersReadyKey[] = "samplers-ready";

// Turns what `body` throws into a status: Aborted is ABORTED, Suspended is CANCELLED, and a bad
// argument is INVALID_ARGUMENT.
grpc::Status StatusOf(const std::function<void()>& body);

// Whether StatusOf made this of a Suspended. Any other cancellation has the same code.
bool IsSuspension(const grpc::Status& status);

// StatusOf for a long call. Its token is stopped when the caller cancels or is lost, and when the
// body ends.
grpc::Status ServeCall(const grpc::ServerContext& context,
                       const std::function<void(const std::stop_token&)>& body);

// The context of an outgoing call that is cancelled when `stop` is requested.
class StoppableCall {
 public:
  explicit StoppableCall(const std::stop_token& stop)
      : cancel_(stop, [this] { context_.TryCancel(); }) {}

  grpc::ClientContext* context() { return &context_; }

 private:
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> cancel_;
};

// Throws an error that names the peer. One that is unreachable, or was stopped, gives Aborted: the
// coordinator finds that cause by itself.
void ThrowIfFailed(const grpc::Status& status, const std::string& peer_name);

// Throws std::invalid_argument.
void ThrowIfFailed(const absl::Status& status);

// Throws std::invalid_argument unless the config is complete.
void CheckComplete(const v1::JobConfig& config);

// The plan of the assignment's job, for a daemon to make once and pass down. Throws
// std::invalid_argument unless the assignment is complete and consistent.
JobPlan CompileAssignment(const v1::Assignment& assignment);

// The rest take an assignment that has been compiled.

// How many micro-batches each step has, and how many the attempt's remaining steps have together.
int64_t MicroBatchesOf(const v1::Assignment& assignment);
int64_t TrainingBatchesOf(const v1::Assignment& assignment, const JobPlan& job);

// This rank's. Zeros leave a daemon's threads as they are.
v1::ThreadPlan ThreadsOf(const v1::Assignment& assignment);

// Whether workers may exchange a step's input rows during the step before, and so hold two batches.
// A memory plan has no bytes for that, and NCCL would queue the exchange ahead of the step.
bool ExchangesAhead(const v1::Assignment& assignment);

PrefetchDepth PrefetchDepthOf(const v1::Assignment& assignment);

}  // namespace cleave
