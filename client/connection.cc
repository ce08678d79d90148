#include "client/connection.h"

#include "absl/strings/match.h"
#include "cleave/v1/membership.grpc.pb.h"
#include "client/proxy.h"
#include "common/rpc/security.h"
#include "common/rpc/status.h"
#include "common/version.h"

namespace cleave {

Client::Connection::Connection(const std::string& address)
    : address_(address), proxy_(ProxyFor(address)), channel_(Connect(address, {.proxy = proxy_})) {}

absl::Status Client::Connection::Explain(const grpc::Status& status) {
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
    return BadInput("the server at ", address_, " is version ", ServerVersion(),
                    ", which lacks a call that this client, version ", kVersion,
                    ", needs for this command");
  }
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    return absl::UnauthenticatedError(
        absl::StrCat("the server at ", address_,
                     " refused the token; give its own with --token-file or CLEAVE_TOKEN"));
  }
  const bool silent = status.error_code() == grpc::StatusCode::UNAVAILABLE ||
                      status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED;
  if (!silent) {
    answered_ = true;
    return FromGrpc(status);
  }
  if (channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    answered_ = true;
    return Annotate(FromGrpc(status), "the server at " + address_);
  }
  if (answered_) return Annotate(FromGrpc(status), "lost the coordinator at " + address_);
  return ExplainNoServer(status);
}

absl::Status Client::Connection::ExplainNoServer(const grpc::Status& status) const {
  if (!proxy_.empty()) {
    return absl::UnavailableError(
        absl::StrCat("no server answers", DialsWithTls() ? " with TLS" : "", " at ", address_,
                     " by way of https_proxy; to dial it directly, add its host to no_proxy: ",
                     status.error_message()));
  }
  if (DialsWithTls()) {
    return absl::UnavailableError(
        absl::StrCat("no server answers with TLS at ", address_,
                     ", or its certificate does not fit --tls-ca and --tls-server-name: ",
                     status.error_message()));
  }
  // Something is there if the connection was made and then dropped.
  const bool dropped = absl::StrContains(status.error_message(), "Socket closed") ||
                       absl::StrContains(status.error_message(), "reset by peer");
  return absl::UnavailableError(absl::StrCat(
      "no server answers at ", address_,
      dropped ? "; if it uses TLS, give --tls-ca and --token-file"
              : "; start one with 'cleave up', or name another with --server or CLEAVE_SERVER"));
}

std::string Client::Connection::ServerVersion() {
  const std::scoped_lock lock(mutex_);
  return server_version_;
}

absl::Status Client::Connection::CheckVersions(const std::stop_token& stop) {
  if (!ServerVersion().empty()) return absl::OkStatus();
  StoppableContext context(stop);
  SetDeadline(context);
  v1::GetVersionResponse server;
  const grpc::Status status =
      v1::MembershipService::Stub(channel_).GetVersion(&context, {}, &server);
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
    return BadInput("the server at ", address_, " is not a Cleave coordinator of version ",
                    kOldestServer, " or later");
  }
  CLEAVE_RETURN_IF_ERROR(Explain(status));
  if (IsOlder(kVersion, server.oldest_client())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "this client is version ", kVersion, ", and the server at ", address_, " is version ",
        server.version(), ", which needs a client of ", server.oldest_client(), " or later"));
  }
  if (IsOlder(server.version(), kOldestServer)) {
    return BadInput("the server at ", address_, " is version ", server.version(),
                    ", and this client, version ", kVersion, ", needs a server of ", kOldestServer,
                    " or later");
  }
  const std::scoped_lock lock(mutex_);
  server_version_ = server.version();
  return absl::OkStatus();
}

}  // namespace cleave
