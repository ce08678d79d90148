#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/graph/memory.h"
#include "common/graph/model_type.h"
#include "common/graph/vertex_table.h"

namespace cleave {

// One part's adjacency, on its sampler's device. Immutable once built.
//
// A vertex's position is its part's start plus its row, so sorting positions groups them by owner.
// Neighbours stay in the store's order, which no layout changes: equal draws pick equal edges.
struct GraphPart {
  // `topology` has the in-edges of the part's vertices.
  GraphPart(const std::shared_ptr<Memory>& memory, const VertexTable& vertices,
            const Topology& topology, int own_part, int parts, ModelType model);

  int64_t first_position() const { return part_starts[part]; }
  int64_t end_position() const { return part_starts[part + 1]; }
  int64_t position_count() const { return part_starts.back(); }
  int parts() const { return static_cast<int>(part_starts.size()) - 1; }

  int part;
  std::vector<int64_t> part_starts;

  Array<int64_t> offsets;     // By row.
  Array<int64_t> neighbors;   // Positions.
  Array<int64_t> vertex_ids;  // Stable ids, by row.
  Array<int64_t> degrees;     // By position; only for a model that weighs by them.

  struct Target {
    int64_t vertex_id;
    int32_t row;  // -1 if another part owns it.
  };
  std::vector<Target> training;  // Those of the whole graph.
  std::vector<int32_t> validation_rows;
};

}  // namespace cleave
