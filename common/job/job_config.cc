#include "common/job/job_config.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "common/job/byte_size.h"
#include "common/job/custom_layer.h"
#include "common/model/fused_stages.h"

namespace cleave {
namespace {

template <typename Stage>
Stage StageNamed(const std::vector<std::string_view>& names, std::string_view name) {
  return static_cast<Stage>(std::ranges::find(names, name) - names.begin());
}

}  // namespace

TaskKind TaskOf(const v1::JobConfig& config) {
  for (const TaskTraits& task : AllTasks()) {
    if (task.name == config.task()) return task.kind;
  }
  return AllTasks().front().kind;
}

int StatedHops(const v1::SamplerConfig& sampler) {
  return sampler.fanouts().empty() && !sampler.by_type().empty() ? sampler.by_type(0).fanouts_size()
                                                                 : sampler.fanouts_size();
}

int64_t MemoryBudget(const v1::JobConfig& config) {
  if (!config.resources().has_memory()) return 0;
  return ParseByteSize("resources.memory", config.resources().memory()).value_or(0);
}

int PartCount(const v1::JobConfig& config) {
  const v1::ParallelConfig& parallel = config.parallel();
  if (parallel.has_replicas()) return parallel.workers() / parallel.replicas();
  return parallel.mode() == "data" ? 1 : parallel.workers();
}

std::shared_ptr<const LayerType> LayerTypeOf(const v1::ModelConfig& model) {
  if (model.type() != kCustomLayer) return LayerTypeNamed(model.type());
  const v1::LayerConfig& layer = model.layer();
  return MakeFusedLayerType(
      kCustomLayer,
      {.message = StageNamed<FusedStages::Message>(MessageNames(), layer.message()),
       .aggregation = StageNamed<FusedStages::Aggregation>(AggregationNames(), layer.aggregation()),
       .update = StageNamed<FusedStages::Update>(UpdateNames(), layer.update()),
       .normalizes = layer.normalization() == "layer",
       .residual = layer.residual()});
}

}  // namespace cleave
