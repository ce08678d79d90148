#pragma once

// Where the engine, which throws and takes stop tokens, meets gRPC.

#include <grpcpp/client_context.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "cleave/v1/assignment.pb.h"
#include "common/graph/batch.h"

namespace cleave {

// Turns what `body` throws into a status: Aborted is ABORTED, Suspended is CANCELLED, and a bad
// argument is INVALID_ARGUMENT.
grpc::Status StatusOf(const std::function<void()>& body);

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

void ThrowIfFailed(const absl::Status& status);

// These throw std::invalid_argument unless their argument is complete and consistent.
void CheckComplete(const v1::JobConfig& config);
void CheckAssignment(const v1::Assignment& assignment);

// The rest take an assignment that has been checked.

// How many pieces each step's batch comes in, and how many such pieces the attempt has.
int64_t MicroBatchesOf(const v1::Assignment& assignment);
int64_t TrainingBatchesOf(const v1::Assignment& assignment);

v1::ThreadPlan ThreadsOf(const v1::Assignment& assignment);

PrefetchDepth PrefetchDepthOf(const v1::Assignment& assignment);

}  // namespace cleave
