#pragma once

// The settings in which a client's channels differ from a daemon's.

#include <string>

#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"

namespace cleave {

// A ping queues behind the data that its sender has in flight, which is up to 5 MiB, and gRPC ends
// the connection when the answer is late even if that data is moving. So whoever may send much over
// a slow link waits this long. The receiver need not, since gRPC sends no ping while data arrives.
inline constexpr int kSlowLinkPingTimeoutMs = 600'000;

struct DialOptions {
  int ping_timeout_ms = kKeepaliveTimeoutMs;
  std::string proxy = {};  // The URL of an HTTP proxy, which gRPC uses unless no_proxy objects.
  int window_bytes = kStreamWindowBytes;
};

// Otherwise as channel.h's.
std::shared_ptr<grpc::Channel> Connect(const std::string& address, const DialOptions& options);

}  // namespace cleave
