#include "common/job/model_config.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "common/columns/encoders.h"
#include "common/graph/limits.h"
#include "common/job/dataset_view.h"
#include "common/job/job_checks.h"
#include "common/job/job_config.h"
#include "common/job/task_config.h"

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
                    ", but only model.type gat or rgat, or a layer with attention, has heads");
  }
  if (!model.has_heads()) model.set_heads(1);
  CLEAVE_RETURN_IF_ERROR(CheckRange("model.heads", model.heads(), 1, kMaxHeads));
  if (model.hidden() % model.heads() == 0) return absl::OkStatus();
  return BadInput("model.heads is ", model.heads(), "; it must divide model.hidden, which is ",
                  model.hidden());
}

absl::Status CheckExtras(const v1::ModelConfig& model) {
  constexpr int kMaxBases = 1024;
  const LayerSpec spec = LayerSpecOf(model);
  if (model.has_bases()) {
    if (!spec.relational) return BadInput("model.bases is only for model.type rgcn and rgat");
    CLEAVE_RETURN_IF_ERROR(CheckRange("model.bases", model.bases(), 1, kMaxBases));
  }
  if (spec.weighs_edges && (spec.attends() || spec.aggregation == LayerSpec::Aggregation::kMax)) {
    return BadInput("model.edge_weights is for means and sums, not for attention or a maximum");
  }
  return model.has_embedding() ? CheckRange("model.embedding", model.embedding(), 1, kMaxHidden)
                               : absl::OkStatus();
}

int64_t LearnedWidth(const v1::ModelConfig& model) {
  return model.has_embedding() ? model.embedding() : model.hidden();
}

}  // namespace

absl::Status CompleteModel(v1::ModelConfig& model) {
  if (!model.has_type()) model.set_type(model.has_layer() ? kCustom : "sage");
  if (!model.has_layers()) model.set_layers(3);
  if (!model.has_hidden()) model.set_hidden(256);
  if (!model.has_dropout()) model.set_dropout(0.5);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("model.type", model.type(),
                                     {"sage", "gcn", "gat", "gin", "rgcn", "rgat", kCustom}));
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
  CLEAVE_RETURN_IF_ERROR(CheckExtras(model));
  return CompleteHeads(model);
}

LayerSpec LayerSpecOf(const v1::ModelConfig& model) {
  const v1::LayerConfig& layer = model.layer();
  LayerSpec spec =
      model.type() != kCustom
          ? LayerNamed(model.type())
          : LayerSpec{Chosen<LayerSpec::Message>(Messages(), layer.message()),
                      Chosen<LayerSpec::Aggregation>(Aggregations(), layer.aggregation()),
                      Chosen<LayerSpec::Update>(Updates(), layer.update()),
                      layer.normalization() == "layer", layer.residual()};
  spec.weighs_edges = model.edge_weights();
  return spec;
}

int64_t LearnedWidth(const v1::JobConfig& config, const v1::Dataset& dataset, int type) {
  const bool learns = config.model().embed_ids() || FeatureWidth(dataset, type) == 0;
  return learns ? LearnedWidth(config.model()) : 0;
}

bool LearnsInputs(const v1::JobConfig& config, const v1::Dataset& dataset) {
  return std::ranges::any_of(std::views::iota(0, dataset.vertex_types_size()),
                             [&](int type) { return LearnedWidth(config, dataset, type) > 0; });
}

std::vector<int64_t> InputWidths(const v1::JobConfig& config, const v1::Dataset& dataset) {
  std::vector<int64_t> widths(dataset.vertex_types_size());
  for (int type = 0; type < dataset.vertex_types_size(); ++type) {
    widths[type] = LearnedWidth(config, dataset, type) + FeatureWidth(dataset, type);
  }
  return widths;
}

Precision InputPrecision(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (LearnsInputs(config, dataset)) return Precision::kFp32;
  for (int type = 0; type < dataset.vertex_types_size(); ++type) {
    if (FeaturePrecision(dataset, type) == Precision::kFp32) return Precision::kFp32;
  }
  return FeaturePrecision(dataset, 0);
}

EmbeddingOptions EmbeddingOptionsOf(const v1::JobConfig& config, const v1::Dataset& dataset) {
  EmbeddingOptions options{.width = LearnedWidth(config.model()),
                           .seed = config.train().seed(),
                           .beside_features = config.model().embed_ids()};
  for (int index = 0; index < dataset.vertex_types_size(); ++index) {
    const v1::VertexType& type = dataset.vertex_types(index);
    if (LearnedWidth(config, dataset, index) == 0 || type.count() == 0) continue;
    options.types.push_back({absl::StrCat(EmbeddingOptions::kPrefix, type.name(),
                                          type.name().empty() ? "" : ".", "weight"),
                             index, static_cast<int32_t>(FirstVertex(dataset, index)),
                             static_cast<int32_t>(type.count())});
  }
  return options;
}

ModelOptions ModelOptionsOf(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const v1::ModelConfig& model = config.model();
  const std::vector<int64_t> widths = InputWidths(config, dataset);
  std::vector<int32_t> source_types;
  for (const v1::EdgeType& edges : dataset.edge_types()) source_types.push_back(edges.from());
  std::vector<OutputScale> output_scales;
  for (const v1::NumberScale& scale : dataset.encoders().targets()) {
    output_scales.push_back(scale.deviation() == 0 ? OutputScale()
                                                   : OutputScale{scale.mean(), scale.deviation()});
  }
  return {.type = LayerSpecOf(model),
          .layers = model.layers(),
          .features = std::ranges::max(widths),
          .hidden = model.hidden(),
          .classes = OutputWidth(config, dataset),
          .heads = model.has_heads() ? model.heads() : 1,
          .dropout = model.dropout(),
          .seed = config.train().seed(),
          .input_widths = widths,
          .source_types = source_types,
          .bases = model.bases(),
          .learns_inputs = LearnsInputs(config, dataset),
          .scores_relations = config.link().decoder() == "distmult",
          .output_scales = output_scales};
}

int64_t EmbeddingWidth(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (PredictsLinks(config)) return config.model().hidden();
  if (config.infer().embeddings() != "hidden") return 0;
  return config.model().layers() > 1 ? config.model().hidden() : OutputWidth(config, dataset);
}

}  // namespace cleave
