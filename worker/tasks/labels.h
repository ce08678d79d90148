#pragma once

#include <cstdint>
#include <vector>

#include "common/device/array.h"
#include "common/graph/vertex_table.h"

namespace cleave {

// The label and split of each vertex of one part, by row, on its device.
struct Labels {
  Labels(const Processor& processor, const VertexTable& vertices, int part)
      : classes(MakeStream(processor), vertices.ByRow(vertices.labels, part)),
        splits(MakeStream(processor), vertices.ByRow(vertices.splits, part)),
        values(MakeStream(processor)) {}
  // For an edge task or a temporal one, whose rows are its targets.
  explicit Labels(const std::shared_ptr<Stream>& stream)
      : classes(stream), splits(stream), values(stream) {}

  Array<int32_t> classes;
  Array<Split> splits;
  // Regression and multi-label targets, as many for each row as the model has outputs. Whoever
  // loads the part fills it, if the task needs them.
  Array<float> values;
};

// The weight of each class in the loss. By default all count alike.
struct ClassWeights {
  std::vector<float> given = {};
  bool balanced = false;  // Instead of `given`: by how rare each is among the training vertices.
};

}  // namespace cleave
