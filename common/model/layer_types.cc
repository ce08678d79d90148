// The one table of the values of model.type. worker/models/layers.cc says what computes each.

#include <algorithm>
#include <stdexcept>
#include <string>

#include "common/model/fused_stages.h"
#include "common/model/layer_type.h"
#include "common/model/model_options.h"

namespace cleave {
namespace {

// Its parameters are whatever the module has, and LayoutOf is given those.
class TorchLayerType final : public LayerType {
 public:
  std::string_view name() const override { return kTorchLayer; }
  SamplerNeeds needs() const override { return {.input_ids = true}; }
  void DeclareParameters(const ModelOptions& /*model*/, int /*index*/,
                         ParameterLayout& /*layout*/) const override {}

  // A guess, which suits PyG's usual layers: they project the rows of both ends, and hold a few
  // tensors with a row for each edge.
  LayerFootprint Footprint(const ModelOptions& model, int index) const override {
    constexpr double kMatrices = 4;
    constexpr double kTensorsByEdge = 3;
    const auto in = static_cast<double>(model.InWidth(index));
    const auto out = static_cast<double>(model.OutWidth(index));
    return {.weights = kMatrices * in * out,
            .aggregated_width = in,
            .kept_width = kMatrices * out,
            .gathers_input = true,
            .source_copies = 2 + 2 * out / in,
            .edge_width = kTensorsByEdge * (std::max(in, out) + model.edge_width)};
  }
};

class LightGcnLayerType final : public LayerType {
 public:
  std::string_view name() const override { return kLightGcnLayer; }
  LayerSettings settings() const override { return {.edge_weights = true}; }
  SamplerNeeds needs() const override {
    return {.degree_normalized = true, .replaces_self_loops = true, .rescales_sample = true};
  }
  void DeclareParameters(const ModelOptions& /*model*/, int /*index*/,
                         ParameterLayout& /*layout*/) const override {}
  LayerFootprint Footprint(const ModelOptions& model, int index) const override {
    return {.aggregated_width = static_cast<double>(model.InWidth(index))};
  }
};

const std::vector<std::shared_ptr<const LayerType>>& AllLayerTypes() {
  using enum FusedStages::Message;
  using enum FusedStages::Aggregation;
  using enum FusedStages::Update;
  // Never destroyed, since other threads may still read it while the process exits.
  static const auto* const types = new std::vector<std::shared_ptr<const LayerType>>{
      MakeFusedLayerType("sage", {kSource, kMean, kConcat}),
      MakeFusedLayerType("gcn", {kDegree, kSum, kLinear}),
      MakeFusedLayerType("gat", {kSource, kAttention, kLinear}),
      MakeFusedLayerType("gatv2", {kSource, kDynamicAttention, kLinear}),
      MakeFusedLayerType("gin", {kSource, kSum, kMlp}),
      MakeFusedLayerType("rgcn", {.aggregation = kMean, .update = kLinear, .relational = true}),
      MakeFusedLayerType("rgat",
                         {.aggregation = kAttention, .update = kLinear, .relational = true}),
      std::make_shared<LightGcnLayerType>(),
      std::make_shared<TorchLayerType>(),
  };
  return *types;
}

}  // namespace

std::vector<std::string_view> LayerTypeNames() {
  std::vector<std::string_view> names;
  for (const auto& type : AllLayerTypes()) names.push_back(type->name());
  return names;
}

std::shared_ptr<const LayerType> LayerTypeNamed(std::string_view name) {
  for (const auto& type : AllLayerTypes()) {
    if (type->name() == name) return type;
  }
  throw std::invalid_argument("model.type '" + std::string(name) + "' is unknown");
}

}  // namespace cleave
