// The program cleave-worker, which may host its sampler too.

#include <functional>
#include <optional>
#include <stdexcept>
#include <vector>

#include "common/device/openmp_registration.h"
#include "common/rpc/daemon.h"
#include "common/rpc/device_description.h"
#include "common/rpc/exit.h"
#include "sampler_service/builders.h"
#include "sampler_service/service/sampler_service.h"
#include "worker/collectives/collectives.h"
#include "worker/devices/rates.h"
#include "worker/service/worker_service.h"

namespace cleave {
namespace {

v1::Daemon DescribeWorker(const Processor& processor, const DaemonFlags& flags) {
  v1::Daemon device = DescribeDevice(processor);
  device.set_serve_only(flags.serve_only);
  for (const std::string& name : flags.python.allowed_modules) device.add_allowed_modules(name);
  const auto [operations, bytes] = MeasureRates(*MakeDevice(processor));
  device.mutable_rates()->set_operations_per_second(operations);
  device.mutable_rates()->set_bytes_per_second(bytes);
  return device;
}

// A sampler of its own, which lives as long as the result.
std::shared_ptr<BatchSource> LoadTransientGraph(const Processor& processor,
                                                const v1::Assignment& assignment) {
  struct Owner {
    explicit Owner(const Processor& processor) : sampler(processor, unserved_metrics) {}

    prometheus::Registry unserved_metrics;
    SamplerService sampler;
  };
  const auto owner = std::make_shared<Owner>(processor);
  return {owner, owner->sampler.Standby(assignment).get()};
}

void AddGpuGauges(Daemon& daemon, const Processor& processor) {
  auto& bytes = AddGauges(daemon.metrics(), "cleave_worker_gpu_memory_bytes", "Its GPU's memory.");
  daemon.OnScrape([&bytes, processor] {
    const auto [free, total] = processor.kind->MeasureMemory(processor.index);
    bytes.Add({{"state", "used"}}).Set(total - free);
    bytes.Add({{"state", "free"}}).Set(free);
  });
}

int ServeWorker(Daemon& daemon) {
  LetIdleThreadsSleep();
  ConfigureCollectives();
  StartOpenMpWithoutRegistration();

  const DaemonFlags& flags = daemon.flags();
  const Processor processor =
      ChooseProcessor(flags.device, flags.pair, flags.threads, WorkerDeviceKinds());
  if (!processor.capabilities().is_host) {
    AddGpuGauges(daemon, processor);
    daemon.WatchDevice(processor.name(),
                       [processor] { return processor.kind->FatalError(processor.index); });
  }
  WorkerOptions options{processor, flags.coordinator, daemon.AdvertisedHost()};
  options.python = flags.python;
  // Gloo takes an IPv6 address without the brackets that gRPC needs.
  std::erase_if(options.host, [](char c) { return c == '[' || c == ']'; });
  std::vector<grpc::Service*> services;
  std::vector<Registration> roles = {{v1::ROLE_WORKER, DescribeWorker(processor, flags)}};

  std::optional<SamplerService> sampler;
  if (flags.with_sampler) {
    services.push_back(&sampler.emplace(processor, daemon.metrics()));
    roles.push_back({v1::ROLE_SAMPLER, SamplerService::Describe(processor)});
  }
  // Batches are passed by pointer only if they are sampled into the device's own memory.
  if (sampler && CanSampleOn(*processor.kind)) {
    options.hosted_sampler = [&](const v1::Assignment& assignment, Hosting hosting) {
      return hosting == Hosting::kStandby ? sampler->Standby(assignment)
                                          : sampler->Hosted(assignment.attempt());
    };
  }
  if (CanSampleOn(*processor.kind)) {
    options.transient_sampler = std::bind_front(LoadTransientGraph, processor);
  }
  WorkerService worker(options, daemon.metrics());
  if (sampler) sampler->BeforeLoading(std::bind_front(&WorkerService::FreeMemoryFor, &worker));
  services.push_back(&worker);
  return daemon.Serve(services, roles);
}

int Main(int argc, char** argv) {
  Daemon daemon(ParseDaemonFlags(Program::kWorker, argc, argv));
  try {
    return ServeWorker(daemon);
  } catch (const std::invalid_argument& error) {
    return daemon.Fail(absl::InvalidArgumentError(error.what()));
  } catch (const std::exception& error) {
    return daemon.Fail(absl::InternalError(error.what()));
  }
}

}  // namespace
}  // namespace cleave

int main(int argc, char** argv) { cleave::Exit(cleave::Main(argc, argv)); }
