#include <string_view>
#include <vector>

#include "common/graph/limits.h"
#include "common/job/custom_layer.h"
#include "common/job/job_config.h"
#include "common/job/validation/checks.h"
#include "common/job/validation/sections.h"
#include "common/model/layer_type.h"

namespace cleave {
namespace {

absl::Status CompleteStages(v1::LayerConfig& layer) {
  if (!layer.has_message()) layer.set_message(MessageNames().front());
  const bool by_degree = layer.message() == "degree";
  if (!layer.has_aggregation())
    layer.set_aggregation(by_degree ? "sum" : AggregationNames().front());
  if (!layer.has_update()) layer.set_update(UpdateNames().front());
  if (!layer.has_normalization()) layer.set_normalization("none");
  if (!layer.has_residual()) layer.set_residual(false);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("model.layer.message", layer.message(), MessageNames()));
  CLEAVE_RETURN_IF_ERROR(
      CheckChoice("model.layer.aggregation", layer.aggregation(), AggregationNames()));
  CLEAVE_RETURN_IF_ERROR(CheckChoice("model.layer.update", layer.update(), UpdateNames()));
  if (by_degree && layer.aggregation() != "sum") {
    return BadInput("model.layer.aggregation is '", layer.aggregation(),
                    "', but the message 'degree' needs 'sum'");
  }
  return CheckChoice("model.layer.normalization", layer.normalization(), {"none", "layer"});
}

absl::Status CompleteHeads(v1::ModelConfig& model, LayerSettings takes) {
  if (!takes.heads) {
    if (!model.has_heads() || model.heads() == 1) return absl::OkStatus();
    return BadInput("model.heads is ", model.heads(),
                    ", but only model.type gat or rgat, or a layer with attention, has heads");
  }
  if (!model.has_heads()) model.set_heads(1);
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.heads", model.heads(), 1, kMaxHeads));
  if (model.hidden() % model.heads() == 0) return absl::OkStatus();
  return BadInput("model.heads is ", model.heads(), "; it must divide model.hidden, which is ",
                  model.hidden());
}

absl::Status CheckModelExtras(const v1::ModelConfig& model, LayerSettings takes) {
  constexpr int kMaxBases = 1024;
  if (model.has_bases()) {
    if (!takes.bases) return BadInput("model.bases is only for model.type rgcn and rgat");
    CLEAVE_RETURN_IF_ERROR(CheckRange("model.bases", model.bases(), 1, kMaxBases));
  }
  if (model.edge_weights() && !takes.edge_weights) {
    return BadInput("model.edge_weights is for means and sums, not for attention or a maximum");
  }
  return model.has_embedding() ? CheckRange("model.embedding", model.embedding(), 1, kMaxHidden)
                               : absl::OkStatus();
}

}  // namespace

absl::Status CompleteModel(v1::ModelConfig& model) {
  if (!model.has_type()) model.set_type(model.has_layer() ? kCustomLayer : "sage");
  if (!model.has_layers()) model.set_layers(3);
  if (!model.has_hidden()) model.set_hidden(256);
  if (!model.has_dropout()) model.set_dropout(0.5);
  std::vector<std::string_view> types = LayerTypeNames();
  types.emplace_back(kCustomLayer);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("model.type", model.type(), types));
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.layers", model.layers(), 1, kMaxLayers));
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.hidden", model.hidden(), 1, kMaxHidden));
  if (!(model.dropout() >= 0 && model.dropout() < 1)) {
    return BadInput("model.dropout is ", model.dropout(), "; it must be at least 0 and below 1");
  }
  if (model.type() == kCustomLayer) {
    CLEAVE_RETURN_IF_ERROR(CompleteStages(*model.mutable_layer()));
  } else if (model.has_layer()) {
    return BadInput("model.type is '", model.type(),
                    "', but only the type 'custom' has a model.layer");
  }
  const LayerSettings takes = LayerTypeOf(model)->settings();
  CLEAVE_RETURN_IF_ERROR(CheckModelExtras(model, takes));
  return CompleteHeads(model, takes);
}

}  // namespace cleave
