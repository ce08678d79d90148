#pragma once

// The sizes of a job that estimates of memory and time rest on. They are doubles, so cannot
// overflow.

#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/model_type.h"
#include "common/graph/precision.h"
#include "common/samplers/samplers.h"

namespace cleave {

struct JobShape {
  struct Layer {
    double fanout;  // Negative for every neighbour.
    double in_width;
    double out_width;
    double summed_width;  // Of a destination's row before the product.
    double weights;
  };

  // Takes a complete job, and a dataset that it can train on.
  JobShape(const v1::JobConfig& config, const v1::Dataset& dataset)
      : model(ModelTypeNamed(config.model().type())),
        heads(model == ModelType::kGat ? config.model().heads() : 0),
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
      const double summed = in * (model == ModelType::kSage ? 2 : std::max(heads, 1.0));
      const bool concatenates = heads > 0 && hop > 0;
      layers.push_back({static_cast<double>(config.sampler().fanouts(hop)), in, out, summed,
                        (concatenates ? in : summed) * out});
    }
  }

  ModelType model;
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
