#include "common/job/planning/model_choice.h"

#include <algorithm>
#include <array>

#include "common/job/job_config.h"

namespace cleave {
namespace {

int LayersFor(const Problem& problem, const v1::ModelConfig& model) {
  constexpr int kDeepResidualLayers = 8;
  if (problem.links) return problem.relations > 1 || problem.temporal ? 1 : 2;
  if (problem.temporal || problem.few_labels || problem.typed || problem.edges) return 2;
  if (!problem.small) return 3;
  return model.layer().residual() ? kDeepResidualLayers : 2;
}

int HiddenFor(const Problem& problem, int layers) {
  constexpr int kNarrow = 32;
  constexpr int kMedium = 64;
  constexpr int kWide = 128;
  // A deep model with few inputs and outputs can be narrow.
  constexpr int kMostShallowLayers = 4;
  constexpr int64_t kMostNarrowInputs = 64;
  constexpr int64_t kMostNarrowOutputs = 8;
  if (problem.edges && problem.small) return kNarrow;
  if (problem.temporal) return kMedium;
  if (problem.small && layers > kMostShallowLayers && problem.inputs <= kMostNarrowInputs &&
      problem.outputs <= kMostNarrowOutputs) {
    return kNarrow;
  }
  return problem.small || problem.links || problem.few_labels ? kMedium : kWide;
}

double DropoutFor(const Problem& problem) {
  constexpr double kWithManyLabels = 0.2;
  constexpr double kWithFewLabels = 0.5;
  constexpr double kWithVeryFewLabels = 0.7;
  if (problem.links) return 0;
  if (!problem.few_labels) return kWithManyLabels;
  return problem.very_few_labels ? kWithVeryFewLabels : kWithFewLabels;
}

// A link model must tell vertices apart, which a few inputs may not. Beside richer ones, embeddings
// only learn the training edges by heart.
bool GainsFromIdEmbeddings(const Problem& problem) {
  constexpr int64_t kFewInputs = 16;
  return problem.links && problem.small && problem.inputs > 0 && problem.inputs <= kFewInputs;
}

// Each learned embedding has one owner. The section may be incomplete, so PartCount cannot tell.
bool AllowsLearnedEmbeddings(const v1::ParallelConfig& parallel) {
  return parallel.has_replicas() ? parallel.replicas() == 1 : parallel.mode() != "data";
}

// Where items have many purchases each, who bought them says more than their columns do.
bool SuitsLightGcn(const Problem& problem, const v1::ParallelConfig& parallel) {
  constexpr int64_t kFewestEdgesForAnItem = 5;
  return problem.recommends() && !problem.has_other_relations &&
         AllowsLearnedEmbeddings(parallel) &&
         (problem.inputs == 0 || problem.training >= kFewestEdgesForAnItem * problem.candidates);
}

// It has no weights, so any around it must give its rows their widths.
void CompleteLightGcn(const Problem& problem, v1::ModelConfig& model) {
  v1::ModelConfig chosen;
  chosen.set_dropout(0);
  chosen.set_edge_features(false);
  if (problem.temporal) chosen.set_edge_ages(false);
  if (problem.edges) chosen.set_edge_labels(false);
  if (!problem.links && problem.inputs > 0 && !model.has_before()) chosen.set_input_layer(true);
  if (!problem.links && !problem.edges && !model.has_after()) chosen.set_output_layer(true);
  chosen.MergeFrom(model);
  model = chosen;
}

}  // namespace

void ChooseModel(const Problem& problem, v1::JobConfig& config) {
  v1::ModelConfig& model = *config.mutable_model();
  const int hops = StatedHops(config.sampler());
  // Whoever sizes a model means GraphSAGE, unless they name another.
  const bool unsized = !model.has_layers() && !model.has_hidden() && hops == 0;
  if (!model.has_type() && model.has_module()) model.set_type(kTorchLayer);
  if (!model.has_type() && model.has_layer() && problem.typed && !model.layer().has_message() &&
      !model.layer().has_aggregation() && !model.layer().has_update() && !problem.equal_inputs) {
    model.set_type("rgcn");
  }
  if (model.ByteSizeLong() == 0 && SuitsLightGcn(problem, config.parallel())) {
    model.set_type(kLightGcnLayer);
  }
  if (!model.has_type() && !model.has_layer()) {
    // Ages tell only through a non-linearity, which a model of one layer would otherwise lack.
    if (unsized && problem.links && problem.temporal && !model.has_output_layer() &&
        !model.has_after()) {
      model.set_output_layer(true);
    }
    if (unsized && !model.has_embed_ids() && GainsFromIdEmbeddings(problem) &&
        AllowsLearnedEmbeddings(config.parallel())) {
      model.set_embed_ids(true);
    }
    // In time, a deep model costs too much and GCN leaks.
    const bool chooses_layer = unsized && !problem.temporal;
    if (problem.typed) {
      model.set_type("rgcn");
    } else if (chooses_layer && !problem.links && !problem.edges && !problem.few_labels) {
      model.mutable_layer()->set_residual(true);
      model.mutable_layer()->set_normalization("layer");
    } else if (chooses_layer && problem.very_few_labels && problem.homophilous) {
      // It has half of GraphSAGE's weights, since it treats a vertex as one more neighbour.
      model.set_type("gcn");
    } else {
      model.set_type("sage");
    }
  }
  if (!model.has_layers()) model.set_layers(hops > 0 ? hops : LayersFor(problem, model));
  if (const int heads = std::max(model.heads(), 1); !model.has_hidden())
    model.set_hidden(DivideUp(HiddenFor(problem, model.layers()), heads) * heads);
  if (model.type() == kLightGcnLayer) CompleteLightGcn(problem, model);
  if (!model.has_dropout()) model.set_dropout(DropoutFor(problem));
}

// A module or LightGCN may have no use for edges' inputs, so a job must ask for their ages.
void ChooseTimeKeys(const Problem& problem, const v1::Dataset& dataset, v1::JobConfig& config) {
  constexpr std::array kLatestFanouts = {20, 10, 5};
  constexpr int kFurtherFanout = 2;
  v1::ModelConfig& model = *config.mutable_model();
  if (!model.has_edge_ages() && model.type() != kTorchLayer && dataset.encoders().time_span() > 0) {
    model.set_edge_ages(true);
  }
  v1::SamplerConfig& sampler = *config.mutable_sampler();
  if (!sampler.has_type()) sampler.set_type(kLatestSampler);
  if (!problem.links && !sampler.has_temporal()) sampler.set_temporal(true);
  if (sampler.has_fanout() || !sampler.fanouts().empty()) return;
  for (int hop = 0; hop < model.layers(); ++hop) {
    // Links depend most on the last few events, so they skip the first entry.
    const int entry = problem.links ? hop + 1 : hop;
    sampler.add_fanouts(entry < std::ssize(kLatestFanouts) ? kLatestFanouts[entry]
                                                           : kFurtherFanout);
  }
}

}  // namespace cleave
