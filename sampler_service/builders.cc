#include "sampler_service/builders.h"

#include <stdexcept>

namespace cleave {
namespace {

// Null for a kind without a builder. An accelerator's own builder is listed here.
BuilderFactory FindBuilders(const DeviceKind& kind, int threads) {
#ifdef CLEAVE_WITH_CUDA
  if (kind.name() == "cuda") return MakeCudaBuilder;
#endif
  if (!kind.capabilities().is_host) return nullptr;
  return [threads](const GraphPart& graph, const std::shared_ptr<Stream>& /*stream*/) {
    return MakeCpuBuilder(graph, threads);
  };
}

}  // namespace

bool CanSampleOn(const DeviceKind& kind) { return FindBuilders(kind, /*threads=*/1) != nullptr; }

Processor SamplingProcessorFor(const Processor& processor) {
  return CanSampleOn(*processor.kind) ? processor : Processor().WithThreads(processor.threads);
}

BuilderFactory BuildersFor(const Processor& processor) {
  BuilderFactory builders = FindBuilders(*processor.kind, processor.threads);
  if (builders == nullptr) throw std::invalid_argument("cannot sample on " + processor.name());
  return builders;
}

}  // namespace cleave
