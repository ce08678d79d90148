#include "client/client.h"

#include <optional>

#include "cleave/v1/backup.grpc.pb.h"
#include "cleave/v1/membership.grpc.pb.h"
#include "client/connection.h"
#include "common/graph/stopwatch.h"
#include "common/graph/waiting.h"

namespace cleave {
namespace {

constexpr double kOutageLimitSeconds = 600;
constexpr std::chrono::milliseconds kRetryPause{500};

// A server that shuts down cancels its calls, and a connection that breaks can end one as UNKNOWN.
bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status) || absl::IsUnknown(status);
}

}  // namespace

Client::Client(const std::string& address, std::stop_token stop)
    : connection_(std::make_shared<Connection>(address)), stop_(std::move(stop)) {}

Client Client::Unstoppable() const {
  Client copy = *this;
  copy.stop_ = {};
  return copy;
}

Client Client::WithStoreAt(std::string address) const {
  Client copy = *this;
  copy.store_address_ = std::move(address);
  return copy;
}

absl::Status Client::Retrying(const std::function<absl::Status()>& calls,
                              const std::function<void(const absl::Status&)>& on_outage) const {
  std::optional<Stopwatch> outage;
  while (true) {
    const int64_t earlier_messages = connection_->messages();
    absl::Status status = calls();
    if (!IsOutage(status) || !connection_->has_answered() || stop_.stop_requested()) return status;
    const bool is_new = !outage || connection_->messages() != earlier_messages;
    if (is_new) outage.emplace();
    if (outage->seconds() > kOutageLimitSeconds || !SleepUnlessStopped(kRetryPause, stop_))
      return status;
    if (is_new) on_outage(status);
  }
}

absl::Status Client::Backup(const Sink<v1::BackupResponse>& sink) const {
  CLEAVE_ASSIGN_OR_RETURN(auto backups, connection_->MakeStub<v1::BackupService::Stub>(stop_));
  StoppableContext context(stop_);
  return connection_->Drain(context, *backups.Backup(&context, {}), sink);
}

absl::StatusOr<std::vector<v1::Daemon>> Client::ListDaemons() const {
  CLEAVE_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(stop_, &v1::MembershipService::Stub::ListDaemons,
                                            v1::ListDaemonsRequest()));
  return std::vector<v1::Daemon>(response.daemons().begin(), response.daemons().end());
}

}  // namespace cleave
