#pragma once

// The sizes of a job that estimates of memory and time rest on. They are doubles, so cannot
// overflow.

#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"
#include "common/model/model_options.h"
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
  JobShape(const v1::JobConfig& config, const v1::Dataset& dataset);

  LayerSpec model;
  double heads;  // 0 without attention.
  bool weighted;
  double vertices;
  double training;       // Vertices or edges.
  double batch;          // The vertices that a step computes outputs for.
  double feature_bytes;  // Of a stored row.
  double edges = 0;
  double edge_bytes;
  double learned_floats = 0;
  double relations = 0;       // Of a relational model.
  std::vector<Layer> layers;  // From the targets outward.
};

}  // namespace cleave
