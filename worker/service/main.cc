#include <algorithm>
#include <optional>
#include <stdexcept>

#include "common/rpc/daemon.h"
#include "common/rpc/exit.h"
#include "sampler_service/sampler_service.h"
#include "worker/collectives/collectives.h"
#include "worker/service/worker_service.h"

namespace cleave {
namespace {

// Sampling is a small share of a step, and a hosted sampler takes its cores from the worker.
constexpr int kWorkerThreadsPerSamplerThread = 4;

void AddGpuGauges(Daemon& daemon, const Processor& processor) {
  auto& bytes = AddGauges(daemon.metrics(), "cleave_worker_gpu_memory_bytes", "Its GPU's memory.");
  daemon.OnScrape([&bytes, processor] {
    const auto [free, total] = MeasureGpuMemory(processor);
    bytes.Add({{"state", "used"}}).Set(total - free);
    bytes.Add({{"state", "free"}}).Set(free);
  });
}

int ServeWorker(Daemon& daemon) {
  LetIdleThreadsSleep();
  ConfigureCollectives();

  const DaemonFlags& flags = daemon.flags();
  const Processor processor = ChooseProcessor(flags.device, flags.pair, flags.threads);
  if (processor.is_gpu()) AddGpuGauges(daemon, processor);
  WorkerOptions options{processor, flags.coordinator, daemon.AdvertisedHost()};
  // Gloo takes an IPv6 address without the brackets that gRPC needs.
  std::erase_if(options.host, [](char c) { return c == '[' || c == ']'; });
  std::vector<grpc::Service*> services;
  std::vector<Registration> roles = {
      {v1::ROLE_WORKER, processor.name(), GpuUuid(processor), MemorySize(processor)}};

  std::optional<SamplerService> sampler;
  if (flags.with_sampler) {
    const int threads = std::max(1, processor.threads / kWorkerThreadsPerSamplerThread);
    services.push_back(
        &sampler.emplace(Processor{processor.gpu, threads}, processor.threads, daemon.metrics()));
    roles.push_back(
        {v1::ROLE_SAMPLER, processor.name(), GpuUuid(processor), MemorySize(processor)});
    options.hosted_sampler = [&](const v1::Attempt& attempt) { return sampler->Hosted(attempt); };
  }
  WorkerService worker(options, daemon.metrics());
  if (sampler) sampler->BeforeLoading(std::bind_front(&WorkerService::MakeRoomFor, &worker));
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
