#pragma once

// Helpers for relays: the coordinator's services that pass a client's calls on to a daemon, so that
// clients need only one address.

#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cleave/v1/membership.pb.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "server/attempt_monitor.h"
#include "server/wait.h"

namespace cleave {

inline Abandoned WhenCancelled(const grpc::ServerContext* context) {
  return [context] { return context->IsCancelled(); };
}

template <typename Message>
grpc::Status Reply(absl::StatusOr<Message> answer, Message* reply) {
  if (!answer.ok()) return ToGrpc(answer.status());
  *reply = *std::move(answer);
  return grpc::Status::OK;
}

// A daemon's status, which names that daemon unless it is about the client's input.
inline absl::Status BlameUnlessInput(const v1::Daemon& daemon, const grpc::Status& outcome) {
  absl::Status status = FromGrpc(outcome);
  if (status.ok() || absl::IsNotFound(status) || absl::IsInvalidArgument(status)) return status;
  return Blame(daemon, status);
}

// Passes on the `piece` of each message of a stream.
template <typename Response, typename Relayed, typename Piece = std::identity>
grpc::Status Forward(grpc::ClientReader<Response>& reader, grpc::ClientContext& call,
                     grpc::ServerWriter<Relayed>& writer, Piece piece = {}) {
  for (Response message; reader.Read(&message);) {
    if (!writer.Write(std::invoke(piece, message))) call.TryCancel();
  }
  return reader.Finish();
}

// Keeps connections, for calls that take less time than connecting would. Thread-safe.
class DaemonChannels {
 public:
  std::shared_ptr<grpc::Channel> To(const v1::Daemon& daemon) {
    const std::scoped_lock lock(mutex_);
    if (channels_.size() > kChannelsKept) channels_.clear();
    std::shared_ptr<grpc::Channel>& channel = channels_[daemon.instance()];
    if (channel == nullptr) channel = Connect(daemon.address());
    return channel;
  }

 private:
  static constexpr size_t kChannelsKept = 64;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<grpc::Channel>> channels_;  // By instance.
};

}  // namespace cleave
