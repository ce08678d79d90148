#include <stdexcept>

#include "common/device/device_flag.h"
#include "common/device/openmp_registration.h"
#include "common/rpc/daemon.h"
#include "common/rpc/exit.h"
#include "sampler_service/service/sampler_service.h"

namespace cleave {
namespace {

int Main(int argc, char** argv) {
  Daemon daemon(ParseDaemonFlags(Program::kSampler, argc, argv));
  const DaemonFlags& flags = daemon.flags();
  try {
    LetIdleThreadsSleep();
    StartOpenMpWithoutRegistration();
    const auto processor =
        ChooseProcessor(DeviceForSampler(flags.device), flags.pair, flags.threads);
    if (!processor.capabilities().is_host) {
      daemon.WatchDevice(processor.name(),
                         [processor] { return processor.kind->FatalError(processor.index); });
    }
    SamplerService sampler(processor, daemon.metrics());
    return daemon.Serve({&sampler}, {{v1::ROLE_SAMPLER, SamplerService::Describe(processor)}});
  } catch (const std::invalid_argument& error) {
    return daemon.Fail(absl::InvalidArgumentError(error.what()));
  } catch (const std::exception& error) {
    return daemon.Fail(absl::InternalError(error.what()));
  }
}

}  // namespace
}  // namespace cleave

int main(int argc, char** argv) { cleave::Exit(cleave::Main(argc, argv)); }
