#include "common/rpc/device_watch.h"

#include <chrono>
#include <utility>

#include "common/rpc/status.h"

namespace cleave {
namespace {

class FailureExplainer final : public grpc::experimental::Interceptor {
 public:
  explicit FailureExplainer(DeviceWatch& watch) : watch_(watch) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    constexpr auto kEnd = grpc::experimental::InterceptionHookPoints::PRE_SEND_STATUS;
    if (batch->QueryInterceptionHookPoint(kEnd) && MayComeFromDevice(batch->GetSendStatus())) {
      const absl::Status failure = watch_.Check();
      if (!failure.ok()) batch->ModifySendStatus(ToGrpc(failure));
    }
    batch->Proceed();
  }

 private:
  // The driver's errors are INTERNAL, and a collective's are ABORTED.
  static bool MayComeFromDevice(const grpc::Status& status) {
    return status.error_code() == grpc::INTERNAL || status.error_code() == grpc::ABORTED;
  }

  DeviceWatch& watch_;
};

class FailureExplainerFactory final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit FailureExplainerFactory(DeviceWatch& watch) : watch_(watch) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* /*call*/) override {
    return new FailureExplainer(watch_);
  }

 private:
  DeviceWatch& watch_;
};

}  // namespace

DeviceWatch::DeviceWatch(std::string device_name, std::function<std::string()> fatal_error)
    : device_name_(std::move(device_name)), fatal_error_(std::move(fatal_error)) {}

absl::Status DeviceWatch::Check() {
  const std::string error = fatal_error_();
  const std::scoped_lock lock(mutex_);
  if (failure_.ok() && !error.empty()) {
    failure_ = absl::UnavailableError(absl::StrCat(device_name_, " has failed (", error,
                                                   "), so the daemon exits and needs a restart"));
    failed_.notify_all();
  }
  return failure_;
}

absl::Status DeviceWatch::AwaitFailure(const std::stop_token& stop) {
  constexpr std::chrono::seconds kCheckInterval{1};
  while (!stop.stop_requested()) {
    CLEAVE_RETURN_IF_ERROR(Check());
    std::unique_lock lock(mutex_);
    failed_.wait_for(lock, stop, kCheckInterval, [this] { return !failure_.ok(); });
  }
  return absl::OkStatus();
}

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>
DeviceWatch::ExplainFailedCalls() {
  return std::make_unique<FailureExplainerFactory>(*this);
}

}  // namespace cleave
