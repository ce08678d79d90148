#include "common/model/model_options.h"

#include "common/graph/edge_ages.h"

namespace cleave {
namespace {

void DeclareNorm(const std::string& norm, int64_t width, ParameterLayout& layout) {
  layout.Declare({norm + "weight", {width}, layout.Allocate(1, width), 0, /*centre=*/1});
  layout.Declare({norm + "bias", {width}, layout.Allocate(1, width)});
}

void DeclareRunningStatistics(const std::string& norm, int64_t width, ParameterLayout& layout) {
  layout.Declare({norm + "running_mean", {width}, layout.Allocate(1, width)});
  layout.Declare({norm + "running_var", {width}, layout.Allocate(1, width), 0, /*centre=*/1});
}

void DeclareEndLayers(const ModelOptions& model, ParameterLayout& layout) {
  if (model.input_layer && !model.input_layer->module) {
    layout.DeclareLinear(kInputLayerPrefix, model.features, model.hidden);
  }
  if (model.output_layer && !model.output_layer->module) {
    layout.DeclareLinear(kOutputLayerPrefix, model.hidden, model.classes);
  }
}

void DeclareDecoder(const ModelOptions& model, ParameterLayout& layout) {
  if (model.scores_relations) {
    const ParameterBlock vectors = layout.Allocate(std::ssize(model.source_types), model.classes);
    layout.Declare(
        {kDecoderWeights, {vectors.rows, vectors.columns}, vectors, LinearBound(vectors.columns)});
  }
  if (!model.edge_decoder) return;
  using Decoder = EdgeDecoderOptions;
  const auto [edge_inputs, outputs] = *model.edge_decoder;
  layout.DeclareLinear(Decoder::kHidden, Decoder::kEmbeddingsPerEdge * model.classes + edge_inputs,
                       model.hidden);
  layout.DeclareLinear(Decoder::kOutput, model.hidden, outputs);
  if (edge_inputs == 0) return;
  layout.Declare(
      {Decoder::kSkipWeights, {outputs, edge_inputs}, layout.Allocate(outputs, edge_inputs)});
}

void DeclareModules(std::span<const ModuleTensor> modules, bool trained, ParameterLayout& layout) {
  for (const auto& [initial, is_trained, tied_to] : modules) {
    if (is_trained != trained) continue;
    const ParameterBlock block = tied_to.empty() ? layout.Allocate(1, std::ssize(initial.values))
                                                 : layout.Find(tied_to)->block;
    layout.Declare(
        {.name = initial.name, .shape = initial.shape, .block = block, .given = initial.values});
  }
}

}  // namespace

bool ModelOptions::MapsResidual(int layer) const {
  using Residual = LayerRecipe::Residual;
  if (IsBare(layer) || recipe.residual == Residual::kNone) return false;
  return recipe.residual == Residual::kLinear || (layer == 0 && !input_layer);
}

std::vector<PythonModule> ModelOptions::Modules() const {
  std::vector<PythonModule> modules;
  if (input_layer && input_layer->module) modules.push_back(*input_layer->module);
  if (module) modules.push_back(*module);
  if (output_layer && output_layer->module) modules.push_back(*output_layer->module);
  return modules;
}

SamplerNeeds ModelOptions::Needs() const {
  SamplerNeeds needs = type->needs();
  // A source's degree at a cut-off is known only to its owner, so in time LightGCN takes a mean.
  if (temporal && type->name() == kLightGcnLayer) needs = {};
  needs.edge_weights = edge_weights;
  // A PyTorch layer may ask for the edges' types, which are looked up as their features are.
  needs.edge_ages = time_span > 0;
  needs.edge_ids =
      edge_width > (needs.edge_ages ? edge_ages::kWidth : 0) || (module && source_types.size() > 1);
  needs.input_ids = needs.input_ids || input_layer;
  needs.input_edges_by_source = needs.input_edges_by_source || input_layer;
  return needs;
}

std::string NormPrefix(const ModelOptions& model, int layer) {
  // PyG's BatchNorm wraps PyTorch's.
  return "norms." + std::to_string(layer) +
         (model.recipe.norm == LayerRecipe::Norm::kBatch ? ".module." : ".");
}

ParameterLayout LayoutOf(const ModelOptions& model, std::span<const ModuleTensor> modules) {
  ParameterLayout layout;
  std::vector<std::string> norms;
  const auto declare_norm = [&](int index) {
    DeclareNorm(norms.emplace_back(NormPrefix(model, index)), model.hidden, layout);
  };
  for (int index = 0; index < model.layers; ++index) {
    model.type->DeclareParameters(model, index, layout);
    if (model.MapsResidual(index)) {
      layout.DeclareMatrix(ConvPrefix(index) + "res.weight", model.InWidth(index), model.hidden);
    }
    if (model.NormalizesOutput(index) || model.recipe.pre_norm) declare_norm(index);
  }
  if (model.recipe.pre_norm) declare_norm(model.layers);
  DeclareEndLayers(model, layout);
  DeclareDecoder(model, layout);
  DeclareModules(modules, /*trained=*/true, layout);

  layout.EndTrained();
  if (model.HasBatchNorm()) {
    for (const std::string& norm : norms) DeclareRunningStatistics(norm, model.hidden, layout);
  }
  DeclareModules(modules, /*trained=*/false, layout);
  return layout;
}

}  // namespace cleave
