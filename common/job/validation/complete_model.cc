#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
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
  return absl::OkStatus();
}

absl::Status CompleteRecipe(v1::ModelConfig& model) {
  v1::LayerConfig& layer = *model.mutable_layer();
  if (layer.learned_residual()) {
    if (layer.pre_norm() || (layer.has_residual() && !layer.residual())) {
      return BadInput("model.layer.learned_residual cannot go with ",
                      layer.pre_norm() ? "pre_norm" : "residual: false");
    }
    layer.set_residual(true);
  }
  if (layer.pre_norm()) {
    if (!layer.has_normalization()) layer.set_normalization("layer");
    if (!layer.has_residual()) layer.set_residual(true);
    if (!model.has_input_layer() && !model.has_before()) model.set_input_layer(true);
    if (!model.has_output_layer() && !model.has_after()) model.set_output_layer(true);
    if (layer.normalization() == "none" || !layer.residual() ||
        !(model.input_layer() || model.has_before()) ||
        !(model.output_layer() || model.has_after())) {
      return BadInput(
          "model.layer.pre_norm needs a normalization, a residual, an input layer and an output "
          "layer; leave those keys out");
    }
  }
  if (layer.has_activation()) {
    CLEAVE_RETURN_IF_ERROR(
        CheckChoice("model.layer.activation", layer.activation(), ActivationNames()));
  }
  if (!layer.has_normalization()) return absl::OkStatus();
  return CheckChoice("model.layer.normalization", layer.normalization(), NormNames());
}

bool IsPythonName(std::string_view name) {
  // Bytes above ASCII are letters of other scripts, or else Python will refuse them.
  const auto is_letter = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c);
  };
  return !name.empty() && std::ranges::all_of(name, is_letter);
}

// `section` ends with a dot.
absl::Status CheckModule(const std::string& section, const auto& config) {
  constexpr size_t kMostArgumentBytes = 1 << 16;
  const std::vector<std::string_view> halves = absl::StrSplit(config.module(), ':');
  const auto is_dotted = [](std::string_view path) {
    return std::ranges::all_of(std::vector<std::string_view>(absl::StrSplit(path, '.')),
                               IsPythonName);
  };
  if (halves.size() != 2 || !std::ranges::all_of(halves, is_dotted)) {
    return BadInput(section, "module is ",
                    config.has_module() ? "'" + config.module() + "'" : "missing",
                    "; it must be MODULE:NAME, such as torch_geometric.nn:SAGEConv");
  }
  if (!config.has_args() ||
      (config.args().size() <= kMostArgumentBytes &&
       nlohmann::json::parse(config.args(), nullptr, /*allow_exceptions=*/false).is_object())) {
    return absl::OkStatus();
  }
  return BadInput(section, "args must be a map of at most 64 KiB, such as {heads: 4}");
}

absl::Status CheckModules(const v1::ModelConfig& model) {
  if (model.type() == kTorchLayer) {
    CLEAVE_RETURN_IF_ERROR(CheckModule("model.", model));
    if (model.heads() > 1) {
      return BadInput("model.heads is for built-in layers; give your module's in model.args");
    }
  } else if (model.has_module() || model.has_args()) {
    return BadInput("model.type is '", model.type(), "', but only the type 'torch' has a model.",
                    model.has_module() ? "module" : "args");
  }
  if (model.has_before()) {
    if (model.input_layer()) return BadInput("model.before takes the place of model.input_layer");
    CLEAVE_RETURN_IF_ERROR(CheckModule("model.before.", model.before()));
  }
  if (!model.has_after()) return absl::OkStatus();
  if (model.output_layer()) return BadInput("model.after takes the place of model.output_layer");
  return CheckModule("model.after.", model.after());
}

absl::Status CompleteHeads(v1::ModelConfig& model, LayerSettings takes) {
  if (!takes.heads) {
    if (!model.has_heads() || model.heads() == 1) return absl::OkStatus();
    return BadInput(
        "model.heads is ", model.heads(),
        ", but only model.type gat, gatv2 or rgat, or a layer with attention, has heads");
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
    return BadInput(
        "model.edge_weights is for built-in means and sums, not for attention, a maximum or a "
        "module");
  }
  return model.has_embedding() ? CheckRange("model.embedding", model.embedding(), 1, kMaxHidden)
                               : absl::OkStatus();
}

}  // namespace

absl::Status CompleteModel(v1::ModelConfig& model) {
  if (!model.has_type()) {
    model.set_type(model.has_module() ? kTorchLayer : model.has_layer() ? kCustomLayer : "sage");
  }
  if (!model.has_layers()) model.set_layers(3);
  if (!model.has_hidden()) model.set_hidden(256);
  if (!model.has_dropout()) model.set_dropout(model.type() == kLightGcnLayer ? 0 : 0.5);
  std::vector<std::string_view> types = LayerTypeNames();
  types.emplace_back(kCustomLayer);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("model.type", model.type(), types));
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.layers", model.layers(), 1, kMaxLayers));
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.hidden", model.hidden(), 1, kMaxHidden));
  if (!(model.dropout() >= 0 && model.dropout() < 1)) {
    return BadInput("model.dropout is ", model.dropout(), "; it must be at least 0 and below 1");
  }
  CLEAVE_RETURN_IF_ERROR(CheckModules(model));
  if (model.has_layer()) CLEAVE_RETURN_IF_ERROR(CompleteRecipe(model));
  if (model.type() == kCustomLayer) {
    CLEAVE_RETURN_IF_ERROR(CompleteStages(*model.mutable_layer()));
  } else if (const v1::LayerConfig& layer = model.layer();
             layer.has_message() || layer.has_aggregation() || layer.has_update()) {
    return BadInput("model.type is '", model.type(),
                    "', but only the type 'custom' has a message, an aggregation or an update in "
                    "model.layer");
  }
  const LayerSettings takes = LayerTypeOf(model)->settings();
  CLEAVE_RETURN_IF_ERROR(CheckModelExtras(model, takes));
  return CompleteHeads(model, takes);
}

}  // namespace cleave
