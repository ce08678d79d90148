#include "common/job/planning/job_shape.h"

#include <algorithm>
#include <cstdint>

namespace cleave {
namespace {

double BytesPerEdge(const JobPlan& job) {
  constexpr double kSourceBytes = sizeof(int32_t);
  return kSourceBytes + job.sampling.edge_columns.BytesPerEdge();
}

// A layer's footprint with its recipe, and with the input or the output layer that it is next to.
LayerFootprint WholeFootprint(const ModelOptions& model, int index) {
  LayerFootprint footprint = model.type->Footprint(model, index);
  const auto in = static_cast<double>(model.InWidth(index));
  const auto out = static_cast<double>(model.OutWidth(index));
  const LayerRecipe& recipe = model.recipe;
  if (recipe.norm != LayerRecipe::Norm::kNone) footprint.kept_width += out;
  if (recipe.norm == LayerRecipe::Norm::kBatch) footprint.kept_width += out;
  if (recipe.activation == LayerRecipe::Activation::kGelu) footprint.kept_width += out;
  if (recipe.pre_norm) footprint.source_copies += 4;
  if (model.MapsResidual(index)) {
    footprint.weights += in * out;
    footprint.kept_width += in;
  }
  if (index == 0 && model.input_layer) {
    footprint.weights += model.features * in;
    footprint.source_copies += 2 + 3 * model.features / in;
  }
  if (index == model.layers - 1 && model.output_layer) {
    footprint.weights += out * model.classes;
    footprint.kept_width += 2 * out + 2 * model.classes;
  }
  return footprint;
}

}  // namespace

JobShape::JobShape(const JobPlan& job)
    : vertices(job.graph.vertices),
      edges(job.graph.edges),
      training(job.training.targets),
      batch(std::min<double>(training, job.training.batch_size)),
      feature_bytes(job.model.features * BytesOf(job.inputs.precision)),
      edge_bytes(BytesPerEdge(job)) {
  const EmbeddingOptions& embeddings = job.inputs.embeddings;
  for (const auto& type : embeddings.types) learned_floats += 1.0 * type.count * embeddings.width;
  if (job.links && job.trains()) {
    // Both ends of each edge, and its negatives.
    const LinkPlan& links = *job.links;
    const double ends = links.scores_all_vertices() ? batch + vertices
                        : links.shares_sample()     ? 2 * batch + links.negatives
                                                    : batch * (2 + links.negatives);
    batch = job.sampling.temporal ? ends : std::min(vertices, ends);
  }
  const ModelOptions& model = job.model;
  if (model.Needs().relational) relations = job.graph.edge_types;
  for (int hop = 0; hop < model.layers; ++hop) {
    const int index = model.layers - 1 - hop;
    layers.push_back({.fanout = static_cast<double>(job.sampling.total_fanouts[hop]),
                      .in_width = static_cast<double>(model.InWidth(index)),
                      .out_width = static_cast<double>(model.OutWidth(index)),
                      .footprint = WholeFootprint(model, index)});
  }
}

}  // namespace cleave
