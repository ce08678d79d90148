#pragma once

#include <grpcpp/support/server_interceptor.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/status.h"

namespace cleave {

// Notices that a daemon's device has failed for good, and tells its callers so. Thread-safe.
class DeviceWatch {
 public:
  // `fatal_error` is like DeviceKind::FatalError.
  DeviceWatch(std::string device_name, std::function<std::string()> fatal_error);

  // Asks the device. Once it has failed, this is UNAVAILABLE, with the first error.
  absl::Status Check();
  // Checks every second, and returns the failure as soon as any check finds it. OK if stopped.
  absl::Status AwaitFailure(const std::stop_token& stop);

  // Gives that status to calls that fail along with the device, so that the coordinator tries the
  // job elsewhere and can name the cause. The server that takes it must not outlive this object.
  std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> ExplainFailedCalls();

 private:
  const std::string device_name_;
  const std::function<std::string()> fatal_error_;
  std::mutex mutex_;
  std::condition_variable_any failed_;
  absl::Status failure_;
};

}  // namespace cleave
