// The one table of the values of model.type. worker/models/layers.cc says what computes each.

#include <stdexcept>
#include <string>

#include "common/model/fused_stages.h"
#include "common/model/layer_type.h"

namespace cleave {
namespace {

const std::vector<std::shared_ptr<const LayerType>>& AllLayerTypes() {
  using enum FusedStages::Message;
  using enum FusedStages::Aggregation;
  using enum FusedStages::Update;
  // Never destroyed, since other threads may still read it while the process exits.
  static const auto* const types = new std::vector<std::shared_ptr<const LayerType>>{
      MakeFusedLayerType("sage", {kSource, kMean, kConcat}),
      MakeFusedLayerType("gcn", {kDegree, kSum, kLinear}),
      MakeFusedLayerType("gat", {kSource, kAttention, kLinear}),
      MakeFusedLayerType("gin", {kSource, kSum, kMlp}),
      MakeFusedLayerType("rgcn", {.aggregation = kMean, .update = kLinear, .relational = true}),
      MakeFusedLayerType("rgat",
                         {.aggregation = kAttention, .update = kLinear, .relational = true}),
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
