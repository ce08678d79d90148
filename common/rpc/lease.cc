#include "common/rpc/lease.h"

#include "absl/log/log.h"
#include "cleave/v1/membership.grpc.pb.h"
#include "common/rpc/channel.h"

namespace cleave {

Lease::Lease(const std::string& coordinator, const v1::Daemon& daemon)
    : thread_(&Lease::Hold, this, coordinator, daemon) {}

Lease::~Lease() {
  stop_.Notify();
  thread_.join();
}

void Lease::Hold(const std::string& coordinator, const v1::Daemon& daemon) {
  const auto stub = v1::MembershipService::NewStub(Connect(coordinator));
  v1::RenewLeaseRequest renewal;
  *renewal.mutable_daemon() = daemon;
  grpc::StatusCode previous = grpc::StatusCode::DO_NOT_USE;
  do {
    grpc::ClientContext context;
    SetDeadline(context, std::chrono::seconds(2));
    v1::RenewLeaseResponse response;
    const grpc::Status status = stub->RenewLease(&context, renewal, &response);
    if (status.error_code() == previous) continue;
    previous = status.error_code();
    if (status.ok()) {
      LOG(INFO) << daemon.name() << " is registered with " << coordinator;
    } else {
      LOG(WARNING) << daemon.name() << " cannot register with " << coordinator
                   << ", and keeps trying: " << status.error_message();
    }
  } while (!stop_.WaitForNotificationWithTimeout(
      previous == grpc::StatusCode::OK ? absl::Seconds(1) : absl::Milliseconds(200)));

  grpc::ClientContext context;
  SetDeadline(context, std::chrono::milliseconds(500));
  v1::ReleaseLeaseRequest release;
  release.set_instance(daemon.instance());
  release.set_role(daemon.role());
  v1::ReleaseLeaseResponse response;
  // If this is lost, the lease runs out instead.
  stub->ReleaseLease(&context, release, &response);
}

}  // namespace cleave
