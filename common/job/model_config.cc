#include "common/job/model_config.h"

#include <algorithm>
#include <vector>

#include "common/graph/limits.h"
#include "common/job/job_checks.h"
#include "common/job/job_config.h"

namespace cleave {
namespace {

using Names = std::vector<std::string_view>;

constexpr char kCustom[] = "custom";

// In the order of LayerSpec's values, so the first of each is the default.
Names Messages() { return {"source", "projected", "degree"}; }
Names Aggregations() { return {"mean", "sum", "max", "attention"}; }
Names Updates() { return {"concat", "linear", "mlp"}; }

template <typename Choice>
Choice Chosen(const Names& names, std::string_view name) {
  return static_cast<Choice>(std::ranges::find(names, name) - names.begin());
}

absl::Status Complete(v1::LayerConfig& layer) {
  if (!layer.has_message()) layer.set_message(Messages().front());
  const bool by_degree = layer.message() == "degree";
  if (!layer.has_aggregation()) layer.set_aggregation(by_degree ? "sum" : Aggregations().front());
  if (!layer.has_update()) layer.set_update(Updates().front());
  if (!layer.has_normalization()) layer.set_normalization("none");
  if (!layer.has_residual()) layer.set_residual(false);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("model.layer.message", layer.message(), Messages()));
  CLEAVE_RETURN_IF_ERROR(
      CheckChoice("model.layer.aggregation", layer.aggregation(), Aggregations()));
  CLEAVE_RETURN_IF_ERROR(CheckChoice("model.layer.update", layer.update(), Updates()));
  if (by_degree && layer.aggregation() != "sum") {
    return BadInput("model.layer.aggregation is '", layer.aggregation(),
                    "', but the message 'degree' needs 'sum'");
  }
  return CheckChoice("model.layer.normalization", layer.normalization(), {"none", "layer"});
}

absl::Status CompleteHeads(v1::ModelConfig& model) {
  if (!LayerSpecOf(model).attends()) {
    if (!model.has_heads() || model.heads() == 1) return absl::OkStatus();
    return BadInput("model.heads is ", model.heads(),
                    ", but only model.type gat, or a layer with attention, has heads");
  }
  if (!model.has_heads()) model.set_heads(1);
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.heads", model.heads(), 1, kMaxHeads));
  if (model.hidden() % model.heads() == 0) return absl::OkStatus();
  return BadInput("model.heads is ", model.heads(), "; it must divide model.hidden, which is ",
                  model.hidden());
}

}  // namespace

absl::Status CompleteModel(v1::ModelConfig& model) {
  if (!model.has_type()) model.set_type(model.has_layer() ? kCustom : "sage");
  if (!model.has_layers()) model.set_layers(3);
  if (!model.has_hidden()) model.set_hidden(256);
  if (!model.has_dropout()) model.set_dropout(0.5);
  CLEAVE_RETURN_IF_ERROR(
      CheckChoice("model.type", model.type(), {"sage", "gcn", "gat", "gin", kCustom}));
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.layers", model.layers(), 1, kMaxLayers));
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.hidden", model.hidden(), 1, kMaxHidden));
  if (!(model.dropout() >= 0 && model.dropout() < 1)) {
    return BadInput("model.dropout is ", model.dropout(), "; it must be at least 0 and below 1");
  }
  if (model.type() == kCustom) {
    CLEAVE_RETURN_IF_ERROR(Complete(*model.mutable_layer()));
  } else if (model.has_layer()) {
    return BadInput("model.type is '", model.type(),
                    "', but only the type 'custom' has a model.layer");
  }
  return CompleteHeads(model);
}

LayerSpec LayerSpecOf(const v1::ModelConfig& model) {
  if (model.type() != kCustom) return LayerNamed(model.type());
  const v1::LayerConfig& layer = model.layer();
  return {Chosen<LayerSpec::Message>(Messages(), layer.message()),
          Chosen<LayerSpec::Aggregation>(Aggregations(), layer.aggregation()),
          Chosen<LayerSpec::Update>(Updates(), layer.update()), layer.normalization() == "layer",
          layer.residual()};
}

ModelOptions ModelOptionsOf(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const v1::ModelConfig& model = config.model();
  const v1::VertexType& vertices = dataset.vertex_types(0);
  return {.type = LayerSpecOf(model),
          .layers = model.layers(),
          .features = vertices.feature_width(),
          .hidden = model.hidden(),
          .classes = vertices.classes_size(),
          .heads = model.has_heads() ? model.heads() : 1,
          .dropout = model.dropout(),
          .seed = config.train().seed()};
}

int64_t EmbeddingWidth(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (config.infer().embeddings() != "hidden") return 0;
  return config.model().layers() > 1 ? config.model().hidden()
                                     : dataset.vertex_types(0).classes_size();
}

v1::Classes ClassesOf(const v1::Dataset& dataset) {
  v1::Classes classes;
  *classes.mutable_names() = dataset.vertex_types(0).classes();
  classes.set_text(dataset.vertex_types(0).text_classes());
  return classes;
}

v1::Dataset WithClasses(v1::Dataset dataset, const v1::Classes& classes) {
  *dataset.mutable_vertex_types(0)->mutable_classes() = classes.names();
  dataset.mutable_vertex_types(0)->set_text_classes(classes.text());
  return dataset;
}

}  // namespace cleave
