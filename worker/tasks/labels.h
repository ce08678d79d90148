#pragma once

#include <cstdint>
#include <vector>

#include "common/device/array.h"
#include "common/graph/vertex_table.h"

namespace cleave {

// One part's, by row, on its device.
struct Labels {
  Labels(const Processor& processor, const VertexTable& vertices, int part)
      : classes(MakeStream(processor), vertices.ByRow(vertices.labels, part)),
        splits(MakeStream(processor), vertices.ByRow(vertices.splits, part)),
        values(MakeStream(processor)) {}

  Array<int32_t> classes;
  Array<Split> splits;
  Array<float> values;  // For the tasks that need them, as many in a row as the model has outputs.
};

struct ClassWeights {
  std::vector<float> given = {};
  bool balanced = false;  // By how rare each is among the training vertices.
};

}  // namespace cleave
