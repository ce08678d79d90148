#include "common/rpc/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "common/rpc/bytes.h"
#include "common/rpc/dial.h"
#include "common/rpc/security.h"

namespace cleave {
namespace {

constexpr int kFirstReconnectMs = 100;
constexpr int kLongestReconnectMs = 1'000;
constexpr int kDnsCacheMs = 1'000;

}  // namespace

std::shared_ptr<grpc::Channel> Connect(const std::string& address) { return Connect(address, {}); }

std::shared_ptr<grpc::Channel> Connect(const std::string& address, const DialOptions& options) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveIntervalMs);
  // This is also TCP_USER_TIMEOUT, without which a write that the peer never takes would block
  // even after its call is cancelled. So it stays short for uploads too.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs);
  arguments.SetInt("grpc.http2.ping_timeout_ms", options.ping_timeout_ms);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Daemons start in any order, so a refused connection is soon tried again.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstReconnectMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestReconnectMs);
  // A shared connection would carry one job's failure, and its back-off, into the next job.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Left to itself, gRPC would send daemons' calls to a proxy that cannot reach their addresses.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, options.proxy.empty() ? 0 : 1);
  if (!options.proxy.empty()) arguments.SetString(GRPC_ARG_HTTP_PROXY, options.proxy);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A pod that restarts keeps its name and changes its address.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, kDnsCacheMs);
  // As on the server, a fixed window bounds what waits for a slow reader.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, options.window_bytes);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kChunkBytes);
  const auto credentials = DialCredentials(arguments);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

}  // namespace cleave
