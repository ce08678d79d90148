#pragma once

// What a job's config says by itself, for code that has no dataset and so no JobPlan: the client,
// the queue, and validation. Code that has a plan reads that instead.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cleave/v1/job.pb.h"
#include "common/job/tasks.h"
#include "common/model/model_options.h"
#include "common/samplers/samplers.h"

namespace cleave {

enum class JobPurpose : uint8_t { kTraining, kInference };

// These take any config, complete or not.

inline JobPurpose PurposeOf(const v1::JobConfig& config) {
  return config.has_infer() ? JobPurpose::kInference : JobPurpose::kTraining;
}
inline bool IsInference(const v1::JobConfig& config) {
  return PurposeOf(config) == JobPurpose::kInference;
}

// The default task if the config names none, or an unknown one.
TaskKind TaskOf(const v1::JobConfig& config);
inline bool PredictsLinks(const v1::JobConfig& config) {
  return TraitsOf(TaskOf(config)).targets == TaskTargets::kLinks;
}
inline bool PredictsEdgeLabels(const v1::JobConfig& config) {
  return TraitsOf(TaskOf(config)).labels_edges;
}

// The sampler.type that takes the most recent edges.
inline constexpr char kLatestSampler[] = "latest";

// Each Python module that the job names, as "PACKAGE.MODULE:NAME".
std::vector<std::string> ModulesOf(const v1::JobConfig& config);

// How many layers the fanouts are for; 0 if there are none, or if one stands for all layers.
int StatedHops(const v1::SamplerConfig& sampler);

// These take a complete config.

// The bytes of resources.memory, or 0 if there is no limit.
int64_t MemoryBudget(const v1::JobConfig& config);

// How many parts each replica splits the graph into. The mode "auto" counts as "split".
int PartCount(const v1::JobConfig& config);

// For "latest", which picks nothing at random, it is the uniform sampler.
SamplerType SamplerOf(const v1::SamplerConfig& sampler);

std::shared_ptr<const LayerType> LayerTypeOf(const v1::ModelConfig& model);
LayerRecipe RecipeOf(const v1::LayerConfig& layer);

}  // namespace cleave
