#include "common/rpc/daemon_metrics.h"

#include <google/protobuf/descriptor.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>

#include "absl/status/status.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/rpc/metrics.h"

namespace cleave {
namespace {

namespace rpc = grpc::experimental;
using Counters = prometheus::Family<prometheus::Counter>;

// A caller can name any method, and must not be able to make labels.
std::string MethodLabel(const char* path) {
  const std::string method(absl::StripPrefix(path == nullptr ? "" : path, "/"));
  const auto* pool = google::protobuf::DescriptorPool::generated_pool();
  const auto* known = pool->FindMethodByName(absl::StrReplaceAll(method, {{"/", "."}}));
  if (known == nullptr) return "other";
  return std::string(known->service()->full_name()).append("/").append(known->name());
}

class CallCounter final : public rpc::Interceptor {
 public:
  CallCounter(std::string method, Counters& calls, Counters& seconds)
      : method_(std::move(method)), calls_(calls), seconds_(seconds) {}

  ~CallCounter() override {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    calls_.Add({{"method", method_}, {"code", absl::StatusCodeToString(code_)}}).Increment();
    seconds_.Add({{"method", method_}}).Increment(elapsed.count());
  }

  void Intercept(rpc::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(rpc::InterceptionHookPoints::PRE_SEND_STATUS)) {
      code_ = static_cast<absl::StatusCode>(batch->GetSendStatus().error_code());
    }
    batch->Proceed();
  }

 private:
  const std::string method_;
  Counters& calls_;
  Counters& seconds_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  absl::StatusCode code_ = absl::StatusCode::kCancelled;
};

class CallCounterFactory final : public rpc::ServerInterceptorFactoryInterface {
 public:
  explicit CallCounterFactory(prometheus::Registry& registry)
      : calls_(AddCounters(registry, "cleave_rpc_calls_total", "Served calls that have ended.")),
        seconds_(AddCounters(registry, "cleave_rpc_seconds_total", "Duration of those calls.")) {}

  rpc::Interceptor* CreateServerInterceptor(rpc::ServerRpcInfo* call) override {
    return new CallCounter(MethodLabel(call->method()), calls_, seconds_);
  }

 private:
  Counters& calls_;
  Counters& seconds_;
};

}  // namespace

std::unique_ptr<rpc::ServerInterceptorFactoryInterface> CountCalls(prometheus::Registry& registry) {
  return std::make_unique<CallCounterFactory>(registry);
}

std::function<void()> AddProcessGauges(prometheus::Registry& registry) {
  auto& memory = AddGauge(registry, "process_resident_memory_bytes", "Resident memory.");
  auto& descriptors = AddGauge(registry, "process_open_fds", "Open file descriptors.");
  return [&memory, &descriptors] {
    double mapped_pages = 0;
    double resident_pages = 0;
    std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
    memory.Set(resident_pages * getpagesize());
    std::error_code ignored;
    descriptors.Set(
        std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {}));
  };
}

}  // namespace cleave
