#include "common/job/planning/inheritance.h"

#include "common/job/job_config.h"

namespace cleave {

void KeepTimeKeys(const v1::SamplerConfig& sampler, v1::JobConfig& config) {
  if (sampler.type() == kLatestSampler) *config.mutable_sampler() = sampler;
  if (sampler.has_temporal()) config.mutable_sampler()->set_temporal(sampler.temporal());
  if (sampler.has_window()) config.mutable_sampler()->set_window(sampler.window());
}

v1::JobConfig InheritModel(const v1::JobConfig& trained, v1::JobConfig config) {
  if (!config.has_model() && trained.has_model()) *config.mutable_model() = trained.model();
  if (!config.has_task() && trained.has_task()) config.set_task(trained.task());
  if (!config.has_target() && trained.has_target()) config.set_target(trained.target());
  if (!config.has_link() && trained.has_link()) *config.mutable_link() = trained.link();
  if (!config.has_sampler()) KeepTimeKeys(trained.sampler(), config);
  return config;
}

v1::JobConfig InheritShapes(const v1::JobConfig& earlier, v1::JobConfig config) {
  if (earlier.has_task() && !config.has_task() && !PredictsLinks(earlier))
    config.set_task(earlier.task());
  if (earlier.has_target() && !config.has_target() && config.task() == earlier.task()) {
    config.set_target(earlier.target());
  }
  if (earlier.link().has_decoder() && PredictsLinks(config) && !config.link().has_decoder()) {
    config.mutable_link()->set_decoder(earlier.link().decoder());
  }
  // Another kind of split would hold out what the earlier job trained on.
  if (earlier.link().has_temporal() && PredictsLinks(config) && !config.link().has_temporal()) {
    config.mutable_link()->set_temporal(earlier.link().temporal());
  }
  if (PredictsLinks(config) == PredictsLinks(earlier) &&
      config.link().temporal() == earlier.link().temporal() &&
      (!config.sampler().has_temporal() ||
       config.sampler().temporal() == earlier.sampler().temporal())) {
    const v1::SamplerConfig& old = earlier.sampler();
    v1::SamplerConfig keys;
    if (old.has_temporal()) keys.set_temporal(old.temporal());
    if (old.has_window()) keys.set_window(old.window());
    if (old.temporal() || earlier.model().edge_ages()) keys.set_type(old.type());
    keys.MergeFrom(config.sampler());
    if (keys.ByteSizeLong() > 0) *config.mutable_sampler() = keys;
  }
  const v1::ModelConfig stated = config.model();
  const bool is_custom = stated.has_layer() && !stated.has_type();
  if (is_custom || (stated.has_type() && stated.type() != earlier.model().type())) return config;
  *config.mutable_model() = earlier.model();
  config.mutable_model()->MergeFrom(stated);
  return config;
}

}  // namespace cleave
