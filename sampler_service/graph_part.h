#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "common/graph/edge_split.h"
#include "common/model/model_options.h"
#include "common/device/array.h"
#include "common/device/tiered_bytes.h"
#include "common/graph/vertex_table.h"

namespace cleave {

struct PartOptions {
  int part = 0;
  int parts = 1;
  LayerSpec model = kSage;
  bool with_weights = false;
  int64_t self_loops = 0;  // In the whole graph.
  DeviceBudget room = {};          // For the edges.
  // A run of a sweep has one vertex, or at most this many vertices and edges. 0: no sweeps.
  int64_t chunk_size = 0;
  bool with_types = false;
  bool with_times = false;
  // Leaves out the edges that carry no messages under it, which `degrees` must not count. It
  // outlives the loading.
  const EdgeSplit* split = nullptr;
};

// One part's adjacency, on its sampler's device as far as there is room. Immutable once built.
//
// A vertex's position is its part's start plus its row, so sorting positions groups them by owner.
// Neighbours stay in the store's order, which no layout changes: equal draws pick equal edges.
struct GraphPart {
  // `read` hands over the in-edges of the part's vertices.
  GraphPart(const Processor& processor, const VertexTable& vertices, const PartOptions& options,
            const std::function<void(const TakeTopology&)>& read);

  int32_t first_position() const { return part_starts[part]; }
  int32_t end_position() const { return part_starts[part + 1]; }
  int32_t position_count() const { return part_starts.back(); }
  int parts() const { return static_cast<int>(part_starts.size()) - 1; }

  // These take a stable id, on the host.
  int32_t PositionOf(int32_t vertex) const {
    const int32_t* known = host_positions.empty() ? positions.data() : host_positions.data();
    return known != nullptr ? known[vertex] : vertex;
  }
  // -1 if another part owns it.
  int32_t RowOf(int32_t vertex) const {
    const int32_t position = PositionOf(vertex);
    return position >= first_position() && position < end_position() ? position - first_position()
                                                                     : -1;
  }
  // Takes ascending positions, and gives each part's rows among them.
  std::vector<std::vector<int32_t>> GroupByOwner(std::span<const int32_t> sorted) const;

  int part;
  std::vector<int32_t> part_starts;

  // Together, so that a draw misses the cache once for all three.
  struct Row {
    int64_t first_edge;
    int32_t degree;
    int32_t vertex;  // The stable id.
  };
  Array<Row> rows;
  Array<int32_t> drawable;              // With weights: by row, how many edges weigh more than 0.
  Array<int32_t> positions;             // By stable id. Empty if every position is the stable id.
  std::vector<int32_t> host_positions;  // The same, where the device's memory is not the host's.
  Array<int32_t> degrees;               // By stable id; only for a model that weighs by them.
  Array<float> weighted_degrees;               // Likewise, if it also weighs edges.
  // By edge, the stable id of its source as an int32, and its weight as a float. A vertex is drawn
  // for about as often as it has edges, so any edges are as well worth the device's room as others.
  TieredBytes sources;
  TieredBytes weights;
  TieredBytes types;  // int32 and int64, where the options ask for them.
  TieredBytes times;

  struct Target {
    int32_t vertex;
    int32_t row;  // -1 if another part owns it.
  };
  std::vector<Target> training;  // Those of the whole graph.
  std::vector<int32_t> validation_rows;
  // The stable id at which each run of a sweep begins, and then their count. The same in all parts.
  std::vector<int32_t> sweep_bounds;
};

}  // namespace cleave
