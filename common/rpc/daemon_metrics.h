#pragma once

// The metrics that every daemon has.

#include <grpcpp/support/server_interceptor.h>
#include <prometheus/registry.h>

#include <functional>
#include <memory>

namespace cleave {

// Counts and times each served call. `registry` must outlive the server.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> CountCalls(
    prometheus::Registry& registry);

// Adds gauges of this process's memory and descriptors, and returns what refreshes them.
std::function<void()> AddProcessGauges(prometheus::Registry& registry);

}  // namespace cleave
