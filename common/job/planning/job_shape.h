#pragma once

// The sizes of a job that estimates of memory and time rest on. They are doubles, so that products
// of them cannot overflow.

#include <vector>

#include "common/job/job_plan.h"
#include "common/model/layer_type.h"

namespace cleave {

struct JobShape {
  struct Layer {
    double fanout;  // Over all edge types. Negative for every neighbour.
    double in_width;
    double out_width;
    LayerFootprint footprint;
  };

  explicit JobShape(const JobPlan& job);

  // What loading the whole graph moves: every input row, and a stored id for each edge.
  double LoadedBytes() const { return vertices * feature_bytes + edges * sizeof(int64_t); }

  double vertices;
  double edges;
  double training;            // Vertices or edges.
  double batch;               // The vertices that a step computes outputs for.
  double feature_bytes;       // Of an input row, as a worker holds it.
  double edge_bytes;          // Of an edge with its columns, as a sampler holds it.
  double learned_floats = 0;  // In all learned embeddings together.
  double relations = 0;       // Edge types with weights of their own; 0 unless relational.
  std::vector<Layer> layers;  // From the targets outward, so the input layer is last.
};

}  // namespace cleave
