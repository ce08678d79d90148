#include "common/rpc/lease.h"

#include <functional>

#include "absl/log/log.h"
#include "cleave/v1/membership.grpc.pb.h"
#include "common/rpc/channel.h"

namespace cleave {

Lease::Lease(const std::string& coordinator, const v1::Daemon& daemon)
    : thread_(std::bind_front(&Lease::Hold, this), coordinator, daemon) {}

void Lease::Drain() {
  const std::scoped_lock lock(mutex_);
  draining_ = true;
  changed_.notify_all();
}

void Lease::AwaitDrained(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [this] { return drained_; });
}

void Lease::Hold(const std::stop_token& stop, const std::string& coordinator,
                 const v1::Daemon& daemon) {
  const auto stub = v1::MembershipService::NewStub(Connect(coordinator));
  v1::RenewLeaseRequest renewal;
  *renewal.mutable_daemon() = daemon;
  grpc::StatusCode previous = grpc::StatusCode::DO_NOT_USE;
  while (!stop.stop_requested()) {
    grpc::ClientContext context;
    SetDeadline(context, std::chrono::seconds(2));
    v1::RenewLeaseResponse response;
    const grpc::Status status = stub->RenewLease(&context, renewal, &response);
    if (std::exchange(previous, status.error_code()) != status.error_code()) {
      LOG_IF(INFO, status.ok()) << daemon.name() << " is registered with " << coordinator;
      LOG_IF(WARNING, !status.ok()) << daemon.name() << " cannot register with " << coordinator
                                    << ", and keeps trying: " << status.error_message();
    }
    const bool told = renewal.daemon().draining();
    std::unique_lock lock(mutex_);
    // A coordinator that is only slow may still have a job here.
    drained_ = told && !response.in_use() && previous != grpc::StatusCode::DEADLINE_EXCEEDED;
    changed_.notify_all();
    const std::chrono::milliseconds pause(status.ok() && !told ? 1000 : 200);
    changed_.wait_for(lock, stop, pause, [&] { return draining_ != told; });
    renewal.mutable_daemon()->set_draining(draining_);
  }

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
