#pragma once

// Both ends of BackupService's stream, for a daemon that sends its own files and others'. The
// stream opens with an empty message, which says that the sender has taken its snapshot. The files
// follow.

#include <grpcpp/client_context.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <string>

#include "cleave/v1/backup.grpc.pb.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"
#include "common/storage/durable_db.h"

namespace cleave {

using BackupWriter = grpc::ServerWriter<v1::BackupResponse>;

// Reads another daemon's backup on behalf of `caller`, and is cancelled with that call. Errors
// begin with `name`.
class RemoteBackup {
 public:
  RemoteBackup(const grpc::ServerContext& caller, const std::string& address, std::string name)
      : name_(std::move(name)),
        context_(grpc::ClientContext::FromServerContext(caller)),
        stream_(v1::BackupService::NewStub(Connect(address))->Backup(context_.get(), {})) {}

  // Blocks until the daemon has taken its snapshot. Call it once, before ForwardTo.
  absl::Status AwaitMoment() {
    v1::BackupResponse first;
    return stream_->Read(&first) ? absl::OkStatus() : Finish();
  }

  absl::Status ForwardTo(BackupWriter& writer) {
    for (v1::BackupResponse chunk; stream_->Read(&chunk);) {
      if (!writer.Write(chunk)) context_->TryCancel();
    }
    return Finish();
  }

 private:
  absl::Status Finish() { return Annotate(FromGrpc(stream_->Finish()), name_); }

  std::string name_;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientReader<v1::BackupResponse>> stream_;
};

// Says that the snapshot has been taken, and then sends `files` as those of `folder`.
inline absl::Status SendBackup(const BackupFiles& files, std::string_view folder,
                               BackupWriter& writer) {
  v1::BackupResponse chunk;
  writer.Write(chunk);
  return files.Send(folder, [&](std::string_view file, std::string_view bytes) {
    chunk.set_file(file);
    chunk.set_data(bytes);
    return writer.Write(chunk) ? absl::OkStatus() : absl::CancelledError("the receiver went away");
  });
}

}  // namespace cleave
