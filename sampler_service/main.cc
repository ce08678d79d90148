#include <stdexcept>

#include "common/rpc/daemon.h"
#include "sampler_service/sampler_service.h"

int main(int argc, char** argv) {
  using cleave::Program;
  cleave::Daemon daemon(cleave::ParseDaemonFlags(Program::kSampler, argc, argv));
  const cleave::DaemonFlags& flags = daemon.flags();
  try {
    cleave::LetIdleThreadsSleep();
    const auto processor = cleave::ChooseProcessor(flags.device, flags.pair, flags.threads);
    cleave::SamplerService sampler(processor, processor.threads, daemon.metrics());
    return daemon.Serve({&sampler}, {{cleave::v1::ROLE_SAMPLER, processor.name(),
                                      cleave::GpuUuid(processor), cleave::MemorySize(processor)}});
  } catch (const std::invalid_argument& error) {
    return daemon.Fail(absl::InvalidArgumentError(error.what()));
  } catch (const std::exception& error) {
    return daemon.Fail(absl::InternalError(error.what()));
  }
}
