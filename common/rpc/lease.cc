#include "common/rpc/lease.h"

#include <functional>
#include <utility>

#include "absl/log/log.h"
#include "cleave/v1/membership.grpc.pb.h"
#include "common/rpc/channel.h"

namespace cleave {
namespace {

constexpr std::chrono::milliseconds kRenewalInterval{1000};
// While the coordinator is out of reach, or the daemon is waiting to be drained.
constexpr std::chrono::milliseconds kUrgentRenewalInterval{200};
constexpr std::chrono::seconds kRenewalDeadline{2};
constexpr std::chrono::milliseconds kReleaseDeadline{500};

void ReleaseLease(v1::MembershipService::Stub& stub, const v1::Daemon& daemon) {
  grpc::ClientContext context;
  SetDeadline(context, kReleaseDeadline);
  v1::ReleaseLeaseRequest release;
  release.set_instance(daemon.instance());
  release.set_role(daemon.role());
  v1::ReleaseLeaseResponse response;
  // If this is lost, the lease runs out instead.
  stub.ReleaseLease(&context, release, &response);
}

}  // namespace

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
    SetDeadline(context, kRenewalDeadline);
    v1::RenewLeaseResponse response;
    const grpc::Status status = stub->RenewLease(&context, renewal, &response);
    if (std::exchange(previous, status.error_code()) != status.error_code()) {
      LOG_IF(INFO, status.ok()) << daemon.name() << " is registered with " << coordinator;
      LOG_IF(WARNING, !status.ok()) << daemon.name() << " cannot register with " << coordinator
                                    << ", and keeps trying: " << status.error_message();
    }
    const bool sent_draining = renewal.daemon().draining();
    std::unique_lock lock(mutex_);
    // A coordinator that is only slow may still have a job here.
    drained_ =
        sent_draining && !response.in_use() && previous != grpc::StatusCode::DEADLINE_EXCEEDED;
    changed_.notify_all();
    const auto pause = status.ok() && !sent_draining ? kRenewalInterval : kUrgentRenewalInterval;
    changed_.wait_for(lock, stop, pause, [&] { return draining_ != sent_draining; });
    renewal.mutable_daemon()->set_draining(draining_);
  }
  ReleaseLease(*stub, daemon);
}

}  // namespace cleave
