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

std::vector<std::string> ModulesOf(const v1::JobConfig& config) {
  const v1::ModelConfig& model = config.model();
  std::vector<std::string> names = {model.before().module(), model.module(),
                                    model.after().module()};
  std::erase(names, "");
  return names;
}

int StatedHops(const v1::SamplerConfig& sampler) {
  int hops = sampler.fanouts_size();
  for (const v1::TypeFanouts& own : sampler.by_type()) {
    // Beside sampler.fanout, a type's single fanout is for every layer too.
    if (hops == 0 && (own.fanouts_size() > 1 || !sampler.has_fanout())) hops = own.fanouts_size();
  }
  return hops;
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

SamplerType SamplerOf(const v1::SamplerConfig& sampler) {
  return sampler.type() == kLatestSampler ? UniformSampler() : SamplerNamed(sampler.type());
}

std::shared_ptr<const LayerType> LayerTypeOf(const v1::ModelConfig& model) {
  if (model.type() != kCustomLayer) return LayerTypeNamed(model.type());
  const v1::LayerConfig& layer = model.layer();
  return MakeFusedLayerType(
      kCustomLayer,
      {.message = StageNamed<FusedStages::Message>(MessageNames(), layer.message()),
       .aggregation = StageNamed<FusedStages::Aggregation>(AggregationNames(), layer.aggregation()),
       .update = StageNamed<FusedStages::Update>(UpdateNames(), layer.update())});
}

LayerRecipe RecipeOf(const v1::LayerConfig& layer) {
  LayerRecipe recipe{.pre_norm = layer.pre_norm()};
  if (layer.has_normalization()) {
    recipe.norm = StageNamed<LayerRecipe::Norm>(NormNames(), layer.normalization());
  }
  if (layer.has_activation()) {
    recipe.activation = StageNamed<LayerRecipe::Activation>(ActivationNames(), layer.activation());
  }
  if (layer.residual() && !layer.pre_norm()) {
    using enum LayerRecipe::Residual;
    recipe.residual = layer.learned_residual() ? kLinear : kIdentity;
  }
  return recipe;
}

}  // namespace cleave
