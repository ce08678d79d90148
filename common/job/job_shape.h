#pragma once

// The sizes of a job that estimates of memory and time rest on. They are doubles, so cannot
// overflow.

#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/layer_spec.h"
#include "common/graph/precision.h"
#include "common/job/model_config.h"
#include "common/samplers/samplers.h"

namespace cleave {

struct JobShape {
  struct Layer {
    double fanout;  // Negative for every neighbour.
    double in_width;
    double out_width;
    double summed_width;  // Of a destination's row before the product.
    double weights;
    double kept_width = 0;  // What else is kept for a destination.
  };

  // Takes a complete job, and a dataset that it can train on.
  JobShape(const v1::JobConfig& config, const v1::Dataset& dataset)
      : model(LayerSpecOf(config.model())),
        heads(model.attends() ? config.model().heads() : 0),
        weighted(ReadsWeights(SamplerNamed(config.sampler().type()))) {
    const v1::VertexType& type = dataset.vertex_types(0);
    vertices = type.count();
    training = type.splits().train();
    batch = std::min<double>(training, config.train().batch_size());
    feature_bytes =
        type.feature_width() * BytesOf(static_cast<Precision>(type.feature_precision()));
    for (const v1::EdgeType& own : dataset.edge_types()) edges += own.count();
    const int count = config.model().layers();
    for (int hop = 0; hop < count; ++hop) {
      const double in = hop == count - 1 ? type.feature_width() : config.model().hidden();
      const double out = hop == 0 ? type.classes_size() : config.model().hidden();
      const bool concatenates = model.update == LayerSpec::Update::kConcat;
      const double summed = in * (std::max(heads, 1.0) + (concatenates ? 1 : 0));
      Layer layer{static_cast<double>(config.sampler().fanouts(hop)), in, out, summed,
                  summed * out};
      // Only the last layer's heads each have the whole width.
      if (heads > 0 && hop > 0) layer.weights -= (heads - 1) * in * out;
      if (model.projects()) layer.weights += in * in;
      if (model.aggregation == LayerSpec::Aggregation::kMax) layer.kept_width += in;
      if (model.update == LayerSpec::Update::kMlp) {
        layer.weights += out * out;
        layer.kept_width += 2 * out;
      }
      if (model.normalizes) layer.kept_width += out;
      if (model.residual && hop == count - 1) {
        layer.weights += in * out;
        layer.kept_width += in;
      }
      layers.push_back(layer);
    }
  }

  LayerSpec model;
  double heads;  // 0 without attention.
  bool weighted;
  double vertices;
  double training;
  double batch;
  double feature_bytes;  // Of a stored row.
  double edges = 0;
  std::vector<Layer> layers;  // From the targets outward.
};

}  // namespace cleave
