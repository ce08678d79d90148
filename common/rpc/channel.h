#pragma once

// The channels through which clients and daemons call each other.

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <string>

namespace cleave {

inline constexpr char kDefaultCoordinatorAddress[] = "127.0.0.1:7420";

// Both ends of a connection ping while a call is open, so a call to a frozen or unreachable
// process fails within the sum of these, even if it is a stream without a deadline.
inline constexpr int kKeepaliveIntervalMs = 5'000;
inline constexpr int kKeepaliveTimeoutMs = 15'000;

// The deadline of a call that only looks something up or writes one record.
inline constexpr std::chrono::seconds kShortCallDeadline{20};

// Connects lazily: an unreachable address shows as UNAVAILABLE from the first call. Each channel
// has a connection of its own, with the process's TLS and token (security.h), and retries no call.
std::shared_ptr<grpc::Channel> Connect(const std::string& address);

inline void SetDeadline(grpc::ClientContext& context,
                        std::chrono::milliseconds timeout = kShortCallDeadline) {
  context.set_deadline(std::chrono::system_clock::now() + timeout);
}

}  // namespace cleave
